//! What is particular to pipes and FIFOs. `local_streams` has the rest.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;

use futures_lite::future::zip;
use onbeat::io::pipe::{Reader, Writer, pipe};
use onbeat::task;
use rustix::fs::{OFlags, fcntl_getfl};

use crate::support::*;

fn make_fifo(path: &Path) {
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
fn a_fifo_waits_for_its_first_writer_and_ends_with_its_last() {
    on_real_clock(|_| async {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("fifo");
        make_fifo(&path);
        let (reader, mut got) = (Reader::open(&path).unwrap(), [0; 4]);
        assert_eq!(reader.try_read(&mut got).unwrap_err().kind(), ErrorKind::WouldBlock);
        let write = async {
            task::yield_now().await;
            Writer::open(&path).unwrap().write_all(b"late").await.unwrap();
        };
        zip(reader.read_exact(&mut got), write).await.0.unwrap();
        assert_eq!(&got, b"late");
        assert_eq!(reader.read(&mut got).await.unwrap(), 0);
    });
}

#[test]
fn a_fifo_without_a_reader_says_so() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("lonely");
    make_fifo(&path);
    let error = Writer::open(&path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotConnected);
    assert_mentions(error, "lonely");
}

#[test]
fn other_descriptors_and_wrong_ends_are_refused() {
    let (reader, writer) = std::io::pipe().unwrap();
    for error in [
        Reader::try_from(OwnedFd::from(writer)).unwrap_err(),
        Writer::try_from(OwnedFd::from(reader)).unwrap_err(),
        Reader::open("/dev/null").unwrap_err(),
        Writer::from_fd(File::create("/dev/null").unwrap()).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_mentions(error, "end of a pipe");
    }
}

#[test]
fn ends_convert_to_blocking_ones() {
    let (reader, writer) = pipe().unwrap();
    let (mut reader, mut writer) = (reader.into_std().unwrap(), writer.into_std().unwrap());
    let flags = fcntl_getfl(&reader).unwrap() | fcntl_getfl(&writer).unwrap();
    assert!(!flags.contains(OFlags::NONBLOCK));
    writer.write_all(b"x").unwrap();
    assert_eq!(reader.read(&mut [0; 2]).unwrap(), 1);
}

#[test]
fn closing_a_full_pipe_wakes_its_waiting_writer() {
    on_real_clock(|_| async {
        let (_reader, writer) = pipe().unwrap();
        let close = async {
            task::yield_now().await;
            writer.close().unwrap();
        };
        let (written, ()) = zip(writer.write_all(&vec![0; 1 << 20]), close).await;
        assert_eq!(written.unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn a_write_leaves_the_signal_mask_and_a_pending_sigpipe_alone() {
    /// Whether this thread has `SIGPIPE` blocked, and whether it is pending.
    fn state() -> [bool; 2] {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        ["SigBlk:\t", "SigPnd:\t"].map(|key| {
            let mask = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
            u64::from_str_radix(mask, 16).unwrap() & 1 << (libc::SIGPIPE - 1) != 0
        })
    }
    in_child(|| {
        default_sigpipe();
        let (_, writer) = pipe().unwrap();
        let after_a_write = || {
            assert_eq!(writer.try_write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
            state()
        };
        assert_eq!(after_a_write(), [false, false]);
        // SAFETY: zeroes are an empty set, which is live throughout.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
        }
        assert_eq!(after_a_write(), [true, false]);
        // SAFETY: the signal is blocked.
        unsafe { libc::raise(libc::SIGPIPE) };
        assert_eq!(after_a_write(), [true, true]);
    });
}
