//! The standard streams. Each test redirects those of a child process of its own.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::{env, process, ptr, thread};

use futures_lite::{AsyncBufReadExt, AsyncReadExt, StreamExt};
use onbeat::{Runtime, fiber, stdio, time};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::support::unix::*;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Pipe,
    Fifo,
    Socket,
    Terminal,
    /// The far side of a terminal, which cannot be opened again, and so is relayed.
    Master,
    /// The same, after another process has made it non-blocking.
    NonBlockingMaster,
}

impl Kind {
    /// A descriptor to read, and one that writes to it.
    fn connect(self) -> (File, File) {
        let ends: (OwnedFd, OwnedFd) = match self {
            Self::Pipe => io::pipe().map(|(r, w)| (r.into(), w.into())).unwrap(),
            Self::Socket => UnixStream::pair().map(|(r, w)| (r.into(), w.into())).unwrap(),
            Self::Fifo => fifo(),
            Self::Terminal | Self::Master | Self::NonBlockingMaster => terminal(true),
        };
        (ends.0.into(), ends.1.into())
    }

    /// Puts one end in place with `redirect`, and gives the other.
    fn install(self, redirect: fn(File) -> rustix::io::Result<()>, is_input: bool) -> File {
        let (mut ours, mut peer) = self.connect();
        match self {
            Self::Pipe | Self::Fifo if is_input => {}
            Self::Terminal | Self::Socket => {}
            _ => (ours, peer) = (peer, ours),
        }
        if self == Self::NonBlockingMaster {
            fcntl_setfl(&ours, OFlags::NONBLOCK).unwrap();
        }
        redirect(ours).unwrap();
        peer
    }

    fn is_relayed(self) -> bool {
        !cfg!(target_os = "linux") || matches!(self, Self::Master | Self::NonBlockingMaster)
    }
}

/// Runs `test` for each kind, in a process of its own.
fn each_kind(test: impl Fn(Kind)) {
    use Kind::*;
    each_in_child(&[Pipe, Fifo, Socket, Terminal, Master, NonBlockingMaster], test);
}

fn scratch_path() -> PathBuf {
    env::temp_dir().join(format!("onbeat-stdio-{}", process::id()))
}

fn fifo() -> (OwnedFd, OwnedFd) {
    let path = scratch_path();
    assert!(process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let ends = thread::scope(|scope| {
        let writer = scope.spawn(|| File::create(&path).unwrap());
        (File::open(&path).unwrap().into(), writer.join().unwrap().into())
    });
    fs::remove_file(path).unwrap();
    ends
}

/// A terminal, and its master.
fn terminal(is_raw: bool) -> (OwnedFd, OwnedFd) {
    let (mut master, mut slave) = (0, 0);
    // SAFETY: the pointers are valid or null, and the new descriptors are nobody else's.
    unsafe {
        let (name, mode, size) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        assert_eq!(libc::openpty(&mut master, &mut slave, name, mode, size), 0);
        if is_raw {
            let mut mode = std::mem::zeroed();
            libc::tcgetattr(slave, &mut mode);
            libc::cfmakeraw(&mut mode);
            libc::tcsetattr(slave, libc::TCSANOW, &mode);
        }
        (OwnedFd::from_raw_fd(slave), OwnedFd::from_raw_fd(master))
    }
}

fn nameless_file(contents: &[u8]) -> File {
    let path = scratch_path();
    fs::write(&path, contents).unwrap();
    let file = File::options().read(true).write(true).open(&path).unwrap();
    fs::remove_file(path).unwrap();
    file
}

fn contents(mut file: &File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    bytes
}

fn flags(fd: impl AsFd) -> OFlags {
    fcntl_getfl(fd).unwrap()
}

async fn all_of_stdin() -> Vec<u8> {
    let mut bytes = Vec::new();
    stdio::stdin().read_to_end(&mut bytes).await.unwrap();
    bytes
}

#[test]
fn stdin_is_read_to_its_end_whatever_it_is() {
    in_child(|| {
        on_real_clock(|_| async {
            let sent = pattern(300_000);
            for kind in [Kind::Pipe, Kind::Fifo, Kind::Socket] {
                let (mut peer, bytes) = (kind.install(dup2_stdin, true), sent.clone());
                thread::spawn(move || peer.write_all(&bytes).unwrap());
                assert!(all_of_stdin().await == sent, "{kind:?}");

                kind.install(dup2_stdin, true).write_all(b"gone already").unwrap();
                assert_eq!(all_of_stdin().await, b"gone already");
            }
            let mut file = nameless_file(&sent);
            file.read_exact(&mut [0; 10]).unwrap();
            dup2_stdin(file).unwrap();
            assert!(all_of_stdin().await == sent[10..]);

            dup2_stdin(File::open("/dev/null").unwrap()).unwrap();
            assert_eq!(all_of_stdin().await, b"");

            let (terminal, master) = terminal(false);
            dup2_stdin(terminal).unwrap();
            rustix::io::write(&master, b"typed\n\x04more\n\x04").unwrap();
            assert_eq!(all_of_stdin().await, b"typed\n");
            assert_eq!(all_of_stdin().await, b"more\n");

            dup2_stdin(File::open("/").unwrap()).unwrap();
            let error = stdio::stdin().read(&mut [0]).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::IsADirectory);
        })
    });
}

#[test]
fn a_read_of_a_silent_stdin_times_out_and_the_program_exits() {
    each_kind(|kind| {
        std::mem::forget(kind.install(dup2_stdin, true));
        let before = flags(io::stdin());
        on_real_clock(|_| async move {
            let stdin = stdio::stdin();
            assert_eq!(stdin.is_relayed(), kind.is_relayed());
            assert!(time::timeout(2 * MS, stdin.read(&mut [0])).await.is_err());
            assert_eq!(stdin.read(&mut []).await.unwrap(), 0);
            assert_eq!(flags(io::stdin()), before);
        });
    });
}

#[test]
fn reads_that_race_timeouts_lose_nothing() {
    each_kind(|kind| {
        let peer = &*Box::leak(Box::new(kind.install(dup2_stdin, true)));
        on_real_clock(|_| async move {
            let (sent, mut got, mut peer) = (pattern(3000), Vec::<u8>::new(), peer);
            for (round, chunk) in sent.chunks(100).enumerate() {
                // This read is given up, and its handle and its buffer go with it.
                let silent = time::timeout(20 * US, stdio::stdin().read(&mut [0; 64])).await;
                assert!(silent.is_err());
                peer.write_all(chunk).unwrap();
                while got.len() < (round + 1) * 100 {
                    let (stdin, buf) = (stdio::stdin(), &mut [0; 32][..=round]);
                    if let Ok(count) = time::timeout(10 * US, stdin.read(buf)).await {
                        got.extend(&buf[..count.unwrap()]);
                    }
                }
            }
            assert_eq!(got, sent);
        });
    });
}

#[test]
fn a_full_stdout_holds_up_only_its_writer_and_loses_nothing() {
    each_kind(|kind| {
        let peer = &*Box::leak(Box::new(kind.install(dup2_stdout, false)));
        let before = flags(io::stdout());
        for form in Form::ALL {
            run_as(form, &real_runtime(), async move {
                let (stdout, sent, mut written) = (stdio::stdout(), pattern(1 << 20), 0);
                assert_eq!(stdout.is_relayed(), kind.is_relayed());
                let unread = time::timeout(2 * MS, stdout.write_all_tracked(&sent, &mut written));
                assert!(unread.await.is_err());
                assert_eq!(flags(io::stdout()), before);

                let reader = thread::spawn(move || {
                    let mut got = Vec::new();
                    peer.take(1 << 20).read_to_end(&mut got).map(|_| got)
                });
                while time::timeout(50 * US, stdout.write_all_tracked(&sent, &mut written))
                    .await
                    .is_err()
                {}
                assert!(reader.join().unwrap().unwrap() == sent);
            });
        }
    });
}

#[test]
fn both_outputs_keep_their_order_in_one_file_and_are_written_at_exit() {
    skip_under!(Qemu, "crashes when the child of a fork starts a thread");
    in_child(|| {
        for_all(8, proptest::collection::vec((0..3, 0..70_000_usize), 1..30), |writes| {
            let file = nameless_file(b"");
            let piece = |index: usize| vec![index as u8; writes[index].1];
            let writer = fork(|| {
                dup2_stdout(&file).and_then(|()| dup2_stderr(&file)).unwrap();
                Runtime::new().unwrap().block_on(async {
                    for (index, &(way, _)) in writes.iter().enumerate() {
                        let mut out = if way == 0 { stdio::stdout() } else { stdio::stderr() };
                        if way == 2 {
                            out.flush().await.unwrap();
                            io::stderr().write_all(&piece(index)).unwrap();
                        } else {
                            // This one does not flush.
                            let piece = piece(index);
                            futures_lite::AsyncWriteExt::write_all(&mut out, &piece).await.unwrap();
                        }
                    }
                });
            });
            assert!(reap(writer).success());
            assert!(contents(&file) == Vec::from_iter((0..writes.len()).flat_map(piece)));
        });
    });
}

#[test]
fn writing_to_a_reader_that_has_gone_is_an_error_and_not_a_death() {
    in_child(|| {
        // SAFETY: this installs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        // A FIFO with no reader cannot be opened again, so that one is relayed.
        for kind in [Kind::Pipe, Kind::Fifo, Kind::Socket] {
            drop(kind.install(dup2_stdout, false));
            for form in Form::ALL {
                run_as(form, &real_runtime(), async {
                    let error = stdio::stdout().write_all(b"anyone?").await.unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::BrokenPipe);
                });
            }
        }
    });
}

#[test]
fn every_handle_that_lost_output_to_a_full_disk_hears_of_it() {
    in_child(|| {
        let file = nameless_file(b"");
        dup2_stdout(&file).unwrap();
        set_limit(libc::RLIMIT_FSIZE as _, 4);
        real_runtime().block_on(async {
            let (first, second) = (stdio::stdout(), stdio::stdout());
            first.write_all(b"fits").await.unwrap();
            second.flush().await.unwrap();
            assert_eq!(first.write(b"lost").await.unwrap(), 4);
            assert_eq!(second.flush().await.unwrap_err().kind(), ErrorKind::FileTooLarge);
            assert_eq!(first.flush().await.unwrap_err().kind(), ErrorKind::FileTooLarge);

            stdio::stdout().write(b"lost").await.unwrap();
            assert_eq!(stdio::stdout().flush().await.unwrap_err().kind(), ErrorKind::FileTooLarge);

            set_limit(libc::RLIMIT_FSIZE as _, libc::RLIM_INFINITY);
            stdio::stdout().write_all(b" again").await.unwrap();
        });
        assert_eq!(contents(&file), b"fits again");
    });
}

#[test]
fn closed_streams_are_empty_and_no_descriptor_takes_their_place() {
    in_child(|| {
        for fd in 0..=2 {
            // SAFETY: nothing in this process owns it.
            unsafe { libc::close(fd) };
        }
        real_runtime().block_on(async {
            let (ours, peer) = pair();
            assert_eq!(all_of_stdin().await, b"");
            stdio::stdout().write_all(b"out").await.unwrap();
            stdio::stderr().write_all(b"err").await.unwrap();
            let echo = onbeat::process::Command::new("echo").arg("hi").output().await.unwrap();
            ours.write_all(&echo.stdout).await.unwrap();
            drop(ours);
            assert_eq!(read_to_end(&peer).await, b"hi\n");
        });
    });
}

#[test]
fn nothing_overtakes_a_handle_that_was_made_while_descriptors_ran_short() {
    in_child(|| {
        let mut typist = Kind::Pipe.install(dup2_stdin, true);
        let screen = Kind::Pipe.install(dup2_stdout, false);
        real_runtime().block_on(async {
            limit_descriptors(3);
            let (stdin, stdout) = (stdio::stdin(), stdio::stdout());
            limit_descriptors(256);
            assert!(stdin.is_relayed() && stdout.is_relayed());

            assert!(time::timeout(MS, stdin.read(&mut [0; 2])).await.is_err());
            typist.write_all(b"typed").unwrap();
            drop(typist);
            assert_eq!(all_of_stdin().await, b"typed");

            let (sent, mut written) = (pattern(1 << 20), 0);
            let unread = time::timeout(5 * MS, stdout.write_all_tracked(&sent, &mut written));
            assert!(unread.await.is_err());
            let later = stdio::stdout();
            let reader = thread::spawn(|| {
                let mut got = Vec::new();
                screen.take(1 << 20).read_to_end(&mut got).map(|_| got)
            });
            later.write_all(&sent[written..]).await.unwrap();
            assert!(reader.join().unwrap().unwrap() == sent);
        });
    });
}

#[test]
fn lines_come_through_buffered_readers() {
    in_child(|| {
        let (runtime, output) = (real_runtime(), nameless_file(b""));
        dup2_stdout(&output).unwrap();
        Kind::Pipe.install(dup2_stdin, true).write_all(b"one\ntwo").unwrap();
        let shout = runtime.spawn_fiber(|| {
            let mut out = fiber::Io::new(stdio::stdout());
            for line in BufReader::new(fiber::Io::new(stdio::stdin())).lines() {
                writeln!(out, "{}", line?.to_uppercase())?;
            }
            out.flush()
        });
        runtime.block_on(join(shout.unwrap()));

        dup2_stdin(nameless_file(&contents(&output))).unwrap();
        let lines = futures_lite::io::BufReader::new(stdio::stdin()).lines();
        assert_eq!(runtime.block_on(lines.try_collect::<_, _, Vec<_>>()).unwrap(), ["ONE", "TWO"]);
    });
}

#[test]
fn after_fork_both_processes_write_and_nothing_is_written_twice() {
    skip_under!(Qemu, "crashes when the child of a fork starts a thread");
    in_child(|| {
        let file = nameless_file(b"");
        dup2_stdout(&file).unwrap();
        let stdout = stdio::stdout();
        let say = |word| Runtime::new().unwrap().block_on(stdout.write_all(word)).unwrap();
        say(b"before ");
        assert!(reap(fork(|| say(b"child "))).success());
        say(b"after");
        assert_eq!(contents(&file), b"before child after");
    });
}

const _: fn(&stdio::Reader, &stdio::Writer) = |reader, writer| {
    fn crosses_threads(_: impl Send + Sync) {}
    crosses_threads((reader.read_exact(&mut []), writer.write_all(&[])));
};
