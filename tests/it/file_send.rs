//! Sending a file to a socket.

use std::io::ErrorKind;
use std::net::Shutdown;
use std::ops::Bound;

use futures_lite::future::zip;
use onbeat::fs::{File, Sent};
use onbeat::net::TcpStream;
use onbeat::time;

use crate::support::*;

const LEN: usize = 2_300_000;

/// Gives what `send` returns, and all that the peer received.
async fn received<T>(send: impl AsyncFnOnce(&TcpStream) -> T) -> (T, Vec<u8>) {
    let (ours, peer) = pair();
    let send = async { (send(&ours).await, ours.shutdown(Shutdown::Write)).0 };
    zip(send, read_to_end(&peer)).await
}

#[test]
fn a_whole_cold_file_arrives_and_the_position_stays() {
    with_path(|path| async move {
        let mut file = file_with(&path, &pattern(LEN)).await;
        evict(&path);
        let (sent, bytes) = received(async |to| to.send_file(&file, ..).await.unwrap()).await;
        assert!(bytes == pattern(LEN));
        assert_eq!((sent.bytes, sent.zero_copy), (LEN as u64, cfg!(target_os = "linux")));
        assert_eq!(file.stream_position().await.unwrap(), 0);
    });
}

#[test]
fn any_range_gives_the_bytes_of_the_same_slice() {
    each_engine(|settings| {
        let (dir, runtime, bytes) = (scratch(), settings().build().unwrap(), pattern(300_000));
        let file = runtime.block_on(file_with(&dir.path().join("file"), &bytes));
        let len = proptest::option::of(proptest::prop_oneof![0..3_usize, 0..200_000_usize]);
        for_all(25, (0..350_000_usize, len), |(start, len)| {
            let end = len.map_or(Bound::Unbounded, |len| Bound::Excluded((start + len) as u64));
            let (range, mut sent) = ((Bound::Included(start as u64), end), Sent::default());
            let send = async |to: &TcpStream| to.send_file_tracked(&file, range, &mut sent).await;
            let (result, got) = runtime.block_on(received(send));
            let rest = bytes.get(start..).unwrap_or_default();
            assert!(got == rest[..len.unwrap_or(usize::MAX).min(rest.len())]);
            assert_eq!(sent.bytes, got.len() as u64);
            let falls_short = len.is_some_and(|len| len > rest.len());
            assert_eq!(
                result.err().map(|error| error.kind()),
                falls_short.then_some(ErrorKind::UnexpectedEof)
            );
        });
    });
}

#[test]
fn a_small_range_is_copied_and_a_backward_one_refused() {
    with_path(|path| async move {
        let file = file_with(&path, b"0123456789").await;
        let (sent, bytes) = received(async |to| {
            let (start, end) = (5, 2);
            assert_mentions(to.send_file(&file, start..end).await.unwrap_err(), "5..2");
            to.send_file(&file, 2..=4).await.unwrap()
        })
        .await;
        assert_eq!((sent.bytes, sent.zero_copy, &bytes[..]), (3, false, &b"234"[..]));
    });
}

#[test]
fn a_send_that_keeps_timing_out_loses_and_repeats_nothing() {
    with_path(|path| async move {
        let (file, mut sent) = (file_with(&path, &pattern(LEN)).await, Sent::default());
        let ((), bytes) = received(async |to| {
            for round in 0.. {
                let send = to.send_file_tracked(&file, .., &mut sent);
                if let Ok(result) = time::timeout(round * 20 * US, send).await {
                    return result.unwrap();
                }
            }
        })
        .await;
        assert!(bytes == pattern(LEN));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_cannot_be_spliced_is_copied() {
    with_path(|_| async {
        let file = File::open("/proc/self/cmdline").await.unwrap();
        let (sent, bytes) = received(async |to| to.send_file(&file, ..).await.unwrap()).await;
        assert_eq!(bytes, std::fs::read("/proc/self/cmdline").unwrap());
        assert_eq!(sent.bytes, bytes.len() as u64);
    });
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn sending_to_a_closed_socket_is_an_error_and_not_a_death() {
    in_child(|| {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        with_path(|path| async move {
            let file = file_with(&path, &pattern(200_000)).await;
            for len in [100, 200_000] {
                let (ours, peer) = onbeat::net::UnixStream::pair().unwrap();
                drop(peer);
                let error = ours.send_file(&file, ..len).await.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::BrokenPipe);
            }
        });
    });
}

#[test]
fn a_file_that_cannot_be_read_says_so() {
    with_path(|path| async move {
        let file = File::create(&path).await.unwrap();
        file.write_all_at(b"data", 0).await.unwrap();
        let (error, bytes) = received(async |to| to.send_file(&file, ..).await.unwrap_err()).await;
        assert!(error.raw_os_error().is_some() && bytes.is_empty());
    });
}
