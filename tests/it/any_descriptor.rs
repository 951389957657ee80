//! `io::Async`, and waits on descriptors that are only borrowed.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::os::unix::net::UnixStream;
use std::pin::pin;

use futures_lite::AsyncReadExt;
use futures_lite::future::{poll_once, zip};
use onbeat::io::{self, Async, Interest};
use onbeat::{task, time};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::pty::{grantpt, ptsname, unlockpt};

use crate::support::*;

fn open(path: &str) -> Async<File> {
    let device = io::open_nonblocking(path, File::options().read(true).write(true));
    Async::from_nonblocking(device.unwrap()).unwrap()
}

/// A pseudo-terminal's controlling side, and the terminal.
fn terminal() -> (Async<File>, Async<File>) {
    let controller = open("/dev/ptmx");
    grantpt(&controller).unwrap();
    unlockpt(&controller).unwrap();
    let terminal = open(ptsname(&controller, []).unwrap().to_str().unwrap());
    (controller, terminal)
}

async fn stays_pending(wait: impl Future) -> bool {
    time::timeout(2 * MS, wait).await.is_err()
}

#[test]
fn a_terminal_is_read_line_by_line_to_its_end() {
    on_real_clock(|_| async {
        let (controller, terminal) = terminal();
        let mut line = [0; 64];
        controller.write_all(b"on").await.unwrap();
        assert!(stays_pending(terminal.readable()).await);
        controller.write_all(b"e\ntwo\n\x04").await.unwrap();
        for expected in ["one\n", "two\n", ""] {
            let len = Async::read(&terminal, &mut line).await.unwrap();
            assert_eq!(&line[..len], expected.as_bytes());
        }
    });
}

#[test]
fn a_terminals_writer_waits_for_room() {
    on_real_clock(|_| async {
        let (controller, terminal) = terminal();
        let (sent, mut got) = (b"0123456789".repeat(20_000), vec![0; 200_000]);
        let both = zip(terminal.write_all(&sent), Async::read_exact(&controller, &mut got)).await;
        both.0.and(both.1).unwrap();
        assert!(got == sent);
    });
}

#[test]
fn a_hang_up_wakes_a_terminals_reader() {
    on_real_clock(|_| async {
        let (controller, terminal) = terminal();
        let (read, ()) = zip(Async::read(&terminal, &mut [0]), async { drop(controller) }).await;
        // Which of the two it is depends on how far the hang-up has come.
        assert!(matches!(read.map_err(|error| error.raw_os_error()), Ok(0) | Err(Some(libc::EIO))));
    });
}

#[test]
fn a_regular_file_and_dev_null_are_always_ready_and_read_to_the_end() {
    on_real_clock(|_| async {
        let sent = pattern(100_000);
        for (file, expected) in [
            (Async::new(tempfile::tempfile().unwrap()).unwrap(), &sent[..]),
            (open("/dev/null"), &[]),
        ] {
            file.writable().await.unwrap();
            file.write_all(&sent).await.unwrap();
            file.get_ref().rewind().unwrap();
            file.readable().await.unwrap();
            let mut got = Vec::new();
            (&file).read_to_end(&mut got).await.unwrap();
            assert!(got == expected);
            io::readable(&file.into_inner()).await.unwrap();
        }
    });
}

#[test]
fn a_call_that_blocks_on_an_always_ready_descriptor_does_not_hold_the_thread() {
    on_real_clock(|_| async {
        let null = open("/dev/null");
        let never = null.io(Interest::Read, |_| Err::<(), _>(ErrorKind::WouldBlock.into()));
        assert!(stays_pending(never).await);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn priority_interest_hears_urgent_data_but_not_ordinary_data() {
    on_real_clock(|_| async {
        let (ours, mut peer) = std_pair();
        let ours = Async::new(ours).unwrap();
        peer.write_all(b"plain").unwrap();
        ours.readable().await.unwrap();
        assert!(stays_pending(ours.ready(Interest::Priority)).await);
        let send = async { socket2::SockRef::from(&peer).send_out_of_band(b"!").unwrap() };
        zip(ours.ready(Interest::Priority), send).await.0.unwrap();
        // It is a level, so it is still there.
        io::ready(&ours, Interest::Priority).await.unwrap();
    });
}

#[test]
#[cfg(target_os = "linux")]
fn priority_interest_hears_an_error() {
    on_real_clock(|_| async {
        let (reader, writer) = std::io::pipe().unwrap();
        assert!(stays_pending(io::ready(&writer, Interest::Priority)).await);
        zip(io::ready(&writer, Interest::Priority), async { drop(reader) }).await.0.unwrap();
    });
}

#[test]
fn a_borrowed_wait_is_level_triggered_and_leaves_the_mode_alone() {
    on_real_clock(|_| async {
        let (ours, mut peer) = UnixStream::pair().unwrap();
        peer.write_all(b"ab").unwrap();
        for _ in 0..2 {
            io::readable(&ours).await.unwrap();
            assert_eq!((&ours).read(&mut [0]).unwrap(), 1);
        }
        assert!(stays_pending(io::readable(&ours)).await);
        assert!(!fcntl_getfl(&ours).unwrap().contains(OFlags::NONBLOCK));
    });
}

#[test]
fn borrowers_and_the_owner_wait_on_one_descriptor_together() {
    on_real_clock(|_| async {
        let (ours, peer) = onbeat::net::UnixStream::pair().unwrap();
        let send = async {
            io::writable(&ours).await.unwrap();
            assert!(stays_pending(io::readable(&ours)).await);
            peer.write_all(b"x").await.unwrap();
        };
        let (borrowed, (owned, ())) = zip(io::readable(&ours), zip(ours.readable(), send)).await;
        borrowed.and(owned).unwrap();
    });
}

#[test]
fn a_forgotten_wait_does_not_hide_the_next_descriptor_of_that_number() {
    on_real_clock(|_| async {
        let (old, _old_peer) = UnixStream::pair().unwrap();
        let mut wait = Box::pin(io::readable(&old));
        task::yield_now().await;
        assert!(poll_once(&mut wait).await.is_none());
        std::mem::forget(wait);
        let ((new, mut peer), mut number) = (UnixStream::pair().unwrap(), old.into());
        rustix::io::dup2(&new, &mut number).unwrap();
        assert!(stays_pending(io::readable(&number)).await);
        peer.write_all(b"x").unwrap();
        io::readable(&number).await.unwrap();
    });
}

#[test]
fn a_borrowed_wait_outlives_its_runtime() {
    let (ours, mut peer) = UnixStream::pair().unwrap();
    let mut wait = pin!(io::readable(&ours));
    assert!(real_runtime().block_on(poll_once(&mut wait)).is_none());
    let runtime = real_runtime();
    assert!(runtime.block_on(stays_pending(&mut wait)));
    peer.write_all(b"x").unwrap();
    runtime.block_on(wait).unwrap();
}
