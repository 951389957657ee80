//! smol's executor in its cheapest form, leaked and local, over its reactor.

use std::io;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_executor::{LocalExecutor, StaticLocalExecutor};
use async_io::{Async, Timer};

use super::runtime::{Body, Output, Runtime, TaskClass, Tuning, echo_once_futures_io};

thread_local! {
    pub(super) static EXECUTOR: &'static StaticLocalExecutor = LocalExecutor::new().leak();
}

pub struct Smol;

impl Runtime for Smol {
    const NAME: &str = "smol";
    type Stream = Async<TcpStream>;

    fn run<T: Output>(_: Tuning, main: impl Body<T>) -> Result<T> {
        Ok(EXECUTOR.with(|executor| async_io::block_on(executor.run(executor.spawn(main())))))
    }

    fn spawn(_: TaskClass, body: impl Body<()>) -> impl Future {
        EXECUTOR.with(|executor| executor.spawn(body()))
    }

    fn sleep(duration: Duration) -> impl Future {
        Timer::after(duration)
    }

    fn sleep_until(due: Instant) -> impl Future {
        Timer::at(due)
    }

    fn adopt(stream: TcpStream) -> io::Result<Self::Stream> {
        Async::new(stream)
    }

    async fn echo_once(stream: &mut Self::Stream, buf: &mut Vec<u8>) -> io::Result<usize> {
        echo_once_futures_io(stream, buf).await
    }
}
