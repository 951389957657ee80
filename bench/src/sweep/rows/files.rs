//! Files, children, signals and the standard streams.

use std::io::SeekFrom;

use anyhow::Result;
use futures_lite::future::zip;
use onbeat::fs::{self, File};
use onbeat::net::UnixStream;
use onbeat::process::Command;
use onbeat::signal::{Listener, Signal};
use rustix::process::{getpid, kill_process};
use tempfile::{NamedTempFile, tempdir};

use crate::sweep::c;
use crate::sweep::row::{Row, row};
use crate::sweep::trial::Form::CFiber;
use crate::sweep::trial::{Nanos, Stopwatch, repeat};

const CALLS: usize = 40;

/// A row that uses an open file, and a buffer as long as that.
fn on_file(
    name: &str,
    operation: impl AsyncFn(&mut File, &NamedTempFile, &mut [u8]) -> Result<bool> + Copy + 'static,
) -> Row {
    row(format!("file/{name}"), 4096, "bytes").rust(move |t| {
        t.time_single(|bytes| async move {
            let (path, mut buffer) = (NamedTempFile::new()?, vec![7; bytes]);
            std::fs::write(&path, &buffer)?;
            let mut file = File::options().read(true).write(true).open(&path).await?;
            repeat(CALLS, async |_| operation(&mut file, &path, &mut buffer).await).await
        })
    })
}

pub fn rows() -> Vec<Row> {
    vec![
        on_file("read-at", async |file, _, buffer| {
            Ok(file.read_at(buffer, 0).await? == buffer.len())
        })
        .on(&[CFiber], c::file_read),
        on_file("write-at", async |file, _, buffer| {
            Ok(file.write_at(buffer, 0).await? == buffer.len())
        })
        .on(&[CFiber], c::file_write),
        on_file("seek-and-read", async |file, _, buffer| {
            Ok(file.seek(SeekFrom::Start(0)).await? == 0
                && file.read(buffer).await? == buffer.len())
        }),
        on_file("seek-and-write", async |file, _, buffer| {
            Ok(file.seek(SeekFrom::Start(0)).await? == 0
                && file.write(buffer).await? == buffer.len())
        }),
        on_file("metadata", async |file, _, buffer| {
            Ok(file.metadata().await?.len() == buffer.len() as u64)
        }),
        on_file("open-and-close", async |_, path, _| {
            Ok(File::open(path).await?.close().await.is_ok())
        }),
        on_file("read-whole", async |_, path, buffer| {
            Ok(fs::read(path).await?.len() == buffer.len())
        }),
        on_file("send-to-new-socket", async |file, _, buffer| {
            let (near, far) = UnixStream::pair()?;
            let (read, sent) = zip(near.read_exact(buffer), far.send_file(file, ..)).await;
            Ok(read.and(sent).is_ok())
        }),
        row("file/directory-entry", 30, "entries").rust(|t| t.time_single(list)),
        row("process/status", 1, "at once").rust(|t| t.time_single(children)),
        row("signal/deliver", 10, "listeners")
            .rust(|t| t.time_single(signals))
            .on(&[CFiber], c::signal),
        // The parent trims these blank lines from the child's output.
        row("stdio/write", 10, "bytes").rust(|t| {
            t.time_single(async |bytes| {
                let (stdout, lines) = (onbeat::stdio::stdout(), vec![b'\n'; bytes]);
                let nanos = repeat(CALLS, async |_| Ok(stdout.write(&lines).await? == bytes)).await;
                stdout.flush().await?;
                nanos
            })
        }),
    ]
}

async fn list(entries: usize) -> Nanos {
    let directory = tempdir()?;
    for name in 0..entries {
        std::fs::write(directory.path().join(name.to_string()), "")?;
    }
    let mut listing = fs::read_dir(&directory).await?;
    repeat(entries, async |_| Ok(listing.next_entry().await?.is_some())).await
}

async fn children(count: usize) -> Nanos {
    let watch = Stopwatch::start();
    for mut child in
        (0..count).map(|_| Command::new("true").spawn()).collect::<Result<Vec<_>, _>>()?
    {
        anyhow::ensure!(child.wait().await?.success());
    }
    watch.each(count)
}

/// The operation is one listener's receipt of a signal.
async fn signals(count: usize) -> Nanos {
    let (raw, signal) = (rustix::process::Signal::USR1, Signal::from_raw);
    let listeners =
        (0..count).map(|_| Listener::new([signal(raw.as_raw())])).collect::<Result<Vec<_>, _>>()?;
    repeat(10 * count, async |index| {
        if index % count == 0 {
            kill_process(getpid(), raw)?;
        }
        Ok(listeners[index % count].recv().await?.signal == signal(raw.as_raw()))
    })
    .await
}
