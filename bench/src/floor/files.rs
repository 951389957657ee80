//! File I/O with plain system calls and threads.

use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::Result;
use futures_lite::future::block_on;
use rustix::io::{ReadWriteFlags, preadv2};

use super::timers::lateness_when_idle;
use crate::workload::files::{MIB, cached, heavy_writes, numbered_file};

pub fn bare_pread(window: Duration) -> Result<f64> {
    let file = numbered_file(1)?;
    Ok(block_on(cached(window, async |buf, at| file.read_exact_at(buf, at).unwrap())))
}

/// The system call that onbeat makes, as `pread` has no way to refuse to wait.
pub fn bare_preadv2(window: Duration) -> Result<f64> {
    let file = numbered_file(1)?;
    Ok(block_on(cached(window, async |buf, at| {
        preadv2(&file, &mut [io::IoSliceMut::new(buf)], at, ReadWriteFlags::NOWAIT).unwrap();
    })))
}

/// The lateness of a thread that only sleeps on a timer, beside a thread for each writer.
pub fn bare_lateness_beside(
    writers: usize,
    prepare: fn() -> Result<()>,
    window: Duration,
) -> Result<f64> {
    for _ in 0..writers {
        let (file, buf) = (numbered_file(0)?, vec![1; MIB]);
        std::thread::spawn(move || {
            for (offset, syncs) in heavy_writes() {
                file.write_all_at(&buf, offset).unwrap();
                if syncs {
                    file.sync_data().unwrap();
                }
            }
        });
    }
    prepare()?;
    lateness_when_idle(window)
}
