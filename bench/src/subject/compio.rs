//! compio on io_uring.

use std::time::{Duration, Instant};
use std::{io, mem};

use anyhow::Result;
use compio::BufResult;
use compio::driver::ProactorBuilder;
use compio::io::{AsyncRead, AsyncWriteExt};
use compio::net::TcpStream;

use super::runtime::{Body, Output, Runtime, TaskClass, Tuning};

pub struct Compio;

impl Runtime for Compio {
    const NAME: &str = "compio";
    type Stream = TcpStream;

    fn run<T: Output>(tuning: Tuning, main: impl Body<T>) -> Result<T> {
        let mut ring = ProactorBuilder::new();
        if tuning == Tuning::Throughput {
            // Completions are then posted in batches, when the loop asks for them.
            ring.single_issuer(true).defer_taskrun(true);
        }
        let runtime = compio::runtime::Runtime::builder().with_proactor(ring).build()?;
        Ok(runtime.block_on(async { runtime.spawn(main()).await }).unwrap())
    }

    fn spawn(_: TaskClass, body: impl Body<()>) -> impl Future {
        compio::runtime::spawn(body())
    }

    fn sleep(duration: Duration) -> impl Future {
        compio::time::sleep(duration)
    }

    fn sleep_until(due: Instant) -> impl Future {
        compio::time::sleep_until(due)
    }

    fn adopt(stream: std::net::TcpStream) -> io::Result<TcpStream> {
        TcpStream::from_std(stream)
    }

    async fn echo_once(stream: &mut TcpStream, buf: &mut Vec<u8>) -> io::Result<usize> {
        // A read fills the capacity but only ever grows the length.
        buf.clear();
        let BufResult(read, filled) = stream.read(mem::take(buf)).await;
        let len = read?;
        let written;
        BufResult(written, *buf) = stream.write_all(filled).await;
        written.map(|()| len)
    }
}
