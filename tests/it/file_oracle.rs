//! The same calls give the same results, and leave the same file, as in `std`.

use std::io::{Read, Seek, SeekFrom, Write};

use onbeat::fs::{File, OpenOptions};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Call {
    Read(usize),
    Write(usize),
    ReadAt(usize, u64),
    WriteAt(usize, u64),
    Seek(SeekFrom),
    SetLen(u64),
}

fn call() -> impl Strategy<Value = Call> {
    let size = || prop_oneof![4 => 0..20_usize, 3 => 0..9000_usize, 1 => 0..200_000_usize];
    let offset = || size().prop_map(|size| size as u64);
    prop_oneof![
        size().prop_map(Call::Read),
        size().prop_map(Call::Write),
        (size(), offset()).prop_map(|(size, at)| Call::ReadAt(size, at)),
        (size(), offset()).prop_map(|(size, at)| Call::WriteAt(size, at)),
        offset().prop_map(|at| Call::Seek(SeekFrom::Start(at))),
        (-9000..9000_i64).prop_map(|by| Call::Seek(SeekFrom::Current(by))),
        (-9000..9000_i64).prop_map(|by| Call::Seek(SeekFrom::End(by))),
        offset().prop_map(Call::SetLen),
    ]
}

/// Gives what was read, or `None` for a failure.
fn on_std(file: &mut std::fs::File, call: Call) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut at = |offset, call| {
        let before = file.stream_position().ok()?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        (on_std(file, call), file.seek(SeekFrom::Start(before))).0
    };
    match call {
        Call::ReadAt(size, offset) => return at(offset, Call::Read(size)),
        Call::WriteAt(size, offset) => return at(offset, Call::Write(size)),
        Call::Read(size) => file.take(size as u64).read_to_end(&mut bytes).map(drop),
        Call::Write(size) => file.write_all(&pattern(size)),
        Call::Seek(to) => file.seek(to).map(drop),
        Call::SetLen(len) => file.set_len(len),
    }
    .ok()
    .map(|()| bytes)
}

async fn on_ours(file: &mut File, call: Call) -> Option<Vec<u8>> {
    let (mut bytes, mut filled) = (vec![0; 200_000], 0);
    let result = match call {
        Call::Read(size) => file.read_exact_tracked(&mut bytes[..size], &mut filled).await,
        Call::ReadAt(size, at) => {
            file.read_exact_at_tracked(&mut bytes[..size], at, &mut filled).await
        }
        Call::Write(size) => file.write_all(&pattern(size)).await,
        Call::WriteAt(size, at) => file.write_all_at(&pattern(size), at).await,
        Call::Seek(to) => file.seek(to).await.map(drop),
        Call::SetLen(len) => file.set_len(len).await,
    };
    bytes.truncate(filled);
    result
        .err()
        .is_none_or(|error| error.kind() == std::io::ErrorKind::UnexpectedEof)
        .then_some(bytes)
}

#[test]
fn any_sequence_of_calls_agrees_with_std() {
    each_engine(|settings| {
        let runtime = settings().build().unwrap();
        for_all(40, (vec(call(), 0..25), any::<bool>(), 0..3_usize), |(calls, append, form)| {
            let (dir, append) = (scratch(), append && cfg!(unix));
            let paths = ["ours", "theirs"].map(|name| dir.path().join(name));
            let mut options = std::fs::File::options();
            options.read(true).write(true).append(append).create(true);
            let mut theirs = options.open(&paths[1]).unwrap();
            let path = paths[0].clone();
            run_as(Form::nth(form), &runtime, async move {
                let mut ours = OpenOptions::from(options).open(path).await.unwrap();
                for call in
                    calls.into_iter().filter(|call| !(append && matches!(call, Call::WriteAt(..))))
                {
                    assert!(
                        on_ours(&mut ours, call).await == on_std(&mut theirs, call),
                        "{call:?}"
                    );
                    assert_eq!(ours.stream_position().await.ok(), theirs.stream_position().ok());
                }
            });
            let [ours, theirs] = paths.map(|path| std::fs::read(path).unwrap());
            assert!(ours == theirs);
        });
    });
}
