//! onbeat's fibers, doing I/O through `std::io::{Read, Write}`.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::lazy;
use onbeat::net::TcpStream;
use onbeat::task::JoinHandle;
use onbeat::{fiber, time};

use super::onbeat_async::{block_on, urgent};
use super::{Body, Output, Runtime, Tuning, relay_blocking, run_blocking};
use crate::row::Role;

pub struct OnbeatFiber;

fn join<T: Output>(handle: JoinHandle<T>) -> impl Future<Output = T> {
    lazy(|_| fiber::wait(handle).unwrap().unwrap())
}

impl Runtime for OnbeatFiber {
    const NAME: &str = "onbeat-fiber";
    const ROLE: Role = Role::Onbeat;
    type Stream = fiber::Io<TcpStream>;

    fn run<T: Output>(tuning: Tuning, main: impl Body<T>) -> Result<T> {
        block_on(tuning, async { Ok(fiber::spawn(|| run_blocking(main))?.await.unwrap()) })
    }

    fn spawn<T: Output>(body: impl Body<T>) -> impl Future<Output = T> {
        join(fiber::spawn(|| run_blocking(body)).unwrap())
    }

    fn spawn_urgent<T: Output>(body: impl Body<T>) -> impl Future<Output = T> {
        join(urgent().spawn_fiber(|| run_blocking(body)).unwrap())
    }

    fn yield_now() -> impl Future {
        lazy(|_| fiber::yield_now().unwrap())
    }

    fn checkpoint() -> impl Future {
        lazy(|_| fiber::checkpoint().unwrap())
    }

    fn sleep(duration: Duration) -> impl Future {
        lazy(move |_| fiber::wait(time::sleep(duration)).unwrap())
    }

    fn sleep_until(due: Instant) -> impl Future {
        lazy(move |_| fiber::wait(time::sleep_until(due)).unwrap())
    }

    fn adopt(stream: std::net::TcpStream) -> io::Result<Self::Stream> {
        TcpStream::from_std(stream).map(fiber::Io::new)
    }

    async fn relay(stream: &mut Self::Stream, buf: &mut Vec<u8>) -> io::Result<usize> {
        relay_blocking(stream, buf)
    }
}
