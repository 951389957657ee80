//! File I/O, for the runtimes that have it. Buffers are `Vec`s because some runtimes take ownership
//! of them for an operation.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{fs, io, mem};

use compio::BufResult;
use compio::io::{AsyncReadAtExt, AsyncWriteAtExt};
use monoio::io::AsyncWriteRentExt;
use tokio::task::spawn_blocking;

use super::compio::Compio;
use super::monoio::Monoio;
use super::onbeat_async::OnbeatAsync;
use super::runtime::Runtime;
use super::tokio::Tokio;

pub trait Files: Runtime {
    type File: 'static;

    /// Starts a task that need not be `Send`.
    fn spawn_local(task: impl Future<Output = ()> + 'static) -> impl Future;

    async fn read_byte(from: &mut Self::Stream) -> io::Result<()>;

    async fn adopt_file(file: fs::File) -> io::Result<Self::File>;

    /// Fills `buf`, whose length is its capacity.
    async fn read_at(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()>;

    async fn write_at(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()>;

    /// Like [`write_at`](Self::write_at), but with a call that borrows the buffer, if there is one.
    async fn write_borrowed(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        Self::write_at(file, buf, offset).await
    }

    async fn sync(file: &Self::File) -> io::Result<()>;

    /// Sends the whole file, which is as long as `buf`.
    async fn send(file: &Self::File, to: &mut Self::Stream, buf: &mut Vec<u8>) -> io::Result<()>;
}

impl Files for OnbeatAsync {
    type File = onbeat::fs::File;

    fn spawn_local(task: impl Future<Output = ()> + 'static) -> impl Future {
        onbeat::spawn(task).unwrap()
    }

    async fn read_byte(from: &mut Self::Stream) -> io::Result<()> {
        from.read_exact(&mut [0]).await
    }

    async fn adopt_file(file: fs::File) -> io::Result<Self::File> {
        Self::File::from_std(file).await
    }

    async fn read_at(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        file.read_exact_at(buf, offset).await
    }

    async fn write_at(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        restore_buffer(file.write_all_at_owned(mem::take(buf), offset).await, buf)
    }

    async fn write_borrowed(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        file.write_all_at(buf, offset).await
    }

    async fn sync(file: &Self::File) -> io::Result<()> {
        file.sync_data().await
    }

    async fn send(file: &Self::File, to: &mut Self::Stream, buf: &mut Vec<u8>) -> io::Result<()> {
        to.send_file(file, ..buf.len() as u64).await.map(drop)
    }
}

/// tokio's `File` has no offsets and copies once more, so its users do this for speed.
impl Files for Tokio {
    type File = Arc<fs::File>;

    fn spawn_local(task: impl Future<Output = ()> + 'static) -> impl Future {
        tokio::task::spawn_local(task)
    }

    async fn read_byte(from: &mut Self::Stream) -> io::Result<()> {
        tokio::io::AsyncReadExt::read_u8(from).await.map(drop)
    }

    async fn adopt_file(file: fs::File) -> io::Result<Self::File> {
        Ok(Arc::new(file))
    }

    async fn read_at(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        let (file, mut owned) = (Arc::clone(file), mem::take(buf));
        *buf = spawn_blocking(move || file.read_exact_at(&mut owned, offset).map(|()| owned))
            .await??;
        Ok(())
    }

    async fn write_at(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        let (file, owned) = (Arc::clone(file), mem::take(buf));
        *buf = spawn_blocking(move || file.write_all_at(&owned, offset).map(|()| owned)).await??;
        Ok(())
    }

    async fn sync(file: &Self::File) -> io::Result<()> {
        let file = Arc::clone(file);
        spawn_blocking(move || file.sync_data()).await?
    }

    async fn send(file: &Self::File, to: &mut Self::Stream, buf: &mut Vec<u8>) -> io::Result<()> {
        Self::read_at(file, buf, 0).await?;
        tokio::io::AsyncWriteExt::write_all(to, buf).await
    }
}

impl Files for Monoio {
    type File = monoio::fs::File;

    fn spawn_local(task: impl Future<Output = ()> + 'static) -> impl Future {
        monoio::spawn(task)
    }

    async fn read_byte(from: &mut Self::Stream) -> io::Result<()> {
        monoio::io::AsyncReadRentExt::read_exact(from, vec![0]).await.0.map(drop)
    }

    async fn adopt_file(file: fs::File) -> io::Result<Self::File> {
        Self::File::from_std(file)
    }

    async fn read_at(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        restore_buffer(file.read_exact_at(mem::take(buf), offset).await, buf)
    }

    async fn write_at(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        restore_buffer(file.write_all_at(mem::take(buf), offset).await, buf)
    }

    async fn sync(file: &Self::File) -> io::Result<()> {
        file.sync_data().await
    }

    async fn send(file: &Self::File, to: &mut Self::Stream, buf: &mut Vec<u8>) -> io::Result<()> {
        Self::read_at(file, buf, 0).await?;
        restore_buffer(to.write_all(mem::take(buf)).await, buf)
    }
}

impl Files for Compio {
    type File = compio::fs::File;

    fn spawn_local(task: impl Future<Output = ()> + 'static) -> impl Future {
        compio::runtime::spawn(task)
    }

    async fn read_byte(from: &mut Self::Stream) -> io::Result<()> {
        compio::io::AsyncReadExt::read_exact(from, [0]).await.0
    }

    async fn adopt_file(file: fs::File) -> io::Result<Self::File> {
        let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
        compio::fs::OpenOptions::new().read(true).write(true).open(path).await
    }

    async fn read_at(file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        let BufResult(result, owned) = file.read_exact_at(mem::take(buf), offset).await;
        restore_buffer((result, owned), buf)
    }

    async fn write_at(mut file: &Self::File, buf: &mut Vec<u8>, offset: u64) -> io::Result<()> {
        let BufResult(result, owned) = file.write_all_at(mem::take(buf), offset).await;
        restore_buffer((result, owned), buf)
    }

    async fn sync(file: &Self::File) -> io::Result<()> {
        file.sync_data().await
    }

    async fn send(file: &Self::File, to: &mut Self::Stream, buf: &mut Vec<u8>) -> io::Result<()> {
        Self::read_at(file, buf, 0).await?;
        let BufResult(result, owned) =
            compio::io::AsyncWriteExt::write_all(to, mem::take(buf)).await;
        restore_buffer((result, owned), buf)
    }
}

fn restore_buffer<T>(
    (result, owned): (io::Result<T>, Vec<u8>),
    buf: &mut Vec<u8>,
) -> io::Result<()> {
    *buf = owned;
    result.map(drop)
}
