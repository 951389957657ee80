//! The in-memory stream.

use std::io::{ErrorKind, Read, Write};

use futures_lite::future::{block_on, zip};
use onbeat::{fiber, io, time};
use proptest::collection;

use crate::support::*;

#[test]
fn bytes_arrive_once_and_in_order_whatever_the_sizes_and_timeouts() {
    for_all(
        60,
        (1..50_usize, collection::vec(0..40_usize, 0..30), 1..60_usize),
        |(room, writes, reads)| {
            on_virtual_clock(|form| {
                let writes = writes.clone();
                async move {
                    let (near, far) = io::duplex(room);
                    let sent: Vec<u8> =
                        (0..writes.iter().sum()).map(|byte: usize| byte as u8).collect();
                    let mut rest = sent.clone();
                    form.spawn(async move {
                        for count in writes {
                            near.write_all(rest.drain(..count).as_slice()).await.unwrap();
                            time::sleep(3 * US).await;
                        }
                    });
                    let (mut received, mut buf) = (Vec::<u8>::new(), vec![0; reads]);
                    loop {
                        match time::timeout(US, far.read(&mut buf)).await.map(Result::unwrap) {
                            Ok(0) => break,
                            Ok(count) => received.extend(&buf[..count]),
                            Err(_) => {}
                        }
                    }
                    assert_eq!(received, sent);
                }
            });
        },
    );
}

#[test]
fn a_full_direction_holds_its_writer_until_the_reader_is_dropped() {
    on_virtual_clock(|form| async move {
        let (near, far) = io::duplex(4);
        let writer = form.spawn(async move {
            let mut written = 0;
            let error = near.write_all_tracked(b"too long", &mut written).await.unwrap_err();
            assert_eq!((error.kind(), written), (ErrorKind::BrokenPipe, 4));
        });
        settle().await;
        assert!(!writer.is_finished());
        drop(far);
        join(writer).await;
    });
}

#[test]
fn a_shutdown_ends_one_direction_and_wakes_every_reader() {
    on_virtual_clock(|form| async move {
        let (near, far) = leak(io::duplex(4));
        let readers = [(); 3]
            .map(|()| form.spawn(async { assert_eq!(far.read(&mut [0]).await.unwrap(), 0) }));
        settle().await;
        near.shutdown();
        join_all(readers).await;
        assert_eq!(near.write(b"x").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
        assert_eq!(near.read(&mut []).await.unwrap(), 0);
        assert_eq!(zip(near.read(&mut [0; 4]), far.write(b"ok")).await.0.unwrap(), 2);
    });
}

#[test]
fn a_fiber_talks_to_a_thread_that_has_no_runtime() {
    let (near, far) = io::duplex(3);
    let echo = std::thread::spawn(move || {
        block_on(futures_lite::io::copy(&far, &far)).unwrap();
    });
    in_fiber(move || {
        let (mut io, mut answer) = (fiber::Io::new(&near), String::new());
        io.write_all(b"hello").unwrap();
        near.shutdown();
        io.read_to_string(&mut answer).unwrap();
        assert_eq!(answer, "hello");
    });
    echo.join().unwrap();
    assert_mentions(panic_message(|| io::duplex(0)), "at least one byte");
}
