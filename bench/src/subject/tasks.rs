//! The tasks that all three of onbeat's forms can express.
//!
//! A step task is a callback and cannot run an `async` body, so it has its own version of each.
//! Every [`Runtime`] gets the versions in this file.

use std::net::TcpStream;

use super::runtime::{HOUR, Runtime, TaskClass};
use crate::probe::TimerProbe;
use crate::role::Role;

/// Each method starts a task at once and returns its handle.
pub trait Tasks: 'static {
    const NAME: &str;
    const ROLE: Role;
    /// Runs the main task and the background load.
    type Host: Runtime;

    /// A task that ends at once.
    fn empty() -> impl Future;

    /// A task that yields `count` times.
    fn yielder(count: u32) -> impl Future;

    /// An urgent task that sleeps until each time that `probe` names.
    fn sleeper(probe: TimerProbe) -> impl Future;

    /// A task that calls `on_start`, and sleeps for an hour.
    fn idler(on_start: impl Fn() + Send + 'static) -> impl Future;

    /// A task that echoes `stream` through a buffer of `size` bytes until it closes.
    fn echo(stream: TcpStream, size: usize, class: TaskClass) -> impl Future;
}

impl<R: Runtime> Tasks for R {
    const NAME: &str = R::NAME;
    const ROLE: Role = R::ROLE;
    type Host = R;

    fn empty() -> impl Future {
        R::spawn(TaskClass::Normal, async || {})
    }

    fn yielder(count: u32) -> impl Future {
        R::spawn(TaskClass::Normal, async move || {
            for _ in 0..count {
                R::yield_now().await;
            }
        })
    }

    fn sleeper(mut probe: TimerProbe) -> impl Future {
        R::spawn(TaskClass::Urgent, async move || {
            while let Some(due) = probe.advance() {
                R::sleep_until(due).await;
            }
        })
    }

    fn idler(on_start: impl Fn() + Send + 'static) -> impl Future {
        R::spawn(TaskClass::Normal, async move || {
            on_start();
            R::sleep(HOUR).await;
        })
    }

    fn echo(stream: TcpStream, size: usize, class: TaskClass) -> impl Future {
        R::spawn(class, async move || {
            let mut stream = R::adopt(stream).expect("cannot adopt a socket");
            let mut buf = vec![0; size];
            while R::echo_once(&mut stream, &mut buf).await.expect("echo failed") > 0 {}
        })
    }
}
