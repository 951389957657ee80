//! glommio, the one peer with a notion of priority: task queues and a preempt timer.

use std::io;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::time::Duration;

use anyhow::{Result, anyhow};
use glommio::net::TcpStream;
use glommio::{Latency, LocalExecutorBuilder, Placement, Shares, TaskQueueHandle};
use rustix::thread::sched_getcpu;

use super::runtime::{Body, Output, POLL, Runtime, TaskClass, Tuning, echo_once_futures_io};

/// The default is 100 ms.
const PREEMPT: Duration = Duration::from_micros(40);

pub struct Glommio;

fn urgent_queue() -> TaskQueueHandle {
    let most = Shares::Static(1000);
    glommio::executor().create_task_queue(most, Latency::Matters(PREEMPT), "urgent")
}

/// If the preempt timer fires before any task has run, glommio goes to sleep with tasks ready.
/// A short timer makes that likely enough to hang a measurement, unless something wakes it.
async fn keep_awake() {
    loop {
        glommio::timer::sleep(Duration::from_millis(100)).await;
    }
}

impl Runtime for Glommio {
    const NAME: &str = "glommio";
    type Stream = TcpStream;

    fn run<T: Output>(tuning: Tuning, main: impl Body<T>) -> Result<T> {
        // An executor that is not bound to a core ignores `spin_before_park`.
        let builder = LocalExecutorBuilder::new(Placement::Fixed(sched_getcpu()));
        let builder = match tuning {
            Tuning::Latency => builder.preempt_timer(PREEMPT),
            Tuning::PollBeforeSleep => builder.spin_before_park(POLL),
            _ => builder,
        };
        let executor = builder.make().map_err(|error| anyhow!("{error}"))?;
        Ok(executor.run(async {
            let _keep_awake =
                (tuning == Tuning::Latency).then(|| glommio::spawn_local(keep_awake()));
            main().await
        }))
    }

    #[inline]
    fn spawn(class: TaskClass, body: impl Body<()>) -> impl Future {
        match class {
            TaskClass::Normal => glommio::spawn_local(body()),
            TaskClass::Urgent => glommio::spawn_local_into(body(), urgent_queue()).unwrap(),
        }
    }

    fn checkpoint() -> impl Future {
        glommio::yield_if_needed()
    }

    fn sleep(duration: Duration) -> impl Future {
        glommio::timer::Timer::new(duration)
    }

    #[expect(unsafe_code, reason = "glommio has no safe conversion from std")]
    fn adopt(stream: std::net::TcpStream) -> io::Result<TcpStream> {
        stream.set_nonblocking(true)?;
        // SAFETY: the descriptor is an open TCP socket, and `into_raw_fd` gives up its ownership.
        Ok(unsafe { TcpStream::from_raw_fd(stream.into_raw_fd()) })
    }

    async fn echo_once(stream: &mut TcpStream, buf: &mut Vec<u8>) -> io::Result<usize> {
        echo_once_futures_io(stream, buf).await
    }
}
