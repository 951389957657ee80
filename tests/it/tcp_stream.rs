//! `TcpStream`: reads, writes and options.

use std::io::{ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use futures_lite::future::{poll_once, zip};
use onbeat::net::TcpStream;

use crate::support::*;

/// Runs `write` against a reader that takes everything. Gives its output, and what arrived.
async fn received<T>(write: impl AsyncFnOnce(&TcpStream) -> T) -> (T, Vec<u8>) {
    let (near, far) = pair();
    zip(async move { write(&near).await }, read_to_end(&far)).await
}

#[test]
fn both_ends_read_and_write_at_once() {
    async fn exchange(stream: &TcpStream) {
        let (sent, mut arrived) = (pattern(1 << 20), vec![0; 1 << 20]);
        let (written, read) = zip(stream.write_all(&sent), stream.read_exact(&mut arrived)).await;
        written.and(read).unwrap();
        assert!(arrived == sent);
    }
    on_real_clock(|form| async move {
        let (near, far) = pair();
        let other = form.spawn(async move { exchange(&far).await });
        exchange(&near).await;
        join(other).await;
    });
}

#[test]
fn after_a_half_close_the_other_direction_goes_on() {
    on_real_clock(|_| async {
        let (near, far) = pair();
        near.write_all(b"ask").await.unwrap();
        futures_lite::AsyncWriteExt::close(&mut &near).await.unwrap();
        assert_eq!(read_to_end(&far).await, b"ask");
        far.write_all(b"answer").await.and_then(|()| far.shutdown(Shutdown::Write)).unwrap();
        assert_eq!(read_to_end(&near).await, b"answer");
    });
}

#[test]
fn a_peek_waits_and_leaves_the_bytes() {
    on_real_clock(|_| async {
        let ((near, far), mut buf) = (pair(), [0; 8]);
        assert_eq!(zip(far.peek(&mut buf), near.write_all(&[7])).await.0.unwrap(), 1);
        assert_eq!(far.peek(&mut buf).await.unwrap(), 1);
        assert_eq!([buf[0], read_byte(&far).await], [7, 7]);
    });
}

#[test]
fn empty_buffers_neither_wait_nor_look_like_the_end() {
    on_real_clock(|_| async {
        let (near, far) = pair();
        let counts = [far.read(&mut []).await, far.peek(&mut []).await, far.try_read(&mut [])];
        assert_eq!(counts.map(Result::unwrap), [0; 3]);
        assert_eq!(near.write(&[]).await.unwrap() + near.write_vectored(&[]).await.unwrap(), 0);

        let mut slices = vec![IoSlice::new(&[]); 2000];
        slices.push(IoSlice::new(&[7]));
        assert_eq!(near.write_vectored(&slices).await.unwrap(), 1);
        let mut byte = [0];
        let mut slices: Vec<_> = (0..2000).map(|_| IoSliceMut::new(&mut [])).collect();
        slices.push(IoSliceMut::new(&mut byte));
        assert_eq!(far.read_vectored(&mut slices).await.unwrap(), 1);
        assert_eq!(byte, [7]);
    });
}

#[test]
fn thousands_of_slices_become_short_writes() {
    on_real_clock(|_| async {
        let data = pattern(2000 * 300);
        let mut slices: Vec<_> = data.chunks(300).map(IoSlice::new).collect();
        let (count, arrived) = received(async |near| near.write_vectored(&slices).await).await;
        assert!(!arrived.is_empty() && arrived == data[..count.unwrap()]);
        let all = received(async |near| near.write_all_vectored(&mut &mut slices[..]).await).await;
        assert!(all.0.is_ok() && all.1 == data);
    });
}

#[cfg(all(unix, target_pointer_width = "64"))]
#[test]
fn more_than_two_gibibytes_become_short_writes() {
    on_real_clock(|_| async {
        // Zeroed pages that are never touched cost no memory.
        let huge = vec![0; (2 << 30) + 1];
        let (count, arrived) = received(async |near| near.write(&huge).await).await;
        assert!(!arrived.is_empty() && arrived.len() == count.unwrap());
        for slices in [[IoSlice::new(&huge); 3], [IoSlice::new(&huge[..1 << 30]); 3]] {
            let (count, arrived) = received(async |near| near.write_vectored(&slices).await).await;
            assert!(!arrived.is_empty() && arrived.len() == count.unwrap());
        }
    });
}

#[test]
fn an_exact_read_that_meets_the_end_says_how_much_it_got() {
    on_real_clock(|_| async {
        let ((stream, mut peer), mut buf, mut filled) = (with_std_peer(), [0; 8], 0);
        peer.write_all(b"short").unwrap();
        drop(peer);
        let error = stream.read_exact_tracked(&mut buf, &mut filled).await.unwrap_err();
        assert_eq!((error.kind(), &buf[..filled]), (ErrorKind::UnexpectedEof, &b"short"[..]));
    });
}

#[test]
fn a_write_of_everything_that_fails_midway_says_how_much_left() {
    on_real_clock(|_| async {
        let data = pattern(8 << 20);
        let (written, arrived) = received(async |near| {
            let mut written = 0;
            let close = async { near.shutdown(Shutdown::Write).unwrap() };
            assert!(zip(near.write_all_tracked(&data, &mut written), close).await.0.is_err());
            written
        })
        .await;
        assert!(written > 0 && arrived == data[..written]);
    });
}

#[test]
fn a_cancelled_vectored_write_leaves_what_remains() {
    on_real_clock(|_| async {
        let data = pattern(8 << 20);
        let mut slices: Vec<_> = data.chunks(10_000).map(IoSlice::new).collect();
        let mut rest = &mut slices[..];
        let (ended, arrived) =
            received(async |near| poll_once(near.write_all_vectored(&mut rest)).await).await;
        assert!(ended.is_none());
        assert_eq!(arrived.len() + rest.iter().map(|slice| slice.len()).sum::<usize>(), data.len());
    });
}

#[test]
fn options_read_back() {
    let (stream, _peer) = with_std_peer();
    for on in [false, true] {
        stream.set_nodelay(on).and(stream.set_keepalive(on.then_some(Duration::ZERO))).unwrap();
        assert_eq!([stream.nodelay().unwrap(), stream.keepalive().unwrap()], [on; 2]);
    }
    stream.set_recv_buffer_size(20_000).and(stream.set_send_buffer_size(30_000)).unwrap();
    assert!((20_000..=40_000).contains(&stream.recv_buffer_size().unwrap()));
    assert!((30_000..=60_000).contains(&stream.send_buffer_size().unwrap()));
    assert!(stream.take_error().unwrap().is_none());
}

#[test]
fn a_reset_wakes_a_waiting_reader_with_the_error() {
    skip_under!(Wine, "turns a reset that it has polled into the end of the stream");
    on_real_clock(|_| async {
        let (near, far) = pair();
        near.set_reset_on_close(true).unwrap();
        let (read, ()) = zip(far.read(&mut [0]), async { drop(near) }).await;
        assert_eq!(read.unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_stream_that_has_waited_converts_to_a_blocking_one_and_back() {
    let (runtime, (mut stream, mut peer)) = (real_runtime(), with_std_peer());
    for _ in 0..2 {
        let write = async { peer.write_all(&[7]).unwrap() };
        assert_eq!(runtime.block_on(zip(read_byte(&stream), write)).0, 7);
        let mut blocking = stream.into_std().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| peer.write_all(&[8]).unwrap());
            blocking.read_exact(&mut [0]).unwrap();
        });
        stream = TcpStream::from_std(blocking).unwrap();
    }
}
