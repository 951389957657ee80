//! What every byte stream must do, for pipes, Unix sockets and descriptors in an `Async`.

use std::io::{ErrorKind, IoSlice, IoSliceMut};
use std::os::fd::AsFd;
use std::rc::Rc;

use futures_lite::future::zip;
use onbeat::io::Async;
use onbeat::step::{self, Step};
use onbeat::{task, time};
use proptest::collection::vec;

use crate::support::*;

/// More than any of these streams holds.
const PLENTY: usize = 1 << 20;

async fn all_of(mut reader: impl futures_lite::AsyncRead + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    futures_lite::AsyncReadExt::read_to_end(&mut reader, &mut bytes).await.unwrap();
    bytes
}

/// `$open` gives a reader and its writer.
macro_rules! stream_tests {
    ($name:ident, $open:expr) => {
        mod $name {
            use super::*;

            #[test]
            fn bytes_arrive_whole_however_they_are_cut() {
                for_all(12, (vec(0..90_000_usize, 0..8), 1..70_000_usize), |(cuts, room)| {
                    let (reader, writer) = $open;
                    let sent = pattern(cuts.iter().sum());
                    let write = async {
                        let (writer, mut rest) = (writer, &sent[..]);
                        for &cut in &cuts {
                            writer.write_all(rest.split_off(..cut).unwrap()).await.unwrap();
                        }
                    };
                    let read = async {
                        let (mut buf, mut got) = (vec![0; room], Vec::<u8>::new());
                        loop {
                            let (left, right) = buf.split_at_mut(room / 3);
                            let bufs = &mut [IoSliceMut::new(left), IoSliceMut::new(right)];
                            match reader.read_vectored(bufs).await.unwrap() {
                                0 => break got,
                                count => got.extend(&buf[..count]),
                            }
                        }
                    };
                    assert!(real_runtime().block_on(zip(write, read)).1 == sent);
                });
            }

            #[test]
            fn every_waiting_reader_and_writer_is_woken() {
                on_real_clock(|_| async {
                    let (reader, writer) = $open;
                    let (reader, writer) = (Rc::new(reader), Rc::new(writer));
                    let readers = Form::ALL.map(|form| {
                        let reader = Rc::clone(&reader);
                        form.spawn(
                            async move { reader.read_exact(&mut vec![0; PLENTY]).await.unwrap() },
                        )
                    });
                    let writers = Form::ALL.map(|form| {
                        let writer = Rc::clone(&writer);
                        form.spawn(async move { writer.write_all(&vec![0; PLENTY]).await.unwrap() })
                    });
                    join_all(readers.into_iter().chain(writers)).await;
                    assert_eq!(
                        reader.try_read(&mut [0]).unwrap_err().kind(),
                        ErrorKind::WouldBlock
                    );
                });
            }

            #[test]
            fn reads_that_race_tiny_timeouts_lose_and_repeat_nothing() {
                on_real_clock(|_| async {
                    let (reader, writer) = $open;
                    let sent = pattern(3000);
                    let write = async {
                        for (index, chunk) in (0..).zip(sent.chunks(10)) {
                            time::sleep(index % 7 * 5 * US).await;
                            writer.write_all(chunk).await.unwrap();
                        }
                    };
                    let read = async {
                        let (mut got, mut filled) = (vec![0; sent.len()], 0);
                        while time::timeout(
                            10 * US,
                            reader.read_exact_tracked(&mut got, &mut filled),
                        )
                        .await
                        .is_err()
                        {}
                        got
                    };
                    assert!(zip(write, read).await.1 == sent);
                });
            }

            #[test]
            fn a_step_task_is_woken_for_what_it_left_unread() {
                let (reader, writer) = $open;
                writer.try_write(b"abc").unwrap();
                drop(writer);
                let log = Log::new();
                real_runtime().block_on(async {
                    let step = step::spawn(move |cx| {
                        let mut byte = [0];
                        if cx.is_readable(&reader) {
                            match reader.try_read(&mut byte)? {
                                0 => return Ok(Step::Done),
                                _ => log.push(byte[0]),
                            }
                        }
                        cx.wait_readable(&reader).map(|()| Step::Wait)
                    });
                    join(step.unwrap()).await;
                });
                assert_eq!(log.take(), b"abc");
            }

            #[test]
            fn an_exact_read_that_meets_the_end_says_how_much_it_got() {
                on_real_clock(|_| async {
                    let (reader, writer) = $open;
                    writer.write_all(b"abc").await.unwrap();
                    drop(writer);
                    let mut filled = 0;
                    let error =
                        reader.read_exact_tracked(&mut [0; 8], &mut filled).await.unwrap_err();
                    assert_eq!((error.kind(), filled), (ErrorKind::UnexpectedEof, 3));
                });
            }

            #[test]
            fn losing_the_reader_is_an_error_under_the_default_sigpipe() {
                in_child(|| {
                    default_sigpipe();
                    on_real_clock(|_| async {
                        let (reader, writer) = $open;
                        let mut written = 0;
                        let leave = async {
                            task::yield_now().await;
                            drop(reader);
                        };
                        let data = vec![0; PLENTY];
                        let (midway, ()) =
                            zip(writer.write_all_tracked(&data, &mut written), leave).await;
                        assert!(midway.is_err() && (1..PLENTY).contains(&written));
                        for result in [
                            writer.write(b"x").await,
                            writer.try_write(b"x"),
                            writer.write_vectored(&[IoSlice::new(b"x"); 2]).await,
                        ] {
                            assert_eq!(result.unwrap_err().kind(), ErrorKind::BrokenPipe);
                        }
                    });
                });
            }

            #[test]
            fn thousands_of_slices_become_short_writes() {
                on_real_clock(|_| async {
                    let (reader, writer) = $open;
                    let sent = pattern(2000);
                    let mut slices: Vec<_> = sent.chunks(1).map(IoSlice::new).collect();
                    let first = writer.write_vectored(&slices).await.unwrap();
                    assert!((1..2000).contains(&first));
                    writer.write_all_vectored(&mut &mut slices[first..]).await.unwrap();
                    drop(writer);
                    assert_eq!(all_of(reader).await, sent);
                });
            }

            #[test]
            #[cfg(target_pointer_width = "64")]
            fn more_than_two_gibibytes_become_short_writes() {
                // Never touched, so it takes no memory.
                let huge = vec![0; (2 << 30) + 1];
                let ((_reader, plain), (_other, vectored)) = ($open, $open);
                real_runtime().block_on(async {
                    assert!((1..PLENTY).contains(&plain.write(&huge).await.unwrap()));
                    let count = vectored.write_vectored(&[IoSlice::new(&huge); 3]).await.unwrap();
                    assert!((1..PLENTY).contains(&count));
                });
            }
        }
    };
}

stream_tests!(pipe, onbeat::io::pipe::pipe().unwrap());
stream_tests!(unix_stream, onbeat::net::UnixStream::pair().unwrap());
stream_tests!(async_pipe, wrap(std::io::pipe().unwrap()));
stream_tests!(async_socket, wrap(std::os::unix::net::UnixStream::pair().unwrap()));

fn wrap<R: AsFd, W: AsFd>((reader, writer): (R, W)) -> (Async<R>, Async<W>) {
    (Async::new(reader).unwrap(), Async::new(writer).unwrap())
}

#[test]
fn closing_a_writer_that_lives_on_ends_the_stream() {
    use futures_lite::AsyncWriteExt;

    async fn check(
        reader: impl futures_lite::AsyncRead + Unpin,
        mut writer: impl AsyncWriteExt + Unpin,
    ) {
        writer.write_all(b"bye").await.unwrap();
        writer.close().await.unwrap();
        assert_eq!(all_of(reader).await, b"bye");
        assert_eq!(writer.write(b"x").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
    // Another test's child could hold a closed end for a moment.
    in_child(|| {
        on_real_clock(|_| async {
            let (reader, writer) = onbeat::io::pipe::pipe().unwrap();
            check(reader, writer).await;
            let (reader, writer) = onbeat::net::UnixStream::pair().unwrap();
            check(reader, writer).await;
            let (reader, writer) = wrap(std::os::unix::net::UnixStream::pair().unwrap());
            check(reader, writer).await;
        });
    });
}
