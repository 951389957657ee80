//! A host that waits for nothing but the runtime's wake callback.

use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::thread;
use std::time::Instant;

use onbeat::runtime::HostWait;
use onbeat::{Priority, Runtime, blocking, task, time};

use crate::support::*;

struct Host {
    runtime: Runtime,
    messages: Receiver<()>,
}

impl Host {
    fn new() -> Self {
        let (runtime, (post, messages)) = (real_runtime(), mpsc::channel());
        runtime.set_wake_callback(move || _ = post.send(())).unwrap();
        Self { runtime, messages }
    }

    /// Makes turns until the runtime says to wait.
    fn settle(&self) {
        while self.runtime.prepare_wait() == HostWait::Ready {
            self.runtime.turn_within(MS);
        }
    }

    /// Goes on from a [`settle`](Self::settle), with turns only when it is told to.
    fn finish(&self, task: Handle) {
        while !task.is_finished() {
            self.messages.recv().unwrap();
            self.runtime.turn_within(MS);
            self.settle();
        }
        self.runtime.block_on(join(task));
    }
}

#[test]
fn a_timer_a_socket_and_another_thread_each_bring_a_call() {
    each_form(|form| {
        let (host, (stream, mut peer)) = (Host::new(), with_std_peer());
        let task = form.spawn_on(&host.runtime, async move {
            for round in 0..20 {
                let began = Instant::now();
                time::sleep(MS).await;
                assert!(began.elapsed() >= MS);
                stream.write_all(&[round]).await.unwrap();
                assert_eq!(read_byte(&stream).await, round);
                blocking::spawn(|| thread::sleep(MS)).unwrap().await.unwrap();
            }
        });
        let echo = thread::spawn(move || std::io::copy(&mut peer.try_clone()?, &mut peer));
        host.settle();
        host.finish(task);
        assert_eq!(echo.join().unwrap().unwrap(), 20);
    });
}

#[test]
fn a_spawn_by_the_waiting_host_brings_a_call() {
    each_form(|form| {
        let (host, (stream, _peer)) = (Host::new(), with_std_peer());
        let urgent = async move { _ = read_byte(&stream).await };
        host.runtime.enter(|| form.spawn_with(at(Priority::HIGH), urgent));
        host.runtime.block_on(task::yield_now());
        host.settle();
        host.runtime.enter(|| futures_lite::future::block_on(task::checkpoint()));
        host.finish(form.spawn_on(&host.runtime, async {}));
    });
}

#[test]
fn a_waiting_host_whose_own_code_drives_the_runtime_is_still_called() {
    each_form(|form| {
        let host = Host::new();
        host.settle();
        host.runtime.block_on(task::yield_now());
        let task = form.spawn_on(&host.runtime, async { time::sleep(20 * MS).await });
        host.runtime.run_until_idle();
        host.finish(task);
    });
}

#[test]
fn turns_that_race_the_callback_lose_no_event() {
    each_form(|form| {
        let (host, (stream, mut peer), heard) = (Host::new(), with_std_peer(), shared(0));
        form.spawn_on(&host.runtime, async move {
            loop {
                heard.set(read_byte(&stream).await);
            }
        });
        for round in 1..=200 {
            host.settle();
            peer.write_all(&[round]).unwrap();
            while heard.get() != round {
                host.runtime.turn_within(MS);
            }
        }
    });
}

#[test]
fn an_idle_runtime_makes_no_call_however_often_the_host_turns() {
    let host = Host::new();
    for _ in 0..20 {
        assert_eq!(host.runtime.prepare_wait(), HostWait::Idle { timeout: None });
        assert_eq!(host.messages.recv_timeout(MS), Err(RecvTimeoutError::Timeout));
        // An unpark that a recall has left pending is taken by this turn.
        assert_eq!(host.runtime.turn_within(MS), 0);
    }
}

#[test]
fn a_callback_is_gone_once_it_is_replaced_or_its_runtime_is_dropped() {
    let (host, second) = (Host::new(), Arc::new(()));
    host.settle();
    let held = Arc::clone(&second);
    host.runtime.set_wake_callback(move || _ = Arc::clone(&held)).unwrap();
    assert_eq!(host.messages.try_recv(), Err(TryRecvError::Disconnected));
    host.settle();
    drop(host);
    assert_eq!(Arc::strong_count(&second), 1);
}

#[test]
fn a_callback_that_panics_is_called_again() {
    let (runtime, (post, messages)) = (real_runtime(), mpsc::channel());
    let faulty = move || std::panic::resume_unwind(Box::new(post.send(())));
    runtime.set_wake_callback(faulty).unwrap();
    let host = Host { runtime, messages };
    for form in Form::ALL {
        host.settle();
        host.finish(form.spawn_on(&host.runtime, async {}));
    }
}
