//! The `futures-io` traits and tokio's, on every byte stream, with no tokio runtime.

use std::io::{IoSlice, SeekFrom};
use std::mem::MaybeUninit;
use std::pin::Pin;

use futures_util::future::{join, poll_fn};
use onbeat::fs::File;
use onbeat::io::{Async, DuplexStream, duplex};
use onbeat::net::TcpStream;
use onbeat::process::{ChildStderr, ChildStdin, ChildStdout};
use onbeat::{stdio, time};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};

use crate::support::*;

const fn reads<T: AsyncRead + futures_util::AsyncRead + Unpin>() {}
const fn writes<T: AsyncWrite + futures_util::AsyncWrite + Unpin>() {}

macro_rules! owned_or_shared {
    ($check:ident: $($type:ty),*) => {$(
        const _: () = ($check::<$type>(), $check::<&$type>()).0;
    )*};
}

owned_or_shared!(reads: TcpStream, Async<std::net::TcpStream>, DuplexStream);
owned_or_shared!(writes: TcpStream, Async<std::net::TcpStream>, DuplexStream);
owned_or_shared!(reads: stdio::Reader, ChildStdout, ChildStderr);
owned_or_shared!(writes: stdio::Writer, ChildStdin);

/// More than a socket's buffers, so that both ends have to wait.
const LARGE: usize = 5 << 20;

/// Sends much, and then the end of the stream while the writer is still alive.
async fn transfer(mut writer: impl AsyncWrite + Unpin, mut reader: impl AsyncRead + Unpin) {
    assert!(tokio::runtime::Handle::try_current().is_err());
    let (sent, mut received) = (counting(LARGE), String::new());
    let write = async {
        assert!(writer.is_write_vectored());
        let slices = [&sent[..1], &sent[1..3]].map(|part| IoSlice::new(part.as_bytes()));
        assert_eq!(writer.write_vectored(&slices).await.unwrap(), 3);
        writer.write_all(&sent.as_bytes()[3..]).await.unwrap();
        writer.shutdown().await.unwrap();
    };
    join(write, reader.read_to_string(&mut received)).await.1.unwrap();
    assert!(received == sent);
}

#[test]
fn tokio_moves_bytes_over_sockets_and_in_memory() {
    run(async {
        let (client, server) = tcp_pair().await;
        transfer(&client, &server).await;
        transfer(server, client).await;

        let (client, server) = tcp_pair().await;
        let any = |stream: TcpStream| Async::new(stream.into_std().unwrap()).unwrap();
        transfer(any(client), any(server)).await;

        let (near, far) = duplex(1000);
        transfer(near, far).await;
    });
}

#[test]
#[cfg(unix)]
fn tokio_moves_bytes_over_unix_sockets_pipes_and_a_child() {
    use onbeat::process::{Command, Stdio};

    run(async {
        let (near, far) = onbeat::net::UnixStream::pair().unwrap();
        transfer(near, far).await;

        let (reader, writer) = onbeat::io::pipe::pipe().unwrap();
        transfer(writer, reader).await;

        let mut cat = Command::new("cat");
        let mut cat = cat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        transfer(cat.stdin.take().unwrap(), cat.stdout.take().unwrap()).await;
        assert!(cat.wait().await.unwrap().success());
    });
}

#[test]
fn both_families_copy_a_file() {
    use futures_util::AsyncSeekExt;

    let (directory, content) = (tempfile::tempdir().unwrap(), counting(300_000));
    let path = |name| directory.path().join(name);
    std::fs::write(path("source"), &content).unwrap();
    run(async {
        let mut source = File::open(path("source")).await.unwrap();
        let mut copy = File::create(path("tokio")).await.unwrap();
        tokio::io::copy(&mut source, &mut copy).await.unwrap();
        assert!(std::fs::read_to_string(path("tokio")).unwrap() == content);

        AsyncSeekExt::seek(&mut source, SeekFrom::Start(10)).await.unwrap();
        let mut copy = File::create(path("futures")).await.unwrap();
        futures_util::io::copy(&mut source, &mut copy).await.unwrap();
        assert!(std::fs::read_to_string(path("futures")).unwrap() == content[10..]);
    });
}

#[test]
fn a_read_appends_to_its_buffer_and_loses_nothing_to_a_timeout() {
    run(async {
        let (client, mut server) = tcp_pair().await;
        let (mut plain, mut raw) = ([0; 5], [MaybeUninit::uninit(); 5]);
        for mut buf in [ReadBuf::new(&mut plain), ReadBuf::uninit(&mut raw)] {
            buf.put_slice(b"ab");
            let mut read = poll_fn(|cx| Pin::new(&mut server).poll_read(cx, &mut buf));
            assert!(time::timeout(MS, &mut read).await.is_err());
            client.write_all(b"cdef").await.unwrap();
            read.await.unwrap();
            assert_eq!(buf.filled(), b"abcde");
            assert_eq!(server.read_u8().await.unwrap(), b'f');
        }
    });
}
