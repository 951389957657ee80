//! The trait that every subject implements.
//!
//! Workloads are written once, as `async` code. A stackful runtime implements the same trait by
//! blocking inside each method and returning a finished future, which compiles down to the code
//! that its users would write. Its `yield_now` is always inlined, because each frame above a stack
//! switch costs a mispredicted return.
//!
//! A process takes one measurement and exits, and any panic fails that measurement. So a runtime
//! may be leaked with tasks still waiting, and nobody needs to check a join handle's result.

use std::io;
use std::net::TcpStream;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::role::Role;

/// What a workload cares about. Each runtime configures itself for that as well as it can.
#[derive(Clone, Copy, PartialEq)]
pub enum Tuning {
    /// Cheap tasks and I/O, with no use for timers.
    Throughput,
    /// The same, with timers.
    Timers,
    /// An urgent task's response beside other work.
    Latency,
    /// Punctual timers, at the price of spinning for so many microseconds before each.
    SpinBeforeTimer(u8),
    /// Quick replies, at the price of polling for [`POLL`] before sleeping.
    PollBeforeSleep,
}

pub(super) const HOUR: Duration = Duration::from_secs(3600);
pub(super) const POLL: Duration = Duration::from_micros(100);

#[derive(Clone, Copy)]
pub enum TaskClass {
    Normal,
    Urgent,
}

/// What a task returns.
pub trait Output: Send + 'static {}
impl<T: Send + 'static> Output for T {}

/// The body of a task. may needs the closure to be `Send`, but no runtime needs that of its future.
pub trait Body<T>: AsyncFnOnce() -> T + Send + 'static {}
impl<T, F: AsyncFnOnce() -> T + Send + 'static> Body<T> for F {}

/// A single-threaded runtime.
pub trait Runtime: 'static {
    const NAME: &str;
    const ROLE: Role = Role::Peer;
    type Stream;

    /// Builds the runtime and runs `main` on it as an ordinary task.
    fn run<T: Output>(tuning: Tuning, main: impl Body<T>) -> Result<T>;

    /// Starts a task and returns the runtime's own handle, which may cancel the task if dropped. A
    /// runtime without priorities ignores `class`.
    fn spawn(class: TaskClass, body: impl Body<()>) -> impl Future;

    /// Lets the other ready tasks run.
    fn yield_now() -> impl Future {
        futures_lite::future::yield_now()
    }

    /// Yields if urgent work is due. A runtime that cannot tell always yields.
    fn checkpoint() -> impl Future {
        Self::yield_now()
    }

    fn sleep(duration: Duration) -> impl Future;

    fn sleep_until(due: Instant) -> impl Future {
        Self::sleep(due.saturating_duration_since(Instant::now()))
    }

    /// Takes over a connected socket, which is in blocking mode.
    fn adopt(stream: TcpStream) -> io::Result<Self::Stream>;

    /// Reads once into `buf`, writes those bytes back, and returns their number. `buf` is a `Vec`
    /// because completion-based runtimes take ownership of it for the operation.
    async fn echo_once(stream: &mut Self::Stream, buf: &mut Vec<u8>) -> io::Result<usize>;
}

/// Runs a body on a stackful runtime, where it blocks instead of returning `Pending`.
pub(super) fn run_blocking<T>(body: impl Body<T>) -> T {
    match pin!(body()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("a stackful task awaited a real future"),
    }
}

/// [`Runtime::echo_once`] over `std`'s traits.
pub(super) fn echo_once_blocking(
    stream: &mut (impl io::Read + io::Write),
    buf: &mut [u8],
) -> io::Result<usize> {
    let len = stream.read(buf)?;
    stream.write_all(&buf[..len]).map(|()| len)
}

/// [`Runtime::echo_once`] over the `futures-io` traits.
pub(super) async fn echo_once_futures_io<S>(stream: &mut S, buf: &mut [u8]) -> io::Result<usize>
where
    S: futures_lite::AsyncReadExt + futures_lite::AsyncWriteExt + Unpin,
{
    let len = stream.read(buf).await?;
    stream.write_all(&buf[..len]).await.map(|()| len)
}
