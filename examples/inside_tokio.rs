//! Inside a tokio program, on the same thread: `cargo run --example inside_tokio`.
//!
//! tokio waits for the runtime's descriptor, so neither loop polls the other while both are idle.

#[cfg(unix)]
fn main() -> std::io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(unix::program())
}

#[cfg(not(unix))]
fn main() {
    eprintln!("a runtime has a descriptor only on Unix");
}

#[cfg(unix)]
mod unix {
    use std::io;
    use std::os::fd::AsFd;
    use std::time::Duration;

    use futures_lite::future::or;
    use onbeat::runtime::HostWait;
    use onbeat::{Runtime, fiber, time};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    /// Drives `runtime` for as long as this is polled.
    async fn host(runtime: &Runtime) -> io::Result<()> {
        #[allow(unsafe_code)]
        // SAFETY: the descriptor is borrowed, so it stays open and the same.
        let descriptor =
            unsafe { AsyncFd::register_with_interest(runtime.as_fd(), Interest::READABLE) }?;
        loop {
            match runtime.prepare_wait() {
                HostWait::Ready => tokio::task::yield_now().await,
                HostWait::Idle { timeout } => {
                    let timeout = timeout.unwrap_or(Duration::MAX);
                    if let Ok(readable) = tokio::time::timeout(timeout, descriptor.readable()).await
                    {
                        readable?.clear_ready();
                    }
                }
            }
            runtime.turn_within(Duration::from_micros(500));
        }
    }

    pub async fn program() -> io::Result<()> {
        let runtime = Runtime::new()?;
        let (readings, mut heard) = tokio::sync::mpsc::channel(1);
        runtime.spawn_fiber(move || {
            let mut beat = time::interval(Duration::from_millis(5));
            for reading in 1..=3 {
                fiber::wait(beat.tick())?;
                fiber::wait(readings.send(reading))?.map_err(io::Error::other)?;
            }
            io::Result::Ok(())
        })?;

        let handle = runtime.handle();
        let logger = tokio::spawn(async move {
            while let Some(reading) = heard.recv().await {
                println!("tokio heard reading {reading}");
            }
            println!("onbeat answered {}", handle.call(|| 6 * 7)?.await?);
            Ok(())
        });
        or(async { logger.await? }, host(&runtime)).await
    }
}
