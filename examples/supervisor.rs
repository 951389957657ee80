//! A process supervisor. It restarts each child that ends, with back-off. On `SIGTERM` or Ctrl-C it
//! asks them all to end, kills those that will not, and exits when none is left.
//!
//! `cargo run --example supervisor -- sleep 1000 --and sh -c 'echo crash; exit 1'`

#[cfg(unix)]
fn main() -> std::io::Result<()> {
    supervisor::main()
}

#[cfg(not(unix))]
fn main() -> std::io::Result<()> {
    Err(std::io::Error::new(std::io::ErrorKind::Unsupported, "this example needs Unix signals"))
}

#[cfg(unix)]
mod supervisor {
    use std::time::Duration;
    use std::{env, io};

    use futures_lite::FutureExt;
    use onbeat::process::{Child, Command, ExitStatus, Stdio};
    use onbeat::signal::{Listener, Signal};
    use onbeat::{Runtime, stdio, time};

    const FIRST_PAUSE: Duration = Duration::from_millis(50);
    const LONGEST_PAUSE: Duration = Duration::from_secs(10);
    /// A child that has run for this long was healthy, so its back-off starts over.
    const HEALTHY_RUN: Duration = Duration::from_secs(30);
    /// How long a child has between `SIGTERM` and `SIGKILL`.
    const GRACE: Duration = Duration::from_secs(2);

    pub fn main() -> io::Result<()> {
        let args: Vec<_> = env::args_os().skip(1).collect();
        let runtime = Runtime::new()?;
        let mut services = Vec::new();
        for (number, words) in (1..).zip(args.split(|arg| arg == "--and")) {
            let [program, args @ ..] = words else {
                let usage = "usage: supervisor PROGRAM [ARG]... [--and PROGRAM [ARG]...]...";
                return Err(io::Error::new(io::ErrorKind::InvalidInput, usage));
            };
            let mut command = Command::new(program);
            // In a group of its own, a child hears of Ctrl-C only from us.
            command.args(args).stdin(Stdio::null()).process_group(0).kill_on_drop(true);
            // Every listener hears every signal, and keeps it until it is asked.
            let stop = Listener::new([Signal::TERMINATE, Signal::INTERRUPT])?;
            services.push(runtime.spawn(Service { number, command, stop }.supervise())?);
        }
        runtime.run();
        services.into_iter().try_for_each(|service| runtime.block_on(service)?)
    }

    struct Service {
        number: usize,
        command: Command,
        stop: Listener,
    }

    impl Service {
        async fn supervise(mut self) -> io::Result<()> {
            let mut pause = FIRST_PAUSE;
            loop {
                let began = time::now();
                match self.command.spawn_async().await {
                    Ok(mut child) => {
                        self.log(format!("started as {}", child.id())).await;
                        let Some(status) = self.unless_stopped(child.wait()).await? else {
                            let status = terminate(child).await?;
                            self.log(format!("stopped with {status}")).await;
                            return Ok(());
                        };
                        self.log(format!("ended with {}", status?)).await;
                    }
                    Err(error) => self.log(error.to_string()).await,
                }
                if time::now() - began >= HEALTHY_RUN {
                    pause = FIRST_PAUSE;
                }
                self.log(format!("restarts in {pause:?}")).await;
                if self.unless_stopped(time::sleep(pause)).await?.is_none() {
                    return Ok(());
                }
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }

        /// Gives up `work` for a signal to stop.
        async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> io::Result<Option<T>> {
            let stopped = async { self.stop.recv().await.map(|_| None) };
            stopped.or(async { Ok(Some(work.await)) }).await
        }

        /// A log that is broken, or that nobody reads, must not stop the supervision.
        async fn log(&self, event: String) {
            let line = format!("service {}: {event}\n", self.number);
            let _ = time::timeout(GRACE, stdio::stdout().write_all(line.as_bytes())).await;
        }
    }

    async fn terminate(mut child: Child) -> io::Result<ExitStatus> {
        child.signal(Signal::TERMINATE)?;
        if time::timeout(GRACE, child.exited()).await.is_err() {
            child.kill()?;
        }
        child.wait().await
    }
}
