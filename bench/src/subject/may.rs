//! may's stackful coroutines, on one worker.
//!
//! Its worker polls for I/O only when no coroutine is ready, so a load that yields starves
//! sockets. Its timers fire on a second thread, which the kernel lets preempt the worker.

use std::future::ready;
use std::io;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::time::Duration;

use anyhow::{Result, anyhow};
use may::coroutine::{self, JoinHandle};
use may::net::TcpStream;

use super::runtime::{Body, Output, Runtime, TaskClass, Tuning, echo_once_blocking, run_blocking};

/// More stacks than any workload has coroutines, so that none is mapped while measuring.
const POOL: usize = 1100;

pub struct May;

#[expect(unsafe_code, reason = "may's spawn is unsafe, and its `go!` only hides that")]
pub(super) fn start<T: Output>(body: impl Body<T>) -> JoinHandle<T> {
    // SAFETY: a coroutine must not overflow its stack, nor hold on to a thread-local while it is
    // suspended. The workloads have shallow calls, keep buffers on the heap and hold none.
    unsafe { coroutine::spawn(|| run_blocking(body)) }
}

impl Runtime for May {
    const NAME: &str = "may";
    type Stream = TcpStream;

    fn run<T: Output>(_: Tuning, main: impl Body<T>) -> Result<T> {
        // The worker inherits this thread's core.
        may::config().set_workers(1).set_pool_capacity(POOL).set_worker_pin(false);
        start(main).join().map_err(|_| anyhow!("the main coroutine panicked"))
    }

    fn spawn(_: TaskClass, body: impl Body<()>) -> impl Future {
        let handle = start(body);
        async { handle.join() }
    }

    #[inline(always)]
    fn yield_now() -> impl Future {
        coroutine::yield_now();
        ready(())
    }

    fn sleep(duration: Duration) -> impl Future {
        coroutine::sleep(duration);
        ready(())
    }

    #[expect(unsafe_code, reason = "may has no safe conversion from std")]
    fn adopt(stream: std::net::TcpStream) -> io::Result<TcpStream> {
        // SAFETY: the descriptor is an open TCP socket, and `into_raw_fd` gives up its ownership.
        Ok(unsafe { TcpStream::from_raw_fd(stream.into_raw_fd()) })
    }

    async fn echo_once(stream: &mut TcpStream, buf: &mut Vec<u8>) -> io::Result<usize> {
        echo_once_blocking(stream, buf)
    }
}
