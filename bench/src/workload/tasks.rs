//! The cost of starting, joining and switching tasks.

use std::time::Duration;

use anyhow::Result;

use super::{Workload, nanos_each};
use crate::client;
use crate::subject::{Runtime, TaskClass, Tasks, Tuning};

/// Nanoseconds to spawn an empty task and join it, in batches of the given size.
#[derive(Clone, Copy)]
pub struct SpawnJoin(pub u32);

impl Workload for SpawnJoin {
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64> {
        let Self(batch) = self;
        S::Host::run(Tuning::Throughput, async move || {
            let mut handles = Vec::new();
            nanos_each(window, batch, async || {
                handles.extend((0..batch).map(|_| S::empty()));
                for handle in handles.drain(..) {
                    handle.await;
                }
            })
            .await
        })
    }
}

/// What an urgent task waits for while the others yield. The event never happens, but a runtime
/// that would respond to it promptly has to keep polling for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Blocked {
    Nobody,
    OnTimer,
    OnSocket,
}

/// Nanoseconds for one of 100 tasks to yield to the next.
#[derive(Clone, Copy)]
pub struct Yield(pub Blocked);

impl Yield {
    pub const TASKS: u32 = 100;
    /// How often each task yields. It is enough to hide the cost of spawning the task.
    pub const TURNS: u32 = 1000;
}

impl Workload for Yield {
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64> {
        let Self(blocked) = self;
        let (_silent_clients, mut sockets) = client::connect(1)?;
        let socket = sockets.pop().filter(|_| blocked == Blocked::OnSocket);
        let tuning = match blocked {
            Blocked::OnTimer => Tuning::Timers,
            _ => Tuning::Throughput,
        };
        S::Host::run(tuning, async move || {
            let _reader = socket.map(|socket| S::echo(socket, 1, TaskClass::Urgent));
            let _sleeper = (blocked == Blocked::OnTimer).then(|| {
                S::Host::spawn(TaskClass::Urgent, async || {
                    S::Host::sleep(Duration::from_secs(3600)).await;
                })
            });
            nanos_each(window, Self::TASKS * Self::TURNS, async || {
                let handles: Vec<_> = (0..Self::TASKS).map(|_| S::yielder(Self::TURNS)).collect();
                for handle in handles {
                    handle.await;
                }
            })
            .await
        })
    }
}
