//! Each call and event whose work grows with a count.

use std::cell::Cell;
use std::future::pending;
use std::io::Read;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{net, thread};

use anyhow::{Result, ensure};
use onbeat::net::{TcpStream, UdpSocket};
use onbeat::sync::{self, Event, Semaphore, remote};
use onbeat::task::{CancelToken, Group};
use onbeat::{Priority, Runtime, diagnostics, runtime, task, time};

use super::{Case, longest_hold};
use crate::clock::thread_cpu_time;
use crate::cores::{self, Core};

const TASKS: usize = 100_000;
const TIMERS: u64 = 1_000_000;
const DESCRIPTORS: usize = 15_000;
const SECOND: Duration = Duration::from_secs(1);

pub(super) fn all() -> Vec<Case> {
    let case = |name, what, measure| Case { name, what, measure };
    vec![
        case(
            "nothing",
            "a task computes with checkpoints for a second, which shows the machine's noise",
            nothing,
        ),
        case(
            "timers",
            "1,000,000 timers of the urgent task's own priority fire within a second",
            timers,
        ),
        case(
            "timers-in-turns",
            "the same, in turns of 20 µs: the longest `turn_within`",
            timers_in_turns,
        ),
        case(
            "sockets",
            "15,000 sockets are ready before an urgent one: until its task runs",
            sockets,
        ),
        case("event", "`set`, with 100,000 waiters", event),
        case("semaphore", "`signal` serves 100,000 waiters", semaphore),
        case("permits", "a waiter comes and goes, while 100,000 tasks hold permits", permits),
        case("channel", "`close`, with 100,000 waiters", channel),
        case("remote-channel", "the same, for a channel between threads", remote_channel),
        case("token", "`cancel`, with 100,000 tasks under a child token each", token),
        case("group", "`cancel` and `shutdown`, with 100,000 members", group),
        case("readers", "a socket turns readable, with 100,000 waiters", readers),
        case("write", "one `write_all` of 64 MB to a socket", write),
        case("collect-dump", "`collect_dump` of 100,000 tasks", || {
            snapshot(diagnostics::collect_dump())
        }),
        case("collect-trace", "`collect_trace` of 100,000 tasks and events", || {
            snapshot(diagnostics::collect_trace())
        }),
        case("collect-metrics", "`collect_metrics` with 256 names", || {
            snapshot(diagnostics::collect_metrics())
        }),
        case("dump", "not divided: `dump`", || snapshot(async { diagnostics::dump() })),
        case("trace", "not divided: `trace`", || snapshot(async { diagnostics::trace() })),
        case("metrics", "not divided: `metrics`", || snapshot(async { diagnostics::metrics() })),
        case("group-drop", "not divided: dropping a group of 100,000", group_drop),
        case("group-join-all", "not divided: `join_all` returns 100,000 results", group_join_all),
    ]
}

fn lazy() -> task::Builder {
    task::Builder::new().priority(Priority::LOW)
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Returns once every `LOW` task is blocked.
async fn settle() -> Result<()> {
    // With no starvation guard, nothing else lets this run.
    Ok(task::Builder::new().priority(Priority::LOWEST).spawn(async {})?.await?)
}

fn settings() -> runtime::Builder {
    Runtime::builder().starvation_share(0)
}

/// Starts a crowd of tasks that each `wait`, and measures `call` until all of them have ended.
fn release<F: Future + 'static>(
    mut wait: impl FnMut() -> (task::Builder, F),
    call: impl FnOnce(),
) -> Result<Duration> {
    settings().build()?.block_on(async {
        let spawn = |(options, wait): (task::Builder, F)| options.spawn(wait);
        let tasks: Vec<_> = (0..TASKS).map(|_| spawn(wait())).collect::<Result<_, _>>()?;
        settle().await?;
        let last = tasks[TASKS - 1].task();
        let hold = longest_hold(async {
            call();
            while settle().await.is_ok() && last.is_alive() {}
        });
        let hold = hold.await?;
        ensure!(tasks.iter().all(|task| task.is_finished()), "a waiter was left behind");
        Ok(hold)
    })
}

fn nothing() -> Result<Duration> {
    let end = Instant::now() + SECOND;
    settings().build()?.block_on(longest_hold(async {
        while Instant::now() < end {
            task::checkpoint().await;
        }
    }))
}

/// A runtime whose timers are due in shuffled order, through the second that ends at the result.
fn with_timers() -> Result<(Runtime, Instant, Rc<Cell<u64>>)> {
    let (runtime, start, fired) =
        (settings().build()?, Instant::now() + 3 * SECOND, Rc::new(Cell::new(0)));
    for index in 0..TIMERS {
        let (due, fired) =
            (start + Duration::from_micros(index * 7919 % TIMERS), Rc::clone(&fired));
        let sleeper = async move {
            time::sleep_until(due).await;
            fired.update(|fired| fired + 1);
            pending::<()>().await;
        };
        runtime.enter(|| task::Builder::new().priority(Priority::HIGHEST).spawn(sleeper))?;
    }
    runtime.run_until_idle();
    Ok((runtime, start + SECOND, fired))
}

fn timers() -> Result<Duration> {
    let (runtime, end, fired) = with_timers()?;
    let hold = runtime.block_on(longest_hold(time::sleep_until(end)))?;
    ensure!(fired.get() == TIMERS, "only {} timers fired", fired.get());
    Ok(hold)
}

fn timers_in_turns() -> Result<Duration> {
    let ((runtime, _, fired), mut longest) = (with_timers()?, Duration::ZERO);
    while fired.get() < TIMERS {
        let before = thread_cpu_time();
        runtime.turn_within(super::PERIOD);
        longest = longest.max(thread_cpu_time() - before);
    }
    Ok(longest)
}

fn sockets() -> Result<Duration> {
    settings().build()?.block_on(async {
        let (sender, mut addresses, mut urgent) =
            (net::UdpSocket::bind("127.0.0.1:0")?, Vec::new(), None);
        for index in 0..=DESCRIPTORS {
            let socket = UdpSocket::bind("127.0.0.1:0")?;
            addresses.push(socket.local_addr()?);
            let options =
                if index < DESCRIPTORS { lazy() } else { lazy().priority(Priority::HIGH) };
            let read =
                async move { (socket.recv(&mut [0]).await.map(|_| thread_cpu_time()), socket) };
            urgent = Some(options.spawn(read)?);
        }
        settle().await?;
        for address in addresses {
            sender.send_to(b"x", address)?;
        }
        let sent = thread_cpu_time();
        Ok(urgent.expect("the last task").await?.0? - sent)
    })
}

fn event() -> Result<Duration> {
    let event = leak(Event::manual());
    release(|| (lazy(), event.wait()), || event.set())
}

fn semaphore() -> Result<Duration> {
    let semaphore = leak(Semaphore::new(0));
    release(|| (lazy(), semaphore.consume(1)), || semaphore.signal(TASKS))
}

fn permits() -> Result<Duration> {
    settings().build()?.block_on(async {
        let semaphore = leak(Semaphore::new(TASKS));
        for _ in 0..TASKS {
            lazy().spawn(async { (semaphore.acquire().await, pending::<()>().await) })?;
        }
        settle().await?;
        longest_hold(async {
            (time::timeout(SECOND / 10, semaphore.acquire()).await, settle().await)
        })
        .await
    })
}

fn channel() -> Result<Duration> {
    let (sender, receiver) = leak(sync::channel::<()>(1));
    release(|| (lazy(), receiver.recv()), || sender.close())
}

fn remote_channel() -> Result<Duration> {
    let (sender, receiver) = leak(remote::channel::<()>(1));
    release(|| (lazy(), receiver.recv()), || sender.close())
}

fn token() -> Result<Duration> {
    let token = CancelToken::new();
    release(|| (lazy().cancel_on(&token.child()), pending::<()>()), || token.cancel())
}

fn readers() -> Result<Duration> {
    let socket = leak(UdpSocket::bind("127.0.0.1:0")?);
    let (sender, address) = (net::UdpSocket::bind("127.0.0.1:0")?, socket.local_addr()?);
    release(|| (lazy(), socket.readable()), || _ = sender.send_to(b"x", address))
}

fn with_group(work: impl AsyncFnOnce(Group<()>)) -> Result<Duration> {
    settings().build()?.block_on(async {
        let mut group = Group::new();
        for _ in 0..TASKS {
            group.spawn_with(|| lazy().spawn(pending()))?;
        }
        settle().await?;
        longest_hold(work(group)).await
    })
}

fn group() -> Result<Duration> {
    // Giving its memory back to the system is not part of this.
    with_group(async |group| Box::leak(Box::new(group)).shutdown().await)
}

fn group_drop() -> Result<Duration> {
    with_group(async |group| drop(group))
}

fn group_join_all() -> Result<Duration> {
    with_group(async |mut group| {
        group.cancel();
        group.join_all().await;
    })
}

fn write() -> Result<Duration> {
    let (listener, bytes) = (net::TcpListener::bind("127.0.0.1:0")?, vec![1; 64 << 20]);
    let address = listener.local_addr()?;
    let reader = thread::spawn(move || -> Result<u64> {
        cores::pin(Core::Client)?;
        Ok(std::io::copy(&mut listener.accept()?.0.take(u64::MAX), &mut std::io::sink())?)
    });
    let hold = settings().build()?.block_on(async {
        let stream = TcpStream::connect(address).await?;
        longest_hold(stream.write_all(&bytes)).await
    })?;
    let read = reader.join().expect("a panic ends the process")?;
    ensure!(read == bytes.len() as u64, "only {read} bytes arrived");
    Ok(hold)
}

fn snapshot(take: impl Future) -> Result<Duration> {
    settings().metrics().flight_recorder(TASKS).build()?.block_on(async {
        for index in 0..TASKS {
            lazy().name((index % 256).to_string()).spawn(time::sleep(100 * SECOND))?;
        }
        settle().await?;
        longest_hold(take).await
    })
}
