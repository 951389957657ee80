//! onbeat's fibers, doing I/O through `std::io::{Read, Write}`.

use std::future::ready;
use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;
use onbeat::net::TcpStream;
use onbeat::{fiber, time};

use super::onbeat_async::{block_on, builder};
use super::runtime::{Body, Output, Runtime, TaskClass, Tuning, echo_once_blocking, run_blocking};
use crate::role::Role;

pub struct OnbeatFiber;

impl Runtime for OnbeatFiber {
    const NAME: &str = "onbeat-fiber";
    const ROLE: Role = Role::Onbeat;
    type Stream = fiber::Io<TcpStream>;

    fn run<T: Output>(tuning: Tuning, main: impl Body<T>) -> Result<T> {
        block_on(tuning, async { Ok(fiber::spawn(|| run_blocking(main))?.await?) })
    }

    #[inline]
    fn spawn(class: TaskClass, body: impl Body<()>) -> impl Future {
        let handle = builder(class).spawn_fiber(|| run_blocking(body)).unwrap();
        async { fiber::wait(handle).unwrap() }
    }

    #[inline(always)]
    fn yield_now() -> impl Future {
        fiber::yield_now().unwrap();
        ready(())
    }

    fn checkpoint() -> impl Future {
        fiber::checkpoint().unwrap();
        ready(())
    }

    fn sleep(duration: Duration) -> impl Future {
        fiber::wait(time::sleep(duration)).unwrap();
        ready(())
    }

    fn sleep_until(due: Instant) -> impl Future {
        fiber::wait(time::sleep_until(due)).unwrap();
        ready(())
    }

    fn adopt(stream: std::net::TcpStream) -> io::Result<Self::Stream> {
        TcpStream::from_std(stream).map(fiber::Io::new)
    }

    async fn echo_once(stream: &mut Self::Stream, buf: &mut Vec<u8>) -> io::Result<usize> {
        echo_once_blocking(stream, buf)
    }
}
