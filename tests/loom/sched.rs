//! The remote wake, going to sleep, the command queue and its shutdown.
#![allow(unsafe_code)]

#[path = "../../src/sched/priority.rs"]
mod priority;
#[path = "../../src/sched/task/raw/remote_wakes.rs"]
mod remote_wakes;

use std::pin::pin;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};

use loom::future::block_on;
use loom::thread;
pub(crate) use priority::Priority;
use remote_wakes::{Linked, RemoteWakeQueue};

use crate::util::sync::{AtomicBool, AtomicPtr, AtomicUsize};
use crate::util::{MpmcChannel, QueueError};
use crate::{Unparker, check};

struct Header {
    queued: AtomicBool,
    next: AtomicPtr<Header>,
    /// What wakers wrote before they woke the task.
    data: AtomicUsize,
}

impl Linked for &'static Header {
    type Target = Header;

    fn link(self) -> (&'static AtomicBool, &'static AtomicPtr<Header>) {
        (&self.queued, &self.next)
    }

    fn into_raw(self) -> NonNull<Header> {
        self.into()
    }

    unsafe fn from_raw(raw: NonNull<Header>) -> Self {
        // SAFETY: it came from a reference to a leaked header.
        unsafe { raw.as_ref() }
    }
}

fn header() -> &'static Header {
    let (queued, data) = Default::default();
    Box::leak(Box::new(Header { queued, next: AtomicPtr::new(ptr::null_mut()), data }))
}

/// A loop that only sleeps and takes remote wakes.
struct Loop {
    wakes: RemoteWakeQueue<&'static Header>,
    unparker: Arc<Unparker>,
}

impl Loop {
    fn new() -> Arc<Self> {
        let (wakes, unparker) = (RemoteWakeQueue::new(), Arc::<Unparker>::default());
        wakes.0.set_unparker(Some(Arc::clone(&unparker).into()));
        Arc::new(Self { wakes, unparker })
    }

    fn turn(&self, poll: impl FnMut(&'static Header)) {
        if self.wakes.0.try_park() {
            self.unparker.park();
        } else {
            thread::yield_now();
        }
        self.wakes.0.end_park();
        self.wakes.drain(poll);
    }
}

#[test]
fn a_sleeping_loop_hears_every_remote_wake() {
    check(3, || {
        let (owner, tasks) = (Loop::new(), [header(), header()]);
        for task in tasks {
            let owner = Arc::clone(&owner);
            thread::spawn(move || owner.wakes.push(task, 0));
        }
        let mut woken = Vec::new();
        while woken.len() < 2 {
            owner.turn(|task| woken.push(task));
        }
        assert!(!ptr::eq(woken[0], woken[1]));
    });
}

#[test]
fn a_task_sees_what_was_written_before_a_wake_that_found_it_queued() {
    check(3, || {
        let (owner, task) = (Loop::new(), header());
        for _ in 0..2 {
            let owner = Arc::clone(&owner);
            thread::spawn(move || {
                task.data.fetch_add(1, Relaxed);
                owner.wakes.push(task, 0);
            });
        }
        let mut seen = 0;
        while seen < 2 {
            owner.turn(|task| seen = task.data.load(Relaxed));
        }
    });
}

#[test]
fn a_wake_can_race_with_the_end_of_its_runtime() {
    check(3, || {
        let (owner, task) = (Loop::new(), header());
        let waker = Arc::clone(&owner);
        let waker = thread::spawn(move || waker.wakes.push(task, 0));
        owner.wakes.0.try_park();
        owner.wakes.0.end_park();
        owner.wakes.0.set_unparker(None);
        waker.join().unwrap();

        // The arena's next owner finds the header, which can then be woken again.
        for _ in 0..2 {
            let mut found = 0;
            owner.wakes.drain(|_| found += 1);
            assert_eq!(found, 1);
            owner.wakes.push(task, 0);
        }
    });
}

fn channel<T>(capacity: usize) -> Arc<MpmcChannel<T>> {
    Arc::new(MpmcChannel::new(capacity).unwrap())
}

#[test]
fn commands_reach_a_loop_that_sleeps_between_them() {
    check(2, || {
        let (owner, signal, queue) = (Loop::new(), header(), channel(2));
        for command in [1, 2] {
            let (owner, queue) = (Arc::clone(&owner), Arc::clone(&queue));
            thread::spawn(move || {
                if queue.push(command).unwrap() {
                    owner.wakes.push(signal, 0);
                }
            });
        }
        let mut sum = 0;
        while sum < 3 {
            match queue.pop() {
                Ok(command) => sum += command,
                Err(_) if queue.queue.subscribe_consumer() => owner.turn(drop),
                Err(_) => thread::yield_now(),
            }
        }
        assert_eq!((sum, queue.pop()), (3, Err(QueueError::WouldBlock)));
    });
}

#[test]
fn a_full_queue_wakes_its_sender_and_keeps_the_order() {
    check(2, || {
        let queue = channel(1);
        let sender = Arc::clone(&queue);
        thread::spawn(move || {
            (0..2).for_each(|message| block_on(sender.send(|| 0, message)).unwrap());
            sender.close();
        });
        assert_eq!([(); 3].map(|()| block_on(queue.recv(|| 0))), [Some(0), Some(1), None]);
    });
}

#[test]
fn a_receiver_that_gives_up_passes_its_wake_on() {
    check(2, || {
        let queue = channel(1);
        let (patient, sender) = (Arc::clone(&queue), Arc::clone(&queue));
        {
            let hasty = pin!(queue.recv(|| 0));
            assert!(hasty.poll(&mut Context::from_waker(Waker::noop())).is_pending());
            thread::spawn(move || assert_eq!(block_on(patient.recv(|| 0)), Some(7)));
            thread::spawn(move || sender.push(7).unwrap());
            thread::yield_now();
        }
    });
}

#[test]
fn a_command_that_races_with_shutdown_is_either_refused_or_drained() {
    check(3, || {
        let queue = channel(1);
        let senders = [1, 2].map(|command| {
            let queue = Arc::clone(&queue);
            thread::spawn(move || block_on(queue.send(|| 0, command)).err().unwrap_or(0))
        });
        let mut drained = 0;
        queue.drain(|command| drained += command);
        let refused: i32 = senders.map(|sender| sender.join().unwrap()).iter().sum();
        assert_eq!(drained + refused, 3);
    });
}
