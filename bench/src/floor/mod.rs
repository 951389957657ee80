//! Hand-written loops with no scheduler. They show what the kernel and the machine cost.

mod echo;

use std::collections::VecDeque;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_lite::future::block_on;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use self::echo::Server;
use crate::client::{self, SMALL};
use crate::workload::echo::EchoCpu;
use crate::workload::load::Load;
use crate::workload::nanos_each;
use crate::workload::tasks::Yield;
use crate::workload::timers::Probe;

/// Sleeps in the poller between requests.
pub fn echo_cpu(work: EchoCpu, window: Duration) -> Result<f64> {
    client::drive(
        work.connections,
        move |streams| Server::new(streams, work.size)?.run(None, || {}),
        |clients| client::cpu_per_request(clients, work.size, window),
    )
}

/// Never sleeps.
pub fn ping_pong(window: Duration) -> Result<f64> {
    client::drive(
        1,
        |streams| Server::new(streams, SMALL)?.run(Some(Duration::ZERO), || {}),
        |clients| client::round_trip_rate(clients, window),
    )
}

/// Asks the poller after each piece of the load.
pub fn round_trip(load: Load, window: Duration) -> Result<f64> {
    client::drive(
        1,
        move |streams| Server::new(streams, SMALL)?.run(Some(Duration::ZERO), || load.compute()),
        |clients| client::urgent_p99(clients, window),
    )
}

/// Reads the clock after each piece of the load.
pub fn lateness_under(load: Load, window: Duration) -> Result<f64> {
    Probe::measure(window, |mut probe| {
        while let Some(due) = probe.advance() {
            while Instant::now() < due {
                load.compute();
            }
        }
        Ok(())
    })
}

/// Blocks on a timerfd, which has no slack.
pub fn lateness_when_idle(window: Duration) -> Result<f64> {
    let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
    Probe::measure(window, |mut probe| {
        while let Some(due) = probe.advance() {
            // Zero would disarm the timer.
            let left = (due - Instant::now()).max(Duration::from_nanos(1));
            let once = Itimerspec { it_interval: Timespec::default(), it_value: left.try_into()? };
            time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &once)?;
            rustix::io::read(&timer, &mut [0; 8])?;
        }
        Ok(())
    })
}

/// A queue of callbacks, each of which says whether it wants another turn.
pub fn take_turns(window: Duration) -> Result<f64> {
    let callback = |_| -> Box<dyn FnMut() -> bool> {
        let mut turns = 0..Yield::TURNS;
        black_box(Box::new(move || turns.next().is_some()))
    };
    let batch = async || {
        let mut queue: VecDeque<_> = (0..Yield::TASKS).map(callback).collect();
        while let Some(mut task) = queue.pop_front() {
            if task() {
                queue.push_back(task);
            }
        }
    };
    Ok(block_on(nanos_each(window, Yield::TASKS * Yield::TURNS, batch)))
}
