//! A file reads back exactly as written, even when writes are abandoned or fail.

use std::io::{self, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::try_join_all;
use onbeat::fs::{self, Engine, File};

use super::context::{Runner, ensure};
use crate::chaos::{Chaos, retry};
use crate::payload::{self, assert_prefix};
use crate::stats::{Op, Stat};
use crate::supervisor::run_on_any_worker;

const MAX_CALL_LEN: usize = 128 << 10;

pub async fn file_at_position(runner: &Runner) -> io::Result<()> {
    let chaos = &runner.chaos;
    let ((mut file, path), (bytes, _)) =
        (create(runner, chaos.one_in(2)).await?, payload::piece(chaos));
    let (mut goal, mut written, mut is_rewound) = (0, 0, false);
    let (mut buffer, mut filled) = (vec![0; bytes.len() + 1], 0);
    let write_and_read = async move |chaos: &Chaos| {
        while written < bytes.len() {
            // An abandoned write must be resumed with the same bytes.
            if written == goal {
                goal = bytes.len().min(written + chaos.size(MAX_CALL_LEN));
            }
            chaos
                .try_io(Op::FileWrite, file.write_all_tracked(&bytes[..goal], &mut written))
                .await?;
        }
        if !is_rewound {
            if chaos.one_in(4) {
                chaos.retry_io(Op::FileSync, async || file.sync_data().await).await?;
            }
            chaos.retry_io(Op::FileSeek, async || file.seek(SeekFrom::Start(0)).await).await?;
            is_rewound = true;
        }
        loop {
            let goal = buffer.len().min(filled + chaos.size(MAX_CALL_LEN));
            match chaos.try_io(Op::FileRead, file.read(&mut buffer[filled..goal])).await? {
                Some(0) => return check(bytes, &buffer[..filled]),
                count => filled += count.unwrap_or(0),
            }
        }
    };
    run_on_any_worker(chaos, write_and_read).await?;
    check_and_remove(path, bytes)
}

/// Several tasks share the file, each with a part of its own.
pub async fn file_at_offsets(runner: &Runner) -> io::Result<()> {
    let chaos = &runner.chaos;
    let ((file, path), (bytes, _)) = (create(runner, false).await?, payload::piece(chaos));
    let (file, part_len) = (Arc::new(file), bytes.len() / chaos.size(6) + 1);
    let parts = bytes.chunks(part_len).enumerate().map(|(index, part)| {
        let (file, offset) = (Arc::clone(&file), (index * part_len) as u64);
        let (mut buffer, mut written, mut filled) = (vec![0; part.len()], 0, 0);
        run_on_any_worker(chaos, async move |chaos: &Chaos| {
            while written < part.len() {
                let goal = &part[..part.len().min(written + chaos.size(MAX_CALL_LEN))];
                chaos
                    .try_io(Op::FileWrite, file.write_all_at_tracked(goal, offset, &mut written))
                    .await?;
            }
            while filled < part.len() {
                let room = &mut buffer[..part.len().min(filled + chaos.size(MAX_CALL_LEN))];
                chaos
                    .try_io(Op::FileRead, file.read_exact_at_tracked(room, offset, &mut filled))
                    .await?;
            }
            check(part, &buffer)
        })
    });
    try_join_all(parts).await?;
    // The flush collects the error of any abandoned write, which nobody else would receive.
    chaos.retry_io(Op::FileSync, async || file.flush().await).await?;
    let file = Arc::into_inner(file).expect("every job has been dropped");
    chaos.try_io(Op::FileClose, file.close()).await?;
    check_and_remove(path, bytes)
}

async fn create(runner: &Runner, appends: bool) -> io::Result<(File, PathBuf)> {
    let path = runner.scratch.join(format!("{:x}", fastrand::u64(..)));
    // An abandoned open could create the file at any later time, so it is created in advance.
    retry(|| std::fs::File::create_new(&path))?;
    let mut options = File::options();
    options.read(true).write(true).append(appends);
    let file = runner.chaos.retry_io(Op::FileOpen, async || options.open(&path).await).await?;
    match fs::engine() {
        Some(Engine::IoUring) => Stat::FileOnRing.count(),
        _ => Stat::FileOnThreads.count(),
    }
    Ok((file, path))
}

fn check(written: &[u8], read: &[u8]) -> io::Result<()> {
    assert_prefix(written, read);
    ensure(read.len() == written.len(), || format!("read {} of {}", read.len(), written.len()))
}

/// Reads the file with `std`, so that a bug in onbeat's reads cannot mask one in its writes.
fn check_and_remove(path: PathBuf, written: &[u8]) -> io::Result<()> {
    check(written, &retry(|| std::fs::read(&path))?)?;
    std::fs::remove_file(path)
}
