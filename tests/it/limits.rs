//! Running out of descriptors and of memory, and leaking neither.

use std::fs::File;
use std::io::{Read, Write};
use std::{iter, net, thread};

use onbeat::{Runtime, time};

use crate::support::*;

/// Opens descriptors until the process may have no more.
fn hoard() -> Vec<File> {
    limit_descriptors(256);
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

fn free_descriptors() -> usize {
    hoard().len()
}

#[test]
fn accepts_that_race_tiny_timeouts_serve_every_client_and_leak_nothing() {
    const CLIENTS: u8 = 50;
    in_child(|| {
        let free = free_descriptors();
        on_real_clock(|_| async {
            let (listener, addr) = listen();
            let clients = thread::spawn(move || {
                let visit = |_| {
                    let mut number = [0];
                    net::TcpStream::connect(addr).unwrap().read_exact(&mut number).unwrap();
                    number[0]
                };
                (0..CLIENTS).map(visit).eq(0..CLIENTS)
            });
            let mut patience = (0..20).cycle().map(|us| us * US);
            for number in 0..CLIENTS {
                let (stream, _) = loop {
                    if let Ok(accepted) =
                        time::timeout(patience.next().unwrap(), listener.accept()).await
                    {
                        break accepted.unwrap();
                    }
                };
                stream.write_all(&[number]).await.unwrap();
            }
            assert!(clients.join().unwrap());
        });
        assert_eq!(free_descriptors(), free);
    });
}

#[test]
fn cancelled_connects_leak_no_descriptor() {
    in_child(|| {
        on_real_clock(|_| async {
            let ((_listener, addr), free) = (listen(), free_descriptors());
            for _ in 0..100 {
                futures_lite::future::poll_once(onbeat::net::TcpStream::connect(addr)).await;
            }
            assert_eq!(free_descriptors(), free);
        });
    });
}

#[test]
fn a_runtime_that_cannot_get_its_descriptors_fails_and_releases_those_it_got() {
    in_child(|| {
        let (mut hoard, mut freed) = (hoard(), 0);
        while let Err(error) = Runtime::new() {
            assert_eq!((error.raw_os_error(), free_descriptors()), (Some(libc::EMFILE), freed));
            hoard.pop();
            freed += 1;
        }
        assert!((1..=8).contains(&freed));
    });
}

/// `serve` accepts until it succeeds, and counts its failures.
async fn assert_outlasts_exhaustion(
    serve: impl FnOnce(onbeat::net::TcpListener, &'static std::cell::Cell<u32>) -> Handle,
) {
    let ((listener, addr), (open, mut peer), failures) = (listen(), with_std_peer(), shared(0));
    // Some systems drop a client that they could not hand over, so there are plenty.
    let _clients: Vec<_> = (0..50).map(|_| net::TcpStream::connect(addr).unwrap()).collect();
    listener.readable().await.unwrap();
    let hoard = hoard();
    let server = serve(listener, failures);
    time::sleep(100 * MS).await;
    assert!((1..30).contains(&failures.get()), "{} failures", failures.get());
    peer.write_all(&[7]).unwrap();
    assert_eq!(read_byte(&open).await, 7);
    drop(hoard);
    join(server).await;
}

/// Counts a failure. A loop that spins would keep a virtual clock from ever moving.
fn count(failures: &std::cell::Cell<u32>) {
    assert!(failures.replace(failures.get() + 1) < 1000, "the loop spins");
}

#[test]
fn an_accept_loop_that_is_out_of_descriptors_rests_and_recovers() {
    in_child(|| {
        on_virtual_clock(|form| {
            assert_outlasts_exhaustion(move |listener, failures| {
                form.spawn(async move {
                    while listener.accept().await.is_err() {
                        count(failures);
                    }
                })
            })
        });
    });
}

#[test]
fn a_step_that_accepts_when_out_of_descriptors_rests_and_recovers() {
    use onbeat::step::{self, Step};

    in_child(|| {
        virtual_runtime().block_on(assert_outlasts_exhaustion(|listener, failures| {
            let accept = step::spawn(move |cx| {
                if listener.try_accept().is_ok() {
                    return Ok(Step::Done);
                }
                count(failures);
                cx.wait_readable(&listener).map(|()| Step::Wait)
            });
            accept.unwrap()
        }));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn fibers_are_made_until_the_system_refuses_and_the_last_still_has_its_guard() {
    skip_under!(Sanitizer, "takes terabytes of address space, which leaves none under the limit");
    use onbeat::{fiber, task};

    fn recurse() -> usize {
        std::hint::black_box(recurse as fn() -> usize)() + 1
    }
    let ending = child_ending(|| {
        let runtime = settings().stack_size(8 << 20).build().unwrap();
        let last = shared(None);
        let overflow_if_last = move || (task::current() == last.get()).then(recurse);
        set_limit(libc::RLIMIT_AS as _, 2 << 30);
        let refusal = loop {
            match runtime.enter(|| fiber::spawn(overflow_if_last)) {
                Ok(handle) => last.set(Some(handle.task())),
                Err(error) => break error,
            }
        };
        set_limit(libc::RLIMIT_AS as _, libc::RLIM_INFINITY);
        eprintln!("{refusal}");
        runtime.run();
    });
    assert_mentions(&ending.stderr, "limit of memory, address space or memory mappings");
    assert_mentions(&ending.stderr, "an unnamed fiber overflowed its stack of 8388608 bytes");
}
