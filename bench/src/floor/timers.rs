//! Timers with no runtime.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use crate::probe::TimerProbe;
use crate::workload::load::Load;

/// Reads the clock after each piece of the load.
pub fn lateness_under(load: Load, window: Duration) -> Result<f64> {
    TimerProbe::measure(window, |mut probe| {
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
    TimerProbe::measure(window, |mut probe| {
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
