//! Waiting on sockets: several waiters, bare readiness, and cancellation.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::rc::Rc;
use std::thread;

use futures_lite::future::{poll_once, zip};
use onbeat::net::TcpStream;
use onbeat::time;

use crate::support::*;

#[test]
fn every_reader_and_writer_of_one_socket_is_woken() {
    on_real_clock(|form| async move {
        let ((near, far), bytes) = (pair(), Log::new());
        let (filled, near) = (fill(&near), Rc::new(near));
        let mut waiters = Vec::new();
        for _ in 0..4 {
            let (reader, writer) = (Rc::clone(&near), Rc::clone(&near));
            waiters.push(form.spawn(async move { bytes.push(read_byte(&reader).await) }));
            waiters.push(form.spawn(async move { writer.write_all(&[1; 100_000]).await.unwrap() }));
        }
        drop(near);
        onbeat::task::yield_now().await;
        far.write_all(&[1, 2, 3, 4]).await.unwrap();
        assert_eq!(read_to_end(&far).await.len(), filled + 400_000);
        join_all(waiters).await;
        assert_eq!(bytes.take(), [1, 2, 3, 4]);
    });
}

#[test]
fn a_waiter_that_is_cancelled_as_data_arrives_leaves_it_to_the_next() {
    on_virtual_clock(|_| async {
        let (stream, peer) = with_std_peer();
        let mut first = Box::pin(read_byte(&stream));
        assert!(poll_once(&mut first).await.is_none());
        let cancel_first = async {
            deliver(&peer, &stream, &[7]);
            drop(first);
        };
        assert_eq!(zip(read_byte(&stream), cancel_first).await.0, 7);
    });
}

#[test]
fn readable_is_level_triggered_even_when_other_code_reads() {
    on_virtual_clock(|_| async {
        let (ours, peer) = std_pair();
        let (mut other, stream) = (ours.try_clone().unwrap(), TcpStream::from_std(ours).unwrap());
        for _ in 0..3 {
            deliver(&peer, &stream, b"ab");
            for _ in 0..2 {
                time::timeout(HOUR, stream.readable()).await.unwrap().unwrap();
                other.read_exact(&mut [0]).unwrap();
            }
            assert!(time::timeout(HOUR, stream.readable()).await.is_err());
            assert_eq!(stream.try_read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        }
    });
}

#[test]
fn writable_waits_for_room() {
    on_real_clock(|_| async {
        let (near, far) = pair();
        near.writable().await.and(near.writable().await).unwrap();
        // Room can appear for a while, as bytes move on to the peer's buffer.
        let mut filled = fill(&near);
        while time::timeout(5 * MS, near.writable()).await.is_ok() {
            let more = fill(&near);
            assert!(more > 0, "writable, but a write would block");
            filled += more;
        }
        let (room, read) = zip(near.writable(), far.read_exact(&mut vec![0; filled])).await;
        room.and(read).unwrap();
        assert_eq!(near.try_write(&[7]).unwrap(), 1);
    });
}

#[test]
fn the_end_that_arrives_with_the_last_bytes_is_not_missed() {
    on_real_clock(|_| async {
        let (stream, mut peer) = with_std_peer();
        let send = async { peer.write_all(b"last").and(peer.shutdown(Shutdown::Write)).unwrap() };
        assert_eq!(zip(read_to_end(&stream), send).await.0, b"last");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn bytes_behind_urgent_data_are_not_missed() {
    on_real_clock(|_| async {
        let ((stream, mut peer), mut buf) = (with_std_peer(), [0; 4]);
        let send = async {
            peer.write_all(b"ab").unwrap();
            socket2::SockRef::from(&peer).send_out_of_band(b"!").unwrap();
            peer.write_all(b"cd").unwrap();
        };
        zip(stream.read_exact(&mut buf), send).await.0.unwrap();
        assert_eq!(&buf, b"abcd");
    });
}

#[test]
fn reads_that_race_tiny_timeouts_lose_and_repeat_nothing() {
    on_real_clock(|_| async {
        let ((stream, mut peer), sent) = (with_std_peer(), pattern(20_000));
        let (mut arrived, mut filled) = (vec![0; sent.len()], 0);
        let writer = thread::spawn(move || {
            for chunk in sent.chunks(200) {
                peer.write_all(chunk).unwrap();
                thread::sleep(20 * US);
            }
            sent
        });
        for round in 0.. {
            let patience = round % 40 * US;
            if filled == arrived.len() {
                break;
            } else if round % 2 == 0 {
                let read = time::timeout(patience, stream.read(&mut arrived[filled..])).await;
                filled += read.map_or(0, Result::unwrap);
            } else {
                let rest = stream.read_exact_tracked(&mut arrived, &mut filled);
                time::timeout(patience, rest).await.unwrap_or(Ok(())).unwrap();
            }
        }
        assert!(arrived == writer.join().unwrap());
    });
}

#[test]
fn writes_that_race_tiny_timeouts_lose_and_repeat_nothing() {
    on_real_clock(|form| async move {
        let ((near, far), data, mut written) = (pair(), pattern(2 << 20), 0);
        let reader =
            form.spawn(async move { assert!(read_to_end(&far).await == pattern(2 << 20)) });
        while time::timeout(US, near.write_all_tracked(&data, &mut written)).await.is_err() {}
        drop(near);
        join(reader).await;
    });
}

#[test]
fn tasks_that_poll_one_socket_over_and_over_keep_one_wait_each() {
    const READERS: usize = 5;
    let capacity = onbeat::runtime::Capacity::new().tasks(READERS, 256).descriptors(2);
    fixed_runtime(capacity).block_on(async {
        let (stream, peer) = leak(pair());
        let read_twice = async move || {
            for _ in 0..2 {
                futures_lite::AsyncReadExt::read_exact(&mut &*stream, &mut [0]).await.unwrap();
            }
        };
        let readers =
            [(); READERS].map(|()| onbeat::spawn(async move { read_twice().await }).unwrap());
        for _ in 0..2 {
            for _ in 0..100 {
                readers.iter().for_each(|reader| _ = reader.task().wake());
                onbeat::task::yield_now().await;
            }
            peer.write_all(&[0; READERS]).await.unwrap();
        }
        for reader in readers {
            reader.await.unwrap();
        }
    });
}
