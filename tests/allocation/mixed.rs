//! A workload of all three forms, with errors and cancellation, in fixed memory and in warm memory.

use std::cell::Cell;
use std::future::pending;
use std::hint::black_box;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use futures_lite::future::zip;
use onbeat::net::{TcpListener, TcpStream};
use onbeat::runtime::Capacity;
use onbeat::step::{self, Step};
use onbeat::sync::{self, Counter, Event, Mutex, RecvError, Semaphore, watch};
use onbeat::task::{self, Builder, CancelToken, Group, SpawnError};
use onbeat::{Priority, Runtime, fiber, time};

use super::support::skip_under;
use super::{ALLOCATIONS, MOMENT, assert_warms_up};

const TASKS: usize = 40;
const STACKS: usize = 12;

onbeat::task_local!(static VISITS: Cell<u32> = Cell::new(0));

/// What allocates when it is made, and so is made first.
struct Shared {
    channel: (sync::Sender<u32>, sync::Receiver<u32>),
    semaphore: Semaphore,
    lock: Mutex<u32>,
    event: Event,
    working: Counter,
    setting: watch::Sender<u32>,
}

struct Workload {
    shared: &'static Shared,
    group: Group<io::Result<()>>,
    tokens: Vec<CancelToken>,
}

impl Workload {
    fn new(rounds: usize) -> Self {
        let shared = Box::leak(Box::new(Shared {
            channel: sync::channel(2),
            semaphore: Semaphore::new(0),
            lock: Mutex::new(0),
            event: Event::auto_reset(),
            working: Counter::new(0),
            setting: watch::channel(0).0,
        }));
        let tokens = (0..rounds).map(|_| CancelToken::new()).collect();
        Self { shared, group: Group::bounded(TASKS), tokens }
    }

    async fn round(&mut self) {
        self.synchronise().await.unwrap();
        self.cancel().await.unwrap();
        self.flood().await.unwrap();
        converse().await.unwrap();
    }

    /// Takes every result, and counts those that are failures.
    async fn failures(&mut self) -> usize {
        let mut failures = 0;
        while let Some(result) = self.group.join_next().await {
            failures += usize::from(!matches!(result, Ok(Ok(()))));
        }
        failures
    }

    /// A pipeline from a fiber through a step task to an urgent future, which donates its priority and fails.
    async fn synchronise(&mut self) -> io::Result<()> {
        let Shared { channel: (tx, rx), semaphore, lock, event, working, setting } = self.shared;
        let (guard, busy, mut seen) = (lock.lock().await, working.guard(), setting.subscribe());
        self.group.spawn_fiber(|| {
            let produce = || (0..10).try_for_each(|number| Ok(fiber::wait(tx.send(number))??));
            fiber::scope(|scope| fiber::wait(scope.spawn_fiber(produce)?)??)?
        })?;
        let relay = |cx: &mut step::Context<'_>| {
            if let Some(number) = cx.output::<Result<u32, RecvError>>() {
                VISITS.with(|visits| visits.set(visits.get() + 1));
                semaphore.signal(1);
                if number? == 9 {
                    return Ok(Step::Done);
                }
            }
            Ok(cx.wait_on(rx.recv()).map(|()| Step::Wait)?)
        };
        self.group.spawn_with(|| step::spawn(relay))?;
        let urgent = Builder::new().name("urgent").priority(Priority::HIGH).deadline(MOMENT);
        self.group.spawn_with(|| {
            urgent.spawn(async move {
                let _busy = busy;
                semaphore.consume(10).await;
                event.set();
                *lock.lock().await += 1;
                seen.changed().await?;
                Ok(time::timeout(MOMENT, rx.recv()).await?.map(drop)?)
            })
        })?;
        event.wait().await;
        setting.send_replace(1);
        drop(guard);
        working.wait_zero().await;
        assert_eq!(self.failures().await, 1);
        Ok(())
    }

    /// Waiters of each form, which a token cancels.
    async fn cancel(&mut self) -> io::Result<()> {
        let (semaphore, token) = (&self.shared.semaphore, self.tokens.pop().unwrap());
        let options = || Builder::new().cancel_on(&token);
        let with_clean_up = || {
            let cancelled = fiber::wait(semaphore.consume(1));
            fiber::shield(|| fiber::timeout(MOMENT, || fiber::wait(pending::<()>()))).unwrap_err();
            Ok(cancelled?)
        };
        self.group.spawn_with(|| options().spawn(pending()))?;
        self.group.spawn_with(|| options().spawn_fiber(with_clean_up))?;
        self.group.spawn_with(|| {
            options().spawn_step(|cx| Ok(cx.wait_semaphore(semaphore, 1).map(|()| Step::Wait)?))
        })?;
        assert!(time::timeout(MOMENT, token.cancelled()).await.is_err());
        token.cancel();
        assert_eq!(self.failures().await, 3);
        Ok(())
    }

    /// Takes every stack and every place, and then waits for room.
    async fn flood(&mut self) -> io::Result<()> {
        let deep = || {
            black_box(&mut [1_u8; 20_000]);
            fiber::wait(pending())?
        };
        for index in 0..TASKS {
            let options = Builder::new().name("flood").deadline(Duration::from_secs(1));
            self.group.spawn_with(|| match index {
                ..STACKS => options.spawn_fiber(deep),
                _ => options.spawn(async {
                    VISITS.with(|visits| visits.set(1));
                    pending().await
                }),
            })?;
        }
        task::yield_now().await;
        assert!(matches!(fiber::spawn(|| ()), Ok(_) | Err(SpawnError::Exhausted(_))));
        self.group.cancel();
        let (late, failures) = zip(Builder::new().spawn_when_room(async {}), self.failures()).await;
        assert_eq!(failures, TASKS);
        Ok(late?.await?)
    }
}

/// Listens, connects, and exchanges a byte between a fiber and a step task.
async fn converse() -> io::Result<()> {
    let listener = TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], 0)))?;
    let (near, far) = zip(TcpStream::connect(listener.local_addr()?), listener.accept()).await;
    let (near, (far, _)) = (near?, far?);
    let server = step::spawn(move |cx| match cx.is_readable(&far) {
        true => far.try_read(&mut [0]).map(|_| Step::Done),
        false => cx.wait_readable(&far).map(|()| Step::Wait),
    })?;
    let client = fiber::spawn(move || {
        let mut io = fiber::Io::new(near);
        io.set_read_timeout(Some(MOMENT));
        assert_eq!(io.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        io.set_read_timeout(None);
        io.write_all(&[1])?;
        io.read_exact(&mut [0])
    })?;
    assert_eq!(client.await?.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    server.await?
}

#[cfg(target_os = "linux")]
fn page_faults() -> std::ffi::c_long {
    // SAFETY: zero is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: `usage` is valid to write.
    assert_eq!(unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) }, 0);
    usage.ru_minflt + usage.ru_majflt
}

/// Other systems do not count them for each thread.
#[cfg(not(target_os = "linux"))]
fn page_faults() -> std::ffi::c_long {
    0
}

fn assert_needs_nothing_after(build: impl Fn(Capacity) -> Runtime) {
    const ROUNDS: usize = 5;
    const OWN_FAULTS: &str = "has page faults of its own, so only allocations were counted";
    let capacity = Capacity::new().tasks(TASKS, 1024).stacks(STACKS, 256 * 1024).descriptors(3);
    // The first run brings in the code's own pages, and the kernel may cause a stray fault in any.
    // Each runtime is kept, so that the next cannot have its warm memory.
    let runs = [(); 4].map(|()| {
        let (mut workload, runtime) = (Workload::new(ROUNDS), build(capacity.clone()));
        let before = (ALLOCATIONS.get(), page_faults());
        (0..ROUNDS).for_each(|_| runtime.block_on(workload.round()));
        let (allocations, faults) = (ALLOCATIONS.get() - before.0, page_faults() - before.1);
        assert_eq!(allocations, 0);
        let usage = runtime.usage();
        assert_eq!((usage.tasks[0].1.peak, usage.stacks[0].1.peak), (TASKS, STACKS));
        (faults, runtime)
    });
    let faults = runs.map(|(faults, _)| faults);
    skip_under!(Qemu, OWN_FAULTS);
    skip_under!(Sanitizer, OWN_FAULTS);
    assert!(faults.contains(&0), "page faults in each run: {faults:?}");
}

#[test]
fn a_fixed_runtime_neither_allocates_nor_faults_after_its_build() {
    assert_needs_nothing_after(|capacity| Runtime::builder().capacity(capacity).build().unwrap());
}

#[test]
fn nor_does_one_in_regions_that_have_never_been_touched() {
    let region = |len| Box::leak(Box::<[u8]>::from(vec![0; len]));
    assert_needs_nothing_after(|capacity| {
        let needs = capacity.footprint().unwrap();
        let builder = Runtime::builder().capacity(capacity).task_region(region(needs.tasks));
        builder.stack_region(region(needs.stacks)).build().unwrap()
    });
}

#[test]
fn a_default_runtime_stops_allocating() {
    let mut workload = Workload::new(1000);
    assert_warms_up(async || workload.round().await);
}
