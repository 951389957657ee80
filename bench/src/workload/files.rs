//! Reading, writing and sending files. The files are unlinked, and are in the directory of the
//! benchmark's binary because the temporary directory may be in memory.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Advice, fadvise};

use super::nanos_each;
use crate::client;
use crate::probe::TimerProbe;
use crate::subject::{Files, Runtime, Tasks, Tokio, Tuning};

const PAGE: usize = 4096;
pub const MIB: usize = 1 << 20;

/// Makes a file in which each page begins with its own offset.
pub fn numbered_file(mebibytes: usize) -> Result<File> {
    let mut file = tempfile::tempfile_in(env::current_exe()?.parent().context("no directory")?)?;
    let mut chunk = vec![1; MIB];
    for start in (0..mebibytes * MIB).step_by(MIB) {
        for (index, page) in chunk.chunks_mut(PAGE).enumerate() {
            page[..8].copy_from_slice(&((start + index * PAGE) as u64).to_le_bytes());
        }
        file.write_all(&chunk)?;
    }
    file.sync_all()?;
    Ok(file)
}

fn check(buf: &[u8], offset: u64) {
    assert!(buf[..8] == offset.to_le_bytes(), "a read gave the wrong bytes");
}

fn evict(file: &File) -> io::Result<()> {
    Ok(fadvise(file, 0, None, Advice::DontNeed)?)
}

/// Opens the file afresh, with a read-ahead state of its own.
fn reopen(file: &File) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// Nanoseconds for one 4 KiB read at a random offset of a cached 1 MiB file.
pub async fn cached(window: Duration, mut read: impl AsyncFnMut(&mut Vec<u8>, u64)) -> f64 {
    let mut buf = vec![0; PAGE];
    let batch = async || {
        for _ in 0..100 {
            let offset = (fastrand::usize(..MIB / PAGE) * PAGE) as u64;
            read(&mut buf, offset).await;
            check(&buf, offset);
        }
    };
    nanos_each(window, 100, batch).await
}

pub fn cached_read<S: Files>(window: Duration) -> Result<f64> {
    let file = numbered_file(1)?;
    S::run(Tuning::Throughput, async move || {
        let file = S::adopt_file(file).await?;
        Ok(cached(window, async |buf, at| S::read_at(&file, buf, at).await.unwrap()).await)
    })?
}

/// Microseconds for each of the `operations` of a `pass`. `prepare` is not timed.
async fn micros_each(
    window: Duration,
    operations: usize,
    mut prepare: impl FnMut() -> io::Result<()>,
    mut pass: impl AsyncFnMut() -> io::Result<()>,
) -> Result<f64> {
    prepare().and(pass().await)?;
    let (mut spent, mut done) = (Duration::ZERO, 0);
    while spent < window {
        prepare()?;
        let start = Instant::now();
        pass().await?;
        (spent, done) = (spent + start.elapsed(), done + operations);
    }
    Ok(spent.as_secs_f64() * 1e6 / done as f64)
}

/// 32 tasks read scattered pages that are not cached, none of them twice in a pass.
pub fn uncached_reads<S: Files>(window: Duration) -> Result<f64> {
    const TASKS: usize = 32;
    const EACH: usize = 64;
    /// The distance between reads. It is large enough that the kernel does not read ahead.
    const STRIDE: usize = 8 * PAGE;
    let file = numbered_file(TASKS * EACH * STRIDE / MIB)?;
    S::run(Tuning::Throughput, async move || {
        let shared = std::rc::Rc::new(S::adopt_file(reopen(&file)?).await?);
        let mut offsets = Vec::from_iter((0..TASKS * EACH).map(|index| (index * STRIDE) as u64));
        fastrand::shuffle(&mut offsets);
        let reader = |offsets: &[u64]| {
            let (file, offsets) = (shared.clone(), offsets.to_vec());
            S::spawn_local(async move {
                let mut buf = vec![0; PAGE];
                for offset in offsets {
                    S::read_at(&file, &mut buf, offset).await.unwrap();
                    check(&buf, offset);
                }
            })
        };
        let pass = async || {
            for task in Vec::from_iter(offsets.chunks(EACH).map(reader)) {
                task.await;
            }
            Ok(())
        };
        micros_each(window, TASKS * EACH, || evict(&file), pass).await
    })?
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sequential {
    CachedReads,
    UncachedReads,
    /// To an empty file, into the page cache.
    Writes,
    BorrowedWrites,
}

/// Microseconds for each 1 MiB of a pass over 64 MiB.
pub fn sequential<S: Files>(kind: Sequential, window: Duration) -> Result<f64> {
    const LEN: usize = 64;
    let writes = matches!(kind, Sequential::Writes | Sequential::BorrowedWrites);
    let file = numbered_file(if writes { 0 } else { LEN })?;
    S::run(Tuning::Throughput, async move || {
        let (adopted, mut buf) = (S::adopt_file(reopen(&file)?).await?, vec![1; MIB]);
        let prepare = || match kind {
            Sequential::CachedReads => Ok(()),
            Sequential::UncachedReads => evict(&file),
            Sequential::Writes | Sequential::BorrowedWrites => file.set_len(0),
        };
        let pass = async || {
            for offset in (0..(LEN * MIB) as u64).step_by(MIB) {
                if kind == Sequential::Writes {
                    S::write_at(&adopted, &mut buf, offset).await?;
                } else if writes {
                    S::write_borrowed(&adopted, &mut buf, offset).await?;
                } else {
                    S::read_at(&adopted, &mut buf, offset).await?;
                    check(&buf, offset);
                }
            }
            Ok(())
        };
        micros_each(window, LEN, prepare, pass).await
    })?
}

/// Microseconds of the server's CPU to answer a byte with a cached 1 MiB file.
fn serving(
    window: Duration,
    server: impl FnOnce(File, std::net::TcpStream) -> Result<()> + Send + 'static,
) -> Result<f64> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    // Leaked, because the server would take its closing for a failure.
    let peer = Box::leak(Box::new(std::net::TcpStream::connect(listener.local_addr()?)?));
    let (file, stream) = (numbered_file(1)?, listener.accept()?.0);
    let (mut expected, mut received) = (vec![0; MIB], vec![0; MIB]);
    file.read_exact_at(&mut expected, 0)?;
    stream.set_nodelay(true).and(peer.set_nonblocking(true))?;
    client::start(|| server(file, stream))?;
    client::cpu_each(1, window, || {
        peer.write_all(&[0])?;
        let (mut filled, limit) = (0, Instant::now() + client::REPLY_TIMEOUT);
        while filled < MIB {
            match peer.read(&mut received[filled..]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                count => filled += count?,
            }
            ensure!(Instant::now() < limit, "the file did not arrive");
        }
        ensure!(received == expected, "the file arrived changed");
        Ok(())
    })
}

pub fn send<S: Files>(window: Duration) -> Result<f64> {
    serving(window, |file, stream| {
        S::run(Tuning::Throughput, async move || {
            let (file, mut stream) = (S::adopt_file(file).await?, S::adopt(stream)?);
            let mut buf = vec![0; MIB];
            loop {
                S::read_byte(&mut stream).await?;
                S::send(&file, &mut stream, &mut buf).await?;
            }
        })?
    })
}

/// As most tokio programs send a file.
pub fn tokio_copy(window: Duration) -> Result<f64> {
    serving(window, |file, stream| {
        Tokio::run(Tuning::Throughput, async move || {
            let (mut source, mut stream) =
                (tokio::fs::File::from(file.try_clone()?), Tokio::adopt(stream)?);
            loop {
                Tokio::read_byte(&mut stream).await?;
                (&file).rewind()?;
                tokio::io::copy(&mut source, &mut stream).await?;
            }
        })?
    })
}

/// The p99 of an urgent timer's lateness in microseconds, beside `writers` tasks that each write
/// 1 MiB at a time and sync after every 4 MiB.
pub fn lateness_beside<S: Files + Tasks>(
    writers: usize,
    prepare: fn() -> Result<()>,
    window: Duration,
) -> Result<f64> {
    let files = (0..writers).map(|_| numbered_file(0)).collect::<Result<Vec<_>>>()?;
    prepare()?;
    TimerProbe::measure(window, |probe| {
        S::run(Tuning::Latency, async move || {
            let writer = |file| {
                S::spawn_local(async move {
                    let (file, mut buf) = (S::adopt_file(file).await.unwrap(), vec![1; MIB]);
                    for (offset, syncs) in heavy_writes() {
                        S::write_at(&file, &mut buf, offset).await.unwrap();
                        if syncs {
                            S::sync(&file).await.unwrap();
                        }
                    }
                })
            };
            // They end with the process.
            Vec::from_iter(files.into_iter().map(writer)).leak();
            S::sleeper(probe).await;
        })
    })
}

/// The offset of each write, and whether a sync follows it.
pub fn heavy_writes() -> impl Iterator<Item = (u64, bool)> {
    (0..32).cycle().map(|index| (index * MIB as u64, index % 4 == 3))
}

/// Gives this thread, and none that it starts, a real-time priority. That needs the privilege.
pub fn become_real_time() -> Result<()> {
    let thread = rustix::thread::gettid().as_raw_nonzero().to_string();
    let args = ["--fifo", "--reset-on-fork", "--pid", "10", &thread];
    ensure!(Command::new("chrt").args(args).status()?.success(), "SCHED_FIFO was refused");
    Ok(())
}
