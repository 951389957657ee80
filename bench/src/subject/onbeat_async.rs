//! onbeat's async tasks.

use std::io;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use anyhow::Result;
use onbeat::net::TcpStream;
use onbeat::{Priority, task, time};

use super::runtime::{Body, Output, POLL, Runtime, TaskClass, Tuning};
use crate::role::Role;

pub struct OnbeatAsync;

/// Runs `main` with default settings, unless `tuning` asks for one of the spinning modes.
pub(super) fn block_on<T>(tuning: Tuning, main: impl Future<Output = Result<T>>) -> Result<T> {
    let builder = onbeat::Runtime::builder();
    let builder = match tuning {
        Tuning::SpinBeforeTimer(micros) => {
            builder.spin_before_timer(Duration::from_micros(micros.into()))
        }
        Tuning::PollBeforeSleep => builder.poll_before_sleep(POLL),
        _ => builder,
    };
    // Dropping it would fail the waits of blocked fibers, which the workloads do not expect.
    ManuallyDrop::new(builder.build()?).block_on(main)
}

#[inline]
pub(super) fn builder(class: TaskClass) -> task::Builder {
    match class {
        TaskClass::Normal => task::Builder::new(),
        TaskClass::Urgent => task::Builder::new().priority(Priority::HIGH),
    }
}

impl Runtime for OnbeatAsync {
    const NAME: &str = "onbeat";
    const ROLE: Role = Role::Onbeat;
    type Stream = TcpStream;

    fn run<T: Output>(tuning: Tuning, main: impl Body<T>) -> Result<T> {
        block_on(tuning, async { Ok(onbeat::spawn(main())?.await?) })
    }

    #[inline]
    fn spawn(class: TaskClass, body: impl Body<()>) -> impl Future {
        builder(class).spawn(body()).unwrap()
    }

    fn yield_now() -> impl Future {
        task::yield_now()
    }

    fn checkpoint() -> impl Future {
        task::checkpoint()
    }

    fn sleep(duration: Duration) -> impl Future {
        time::sleep(duration)
    }

    fn sleep_until(due: Instant) -> impl Future {
        time::sleep_until(due)
    }

    fn adopt(stream: std::net::TcpStream) -> io::Result<TcpStream> {
        TcpStream::from_std(stream)
    }

    async fn echo_once(stream: &mut TcpStream, buf: &mut Vec<u8>) -> io::Result<usize> {
        let len = stream.read(buf).await?;
        stream.write_all(&buf[..len]).await.map(|()| len)
    }
}
