//! tokio on one thread. A `LocalSet` spawns faster, but a `LocalRuntime` polls for I/O sooner.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::LocalSet;

use super::runtime::{Body, Output, Runtime, TaskClass, Tuning};

pub struct Tokio;

impl Tokio {
    /// Runs `main` as the `block_on` future, on a runtime that polls for I/O after every task.
    ///
    /// tokio checks that future each time it has polled for I/O, ahead of its run queue. So one task,
    /// and only one, waits for no more than one poll of another.
    pub fn run_ahead_of_tasks<T>(main: impl Future<Output = T>) -> Result<T> {
        let mut builder = Builder::new_current_thread();
        builder.enable_io().event_interval(1);
        Ok(builder.build_local(LocalOptions::default())?.block_on(main))
    }
}

impl Runtime for Tokio {
    const NAME: &str = "tokio";
    type Stream = TcpStream;

    fn run<T: Output>(tuning: Tuning, main: impl Body<T>) -> Result<T> {
        let mut builder = Builder::new_current_thread();
        if tuning == Tuning::Throughput {
            let (runtime, set) = (builder.enable_io().build()?, LocalSet::new());
            return Ok(set.block_on(&runtime, set.spawn_local(main()))?);
        }
        let runtime = builder.enable_all().build_local(LocalOptions::default())?;
        Ok(runtime.block_on(runtime.spawn_local(main()))?)
    }

    fn spawn(_: TaskClass, body: impl Body<()>) -> impl Future {
        tokio::task::spawn_local(body())
    }

    fn yield_now() -> impl Future {
        tokio::task::yield_now()
    }

    fn sleep(duration: Duration) -> impl Future {
        tokio::time::sleep(duration)
    }

    fn sleep_until(due: Instant) -> impl Future {
        tokio::time::sleep_until(due.into())
    }

    fn adopt(stream: std::net::TcpStream) -> io::Result<TcpStream> {
        stream.set_nonblocking(true)?;
        TcpStream::from_std(stream)
    }

    async fn echo_once(stream: &mut TcpStream, buf: &mut Vec<u8>) -> io::Result<usize> {
        let len = stream.read(buf).await?;
        stream.write_all(&buf[..len]).await.map(|()| len)
    }
}
