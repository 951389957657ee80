//! A file holds each byte once, however its writes are given up or fail, and reads back the same.

use std::io::{self, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::try_join_all;
use onbeat::fs::{self, Engine, File};

use super::context::{Lane, ensure};
use crate::chaos::{Dice, retry};
use crate::payload::{self, assert_begins};
use crate::stats::{Event, Op};
use crate::supervisor::anywhere;

const LONGEST_CALL: usize = 128 << 10;

pub async fn file_at_position(lane: &Lane) -> io::Result<()> {
    let dice = &lane.dice;
    let ((mut file, path), (bytes, _)) =
        (create(lane, dice.one_in(2)).await?, payload::piece(dice));
    let (mut goal, mut written, mut is_rewound) = (0, 0, false);
    let (mut buffer, mut filled) = (vec![0; bytes.len() + 1], 0);
    let write_and_read = async move |dice: &Dice| {
        while written < bytes.len() {
            // A write that was given up must be resumed with the same bytes.
            if written == goal {
                goal = bytes.len().min(written + dice.size(LONGEST_CALL));
            }
            dice.io(Op::FileWrite, file.write_all_tracked(&bytes[..goal], &mut written)).await?;
        }
        if !is_rewound {
            if dice.one_in(4) {
                dice.insist(Op::FileSync, async || file.sync_data().await).await?;
            }
            dice.insist(Op::FileSeek, async || file.seek(SeekFrom::Start(0)).await).await?;
            is_rewound = true;
        }
        loop {
            let goal = buffer.len().min(filled + dice.size(LONGEST_CALL));
            match dice.io(Op::FileRead, file.read(&mut buffer[filled..goal])).await? {
                Some(0) => return check(bytes, &buffer[..filled]),
                count => filled += count.unwrap_or(0),
            }
        }
    };
    anywhere(dice, write_and_read).await?;
    check_and_remove(path, bytes)
}

/// Several tasks share the file, each with a part of its own.
pub async fn file_at_offsets(lane: &Lane) -> io::Result<()> {
    let dice = &lane.dice;
    let ((file, path), (bytes, _)) = (create(lane, false).await?, payload::piece(dice));
    let (file, part_len) = (Arc::new(file), bytes.len() / dice.size(6) + 1);
    let parts = bytes.chunks(part_len).enumerate().map(|(index, part)| {
        let (file, offset) = (Arc::clone(&file), (index * part_len) as u64);
        let (mut buffer, mut written, mut filled) = (vec![0; part.len()], 0, 0);
        anywhere(dice, async move |dice: &Dice| {
            while written < part.len() {
                let goal = &part[..part.len().min(written + dice.size(LONGEST_CALL))];
                dice.io(Op::FileWrite, file.write_all_at_tracked(goal, offset, &mut written))
                    .await?;
            }
            while filled < part.len() {
                let room = &mut buffer[..part.len().min(filled + dice.size(LONGEST_CALL))];
                dice.io(Op::FileRead, file.read_exact_at_tracked(room, offset, &mut filled))
                    .await?;
            }
            check(part, &buffer)
        })
    });
    try_join_all(parts).await?;
    // The error of a write that was given up must not be left without a caller.
    dice.insist(Op::FileSync, async || file.flush().await).await?;
    let file = Arc::into_inner(file).expect("every job has been dropped");
    dice.io(Op::FileClose, file.close()).await?;
    check_and_remove(path, bytes)
}

async fn create(lane: &Lane, appends: bool) -> io::Result<(File, PathBuf)> {
    let path = lane.scratch.join(format!("{:x}", fastrand::u64(..)));
    // An open that is given up may make the file at any later time, so it is there already.
    retry(|| std::fs::File::create_new(&path))?;
    let mut options = File::options();
    options.read(true).write(true).append(appends);
    let file = lane.dice.insist(Op::FileOpen, async || options.open(&path).await).await?;
    match fs::engine() {
        Some(Engine::IoUring) => Event::FileOnRing.count(),
        _ => Event::FileOnThreads.count(),
    }
    Ok((file, path))
}

fn check(written: &[u8], read: &[u8]) -> io::Result<()> {
    assert_begins(written, read);
    ensure(read.len() == written.len(), || format!("read {} of {}", read.len(), written.len()))
}

/// Asks `std`, so that a fault in reading cannot make up for one in writing.
fn check_and_remove(path: PathBuf, written: &[u8]) -> io::Result<()> {
    check(written, &retry(|| std::fs::read(&path))?)?;
    std::fs::remove_file(path)
}
