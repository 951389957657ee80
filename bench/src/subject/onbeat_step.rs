//! onbeat's step tasks, started and joined by an async task.

use std::io::ErrorKind;

use onbeat::net::TcpStream;
use onbeat::step::{self, Context, Step};

use super::onbeat_async::OnbeatAsync;
use super::onbeat_async::builder;
use super::runtime::{HOUR, TaskClass};
use super::tasks::Tasks;
use crate::probe::TimerProbe;
use crate::role::Role;

pub struct OnbeatStep;

impl Tasks for OnbeatStep {
    const NAME: &str = "onbeat-step";
    const ROLE: Role = Role::Onbeat;
    type Host = OnbeatAsync;

    fn empty() -> impl Future {
        step::spawn(|_| Ok(Step::Done)).unwrap()
    }

    fn yielder(count: u32) -> impl Future {
        let mut turns = 0..count;
        step::spawn(move |_| Ok(turns.next().map_or(Step::Done, |_| Step::Yield))).unwrap()
    }

    fn sleeper(mut probe: TimerProbe) -> impl Future {
        let step = move |cx: &mut Context<'_>| {
            let Some(due) = probe.advance() else {
                return Ok(Step::Done);
            };
            cx.wait_until(due);
            Ok(Step::Wait)
        };
        builder(TaskClass::Urgent).spawn_step(step).unwrap()
    }

    fn idler(on_start: impl Fn() + Send + 'static) -> impl Future {
        let step = move |cx: &mut Context<'_>| {
            on_start();
            cx.wait_for(HOUR);
            Ok(Step::Wait)
        };
        step::spawn(step).unwrap()
    }

    fn echo(stream: std::net::TcpStream, size: usize, class: TaskClass) -> impl Future {
        let stream = TcpStream::from_std(stream).unwrap();
        let mut buf = vec![0; size];
        let (mut unsent, mut is_drained) = (0..0, false);
        let step = move |cx: &mut Context<'_>| loop {
            let reading = unsent.is_empty();
            // After a short read, as in the floor, there is no need to ask again.
            if reading && std::mem::take(&mut is_drained) {
                return cx.wait_readable(&stream).map(|_| Step::Wait);
            }
            let progress = if reading {
                stream.try_read(&mut buf)
            } else {
                stream.try_write(&buf[unsent.clone()])
            };
            match progress {
                Ok(0) => return Ok(Step::Done),
                Ok(len) if reading => (unsent, is_drained) = (0..len, len < buf.len()),
                Ok(len) => unsent.start += len,
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    panic!("echo failed: {error}")
                }
                Err(_) if reading => return cx.wait_readable(&stream).map(|_| Step::Wait),
                Err(_) => return cx.wait_writable(&stream).map(|_| Step::Wait),
            }
        };
        builder(class).spawn_step(step).unwrap()
    }
}
