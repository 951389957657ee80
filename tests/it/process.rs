//! Living in somebody else's process: signals, children, `fork` and closed standard descriptors.
#![allow(unsafe_code)]

use std::io::{ErrorKind, IoSlice};
use std::net::Shutdown;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use futures_lite::future::zip;
use onbeat::net::TcpStream;
use onbeat::time;

use crate::support::*;

/// Uses a timer and each kind of socket, and returns the sockets.
async fn exercise() -> impl Sized {
    let (listener, addr) = listen();
    let (accepted, client) = zip(listener.accept(), TcpStream::connect(addr)).await;
    let (server, client) = (accepted.unwrap().0, client.unwrap());
    time::sleep(MS).await;
    assert_eq!(zip(read_byte(&server), client.write_all(&[7])).await.0, 7);
    (listener, server, client)
}

fn exercise_each_form() {
    on_real_clock(|_| async { drop(exercise().await) });
}

#[test]
fn writing_to_a_closed_socket_is_an_error_under_the_default_sigpipe() {
    in_child(|| {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        on_real_clock(|_| async {
            let ((abandoned, peer), (shut, _peer)) = (with_std_peer(), with_std_peer());
            drop(peer);
            while abandoned.write(b"x").await.is_ok() {}
            shut.shutdown(Shutdown::Write).unwrap();
            for mut stream in [&abandoned, &shut] {
                let slices = [IoSlice::new(b"x"); 2];
                let results = [
                    stream.write(b"x").await,
                    stream.try_write(b"x"),
                    stream.write_vectored(&slices).await,
                    futures_lite::AsyncWriteExt::write_vectored(&mut stream, &slices).await,
                ];
                assert_eq!(
                    results.map(|result| result.unwrap_err().kind()),
                    [ErrorKind::BrokenPipe; 4]
                );
            }
        });
    });
}

#[test]
fn a_rain_of_signals_shortens_no_sleep_and_fakes_no_readiness() {
    extern "C" fn ignore(_: libc::c_int) {}

    in_child(|| {
        // SAFETY: the handler does nothing.
        let sleeper = unsafe {
            libc::signal(libc::SIGUSR1, ignore as *const () as libc::sighandler_t);
            libc::pthread_self() as usize
        };
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    // SAFETY: the scope keeps that thread alive.
                    unsafe { libc::pthread_kill(sleeper as libc::pthread_t, libc::SIGUSR1) };
                    thread::sleep(200 * US);
                }
            });
            let _stop = on_drop(|| is_over.store(true, Relaxed));
            on_real_clock(|_| async {
                let ((silent, _peer), start) = (with_std_peer(), Instant::now());
                assert!(time::timeout(20 * MS, silent.readable()).await.is_err());
                assert!(start.elapsed() >= 20 * MS);
            });
            let (runtime, start) = (real_runtime(), Instant::now());
            assert_eq!(runtime.turn(Some(20 * MS)), 0);
            assert!(start.elapsed() >= 20 * MS);
        });
    });
}

#[test]
fn a_child_inherits_no_descriptor_mask_or_ignored_signal() {
    fn inheritance() -> String {
        let script = "ls /dev/fd/; grep -sE 'Sig(Blk|Ign)' /proc/self/status";
        String::from_utf8(Command::new("sh").args(["-c", script]).output().unwrap().stdout).unwrap()
    }
    in_child(|| {
        let before = inheritance();
        assert!(!before.is_empty());
        on_real_clock(|_| {
            let before = before.clone();
            async move {
                let _sockets = exercise().await;
                assert_eq!(inheritance(), before);
            }
        });
    });
}

#[test]
fn after_fork_a_new_runtime_works_in_both_processes() {
    in_child(|| {
        exercise_each_form();
        // SAFETY: the only other threads are asleep, and hold no lock that the child needs.
        let child = unsafe { libc::fork() };
        if child == 0 {
            // SAFETY: neither call touches memory. The alarm stands in for the hang guard.
            unsafe {
                libc::alarm(60);
                libc::_exit(std::panic::catch_unwind(exercise_each_form).is_err().into());
            }
        }
        exercise_each_form();
        let mut status = -1;
        // SAFETY: `status` is valid to write.
        assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
        assert_eq!(status, 0);
    });
}

#[test]
fn a_runtime_works_with_the_standard_descriptors_closed() {
    in_child(|| {
        for descriptor in 0..=2 {
            // SAFETY: `std` takes a closed standard stream for an empty one.
            unsafe { libc::close(descriptor) };
        }
        for form in Form::ALL {
            run_as(form, &real_runtime(), async move {
                // Its report must not land in a descriptor of the runtime's.
                form.spawn(async { panic!("nobody can hear this") });
                onbeat::task::yield_now().await;
                drop(exercise().await);
            });
        }
    });
}
