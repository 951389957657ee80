//! Step tasks that wait for descriptors.

use std::io::{Read, Write};
use std::net::Shutdown;
#[cfg(unix)]
use std::os::fd::AsRawFd;
use std::rc::Rc;

use onbeat::io::{AsDescriptor, Interest};
use onbeat::step::{self, Step};
use onbeat::time;

use crate::support::*;

/// Spawns a step that waits once to read `io`, for at most an hour, and logs whether it could.
fn watch(io: Rc<impl AsDescriptor + 'static>, log: Log<bool>) -> Handle {
    let watcher = step::spawn(move |cx| {
        if cx.resume_point() > 0 {
            log.push(cx.is_readable(&*io));
            return Ok(Step::Done);
        }
        cx.resume_at(1);
        cx.wait_for(HOUR);
        cx.wait_readable(&*io).map(|()| Step::Wait)
    });
    watcher.unwrap()
}

/// Takes two bytes a call from `io`, to the end of the stream. `peer` closes only at "f".
fn nibble<T: AsDescriptor + 'static>(
    io: T,
    mut peer: std::net::TcpStream,
    read: fn(&T, &mut [u8]) -> std::io::Result<usize>,
) {
    let (runtime, bytes) = (real_runtime(), Log::new());
    peer.write_all(b"abcdef").unwrap();
    let reader = runtime.spawn_step(move |cx| {
        if cx.is_readable(&io) {
            let mut buf = [0; 2];
            match read(&io, &mut buf)? {
                0 => return Ok(Step::Done),
                count => buf[..count].iter().for_each(|&byte| bytes.push(byte)),
            }
            if buf.contains(&b'f') {
                peer.write_all(b"g").and_then(|()| peer.shutdown(Shutdown::Write))?;
            }
        }
        cx.wait_readable(&io).map(|()| Step::Wait)
    });
    runtime.block_on(join(reader.unwrap()));
    assert_eq!(bytes.take(), b"abcdefg");
}

#[test]
fn a_step_that_leaves_bytes_unread_is_woken_again() {
    let (stream, peer) = with_std_peer();
    nibble(stream, peer, |stream, buf| stream.try_read(buf));

    let (foreign, peer) = std_pair();
    foreign.set_nonblocking(true).unwrap();
    nibble(foreign, peer, |mut stream, buf| stream.read(buf));
}

#[test]
fn a_step_learns_which_of_its_descriptors_is_ready_or_that_time_ran_out() {
    virtual_runtime().block_on(async {
        let (pairs, log) = (Rc::new([(); 3].map(|()| with_std_peer())), Log::new());
        let watched = Rc::clone(&pairs);
        let step = step::spawn(move |cx| {
            let ready = watched.each_ref().map(|(stream, _)| cx.is_readable(stream));
            log.push((ready, cx.ready().count(), cx.timed_out()));
            for (stream, _) in &*watched {
                let _drained = stream.try_read(&mut [0; 8]);
                cx.wait_readable(stream)?;
            }
            cx.wait_for(HOUR);
            Ok(if cx.timed_out() { Step::Done } else { Step::Wait })
        });
        for indices in [&[1][..], &[0, 2]] {
            settle().await;
            indices.iter().for_each(|&index| deliver(&pairs[index].1, &pairs[index].0, b"x"));
        }
        join(step.unwrap()).await;
        let (quiet, one, two) = ([false; 3], [false, true, false], [true, false, true]);
        assert_eq!(
            log.take(),
            [(quiet, 0, false), (one, 1, false), (two, 2, false), (quiet, 0, true)]
        );
    });
}

#[test]
fn a_step_waits_for_room_to_write() {
    real_runtime().block_on(async {
        let ((near, far), data) = (pair(), pattern(1 << 20));
        let (expected, mut written) = (data.clone(), 0);
        let writer = step::spawn(move |cx| {
            if cx.is_writable(&near) {
                assert!(cx.ready().all(|(_, interest)| interest == Interest::Write));
                written += near.try_write(&data[written..])?;
            }
            cx.wait_writable(&near)?;
            Ok(if written < data.len() { Step::Wait } else { Step::Done })
        });
        assert!(read_to_end(&far).await == expected);
        join(writer.unwrap()).await;
    });
}

#[test]
fn steps_and_a_task_share_a_descriptor_and_removing_one_leaves_the_others() {
    on_virtual_clock(|form| async move {
        let ((stream, peer), log) = (with_std_peer(), Log::new());
        let stream = Rc::new(stream);
        let [removed, first, second] = [(); 3].map(|()| watch(Rc::clone(&stream), log));
        let reader = Rc::clone(&stream);
        let task = form.spawn(async move { log.push(reader.readable().await.is_ok()) });
        settle().await;
        removed.cancel();
        join_cancelled(removed).await;
        deliver(&peer, &stream, b"x");
        join_all([first, second, task]).await;
        assert_eq!(log.take(), [true; 3]);
    });
}

#[cfg(unix)]
#[test]
fn a_regular_file_is_always_ready_and_a_pipe_when_its_writer_closes() {
    real_runtime().block_on(async {
        let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
        let ((pipe, writer), log) = (std::io::pipe().unwrap(), Log::new());
        let pipe = watch(Rc::new(pipe), log);
        join(watch(Rc::new(file), log)).await;
        assert_eq!(log.take(), [true]);
        drop(writer);
        join(pipe).await;
        assert_eq!(log.take(), [true]);
    });
}

#[cfg(unix)]
#[test]
fn waiting_for_a_number_that_is_not_open_is_an_error() {
    let runtime = real_runtime();
    for number in [-1, i32::MAX] {
        let wait = move |cx: &mut step::Context<'_>| cx.wait_descriptor(number, Interest::Read);
        let handle = runtime.spawn_step(move |cx| wait(cx).map(|()| Step::Wait));
        let error = runtime.block_on(handle.unwrap()).unwrap().unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EBADF));
    }
}

#[cfg(unix)]
#[test]
fn descriptor_numbers_beyond_the_reach_of_select_work() {
    in_child(|| {
        limit_descriptors(2048);
        let (low, _writer) = std::io::pipe().unwrap();
        let _taken: Vec<_> = (0..1100).map(|_| low.try_clone().unwrap()).collect();
        let (stream, peer) = with_std_peer();
        assert!(stream.as_raw_fd() > 1024);
        nibble(stream, peer, |stream, buf| stream.try_read(buf));
    });
}

/// A copy of `stream` under a `number` that has just been closed.
#[cfg(unix)]
fn copy_with_number(stream: &std::net::TcpStream, number: i32) -> onbeat::net::TcpStream {
    let copies: Vec<_> = (0..8).map(|_| stream.try_clone().unwrap()).collect();
    let copy = copies.into_iter().find(|copy| copy.as_raw_fd() == number).unwrap();
    onbeat::net::TcpStream::from_std(copy).unwrap()
}

#[cfg(unix)]
#[test]
fn an_event_of_a_closed_socket_does_not_reach_the_next_with_its_number() {
    in_child(|| {
        on_virtual_clock(|_| async {
            let ((first, first_peer), (second, second_peer)) = (with_std_peer(), with_std_peer());
            let ((spare, _spare_peer), log) = (std_pair(), Log::new());
            let number = second.as_raw_fd();
            let mut stale = Box::pin(second.readable());
            assert!(futures_lite::future::poll_once(&mut stale).await.is_none());
            deliver(&first_peer, &first, b"x");
            deliver(&second_peer, &second, b"x");
            read_byte(&first).await;
            settle().await;

            drop(stale);
            drop(second);
            let heir = Rc::new(copy_with_number(&spare, number));
            let watcher = watch(Rc::clone(&heir), log);
            assert!(time::timeout(MS, heir.readable()).await.is_err());
            join(watcher).await;
            assert_eq!(log.take(), [false]);
        });
    });
}

#[cfg(unix)]
#[test]
fn a_step_is_not_told_of_an_event_whose_socket_an_earlier_handler_replaced() {
    in_child(|| {
        virtual_runtime().block_on(async {
            let ((first, first_peer), (second, second_peer)) = (with_std_peer(), with_std_peer());
            let ((spare, _spare_peer), number) = (std_pair(), second.as_raw_fd());
            let (slot, log) = (shared(Some(second)), Log::new());
            let second_handler = step::spawn(move |cx| {
                let stream = slot.take().unwrap();
                log.push(cx.is_readable(&stream));
                cx.wait_readable(&stream)?;
                slot.set(Some(stream));
                Ok(Step::Wait)
            });
            settle().await;
            let second = slot.take().unwrap();
            deliver(&first_peer, &first, b"x");
            deliver(&second_peer, &second, b"x");
            slot.set(Some(second));
            Form::Step.spawn_with(at(onbeat::Priority::HIGH), async move {
                first.readable().await.unwrap();
                drop(slot.take());
                slot.set(Some(copy_with_number(&spare, number)));
            });
            settle().await;
            assert!(!second_handler.unwrap().is_finished());
            assert!(!log.take().contains(&true), "the silent socket was reported as readable");
        });
    });
}

#[test]
fn a_step_that_replaces_its_descriptor_waits_for_the_new_one() {
    let (runtime, log) = (real_runtime(), Log::new());
    let mut current = None;
    let step = runtime.spawn_step(move |cx| {
        if let Some((stream, _)) = &current {
            log.push(cx.is_readable(stream));
        }
        // Closed first, so that the next one tends to get the same number.
        current = None;
        let (stream, peer) = current.insert(std_pair());
        peer.write_all(b"x")?;
        cx.wait_readable(stream)?;
        cx.resume_at(cx.resume_point() + 1);
        Ok(if cx.resume_point() <= 20 { Step::Wait } else { Step::Done })
    });
    runtime.block_on(join(step.unwrap()));
    assert_eq!(log.take(), [true; 20]);
}

#[test]
fn a_descriptor_wait_lasts_for_one_call() {
    let (runtime, (stream, peer), calls) = (virtual_runtime(), with_std_peer(), Log::new());
    let start = runtime.enter(time::now);
    deliver(&peer, &stream, b"x");
    let step = runtime.spawn_step(move |cx| {
        calls.push((cx.is_readable(&stream), (cx.now() - start).as_millis()));
        match (cx.is_readable(&stream), cx.timed_out()) {
            (false, false) => cx.wait_readable(&stream)?,
            (true, _) => cx.wait_for(MS),
            (false, true) => return Ok(Step::Done),
        }
        Ok(Step::Wait)
    });
    runtime.block_on(join(step.unwrap()));
    assert_eq!(calls.take(), [(false, 0), (true, 0), (false, 1)]);
}
