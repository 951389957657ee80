//! monoio on io_uring.
//!
//! It fires timers only when no task is ready, so a load that yields starves them.

use std::time::{Duration, Instant};
use std::{io, mem};

use anyhow::Result;
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::TcpStream;
use monoio::{IoUringDriver, RuntimeBuilder};

use super::runtime::{Body, Output, Runtime, TaskClass, Tuning};

pub struct Monoio;

impl Runtime for Monoio {
    const NAME: &str = "monoio";
    type Stream = TcpStream;

    fn run<T: Output>(tuning: Tuning, main: impl Body<T>) -> Result<T> {
        let main = async { monoio::spawn(main()).await };
        let builder = RuntimeBuilder::<IoUringDriver>::new();
        if tuning != Tuning::Throughput {
            return Ok(builder.enable_timer().build()?.block_on(main));
        }
        // Completions are then posted in batches, when the loop asks for them.
        let mut ring = io_uring::IoUring::builder();
        ring.setup_single_issuer().setup_defer_taskrun();
        Ok(builder.uring_builder(ring).build()?.block_on(main))
    }

    fn spawn(_: TaskClass, body: impl Body<()>) -> impl Future {
        monoio::spawn(body())
    }

    /// monoio has no yield, and puts a task that wakes itself at the *front* of the queue, where
    /// no other task gets a turn. Waiting for an empty task goes to the back.
    fn yield_now() -> impl Future {
        monoio::spawn(async {})
    }

    fn sleep(duration: Duration) -> impl Future {
        monoio::time::sleep(duration)
    }

    fn sleep_until(due: Instant) -> impl Future {
        monoio::time::sleep_until(due.into())
    }

    fn adopt(stream: std::net::TcpStream) -> io::Result<TcpStream> {
        TcpStream::from_std(stream)
    }

    async fn echo_once(stream: &mut TcpStream, buf: &mut Vec<u8>) -> io::Result<usize> {
        let (read, filled) = stream.read(mem::take(buf)).await;
        if read? == 0 {
            return Ok(0);
        }
        let written;
        (written, *buf) = stream.write_all(filled).await;
        written
    }
}
