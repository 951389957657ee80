//! One pool, from its build to its shutdown. The seed decides its settings and all that is asked of
//! it, but not how its threads interleave.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use fastrand::Rng;
use onbeat::fs::Engine;
use onbeat::pool::Pool;
use onbeat::runtime::{self, Capacity, RemoteJoinHandle, Spawner};
use rustix::process::Pid;

use crate::chaos::{Chaos, retry};
use crate::failure;
use crate::faults::{self, Faults};
use crate::scenarios::{self, Runner, Scenario};
use crate::stats::Stat;
use crate::sys::signals;

pub const WORKERS: usize = 2;
/// An upper bound on the live tasks of one worker.
pub const MAX_TASKS: usize = 8192;
const SCENARIOS_PER_ROUND: usize = 96;
const STACK: usize = 256 << 10;

pub struct Round {
    seed: u64,
    chaos: Chaos,
    settings: Settings,
    faults: Option<Faults>,
    only: Option<&'static Scenario>,
    scratch: Arc<Path>,
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    /// How many scenarios run at once. With one, no other traffic can hide a lost wake-up.
    runners: usize,
    is_fixed: bool,
    commands: usize,
    /// The size of the io_uring. With `None`, helper threads do all file I/O.
    ring_entries: Option<u32>,
    reads_inline: bool,
    helpers: usize,
    starvation_share: u8,
    spin: Duration,
    /// If set, the first worker enables every diagnostic and shuffles its tasks with this seed.
    diagnostics_seed: Option<u64>,
    has_signal_storm: bool,
    shutdown_after: Option<Duration>,
}

impl Round {
    pub fn plan(seed: u64, only: Option<&'static Scenario>, scratch: &Path) -> Self {
        let mut rng = Rng::with_seed(seed);
        let chaos = Chaos::new(rng.fork());
        let settings = Settings {
            runners: chaos.pick(&[1, 3, 8, signals::MAX_RUNNERS, signals::MAX_RUNNERS]),
            is_fixed: chaos.one_in(4),
            commands: chaos.pick(&[1, 4, 1024]),
            ring_entries: chaos.pick(&[None, Some(4), Some(128)]),
            reads_inline: chaos.one_in(2),
            helpers: chaos.pick(&[1, 2, 8]),
            starvation_share: chaos.pick(&[0, 5, 50]),
            spin: Duration::from_micros(chaos.pick(&[0, 0, 0, 20])),
            diagnostics_seed: chaos.one_in(3).then_some(seed),
            has_signal_storm: chaos.one_in(3),
            shutdown_after: chaos.one_in(4).then(|| 50 * chaos.short_delay()),
        };
        let faults = chaos.one_in(2).then(|| Faults::choose(&mut rng));
        Self { seed, chaos, settings, faults, only, scratch: scratch.into() }
    }

    /// Runs the round on a new thread, because a seccomp filter cannot be removed.
    pub fn run(self) -> io::Result<()> {
        faults::forget_injected();
        // This is a rendezvous channel, so the send waits until the injector thread is running.
        // Starting that thread may need a lock that a filtered thread holds while its `clone` waits
        // for the injector, which would deadlock.
        let (tx, rx) = mpsc::sync_channel::<(Faults, _)>(0);
        let inject = move || rx.recv().map_or(Ok(()), |(faults, calls)| faults.inject(&calls));
        thread::spawn(move || inject().expect("the injector failed"));
        let run_pool = move || {
            if let Some(faults) = &self.faults {
                tx.send((faults.clone(), faults.intercept()?)).expect("the injector waits");
            }
            drop(tx);
            self.run_pool().unwrap_or_else(|error| failure::fail(error));
            Ok(())
        };
        thread::spawn(run_pool).join().expect("a panic ends the process")
    }

    fn run_pool(&self) -> io::Result<()> {
        let settings = self.settings;
        let pool = retry(|| {
            Pool::builder().workers(WORKERS).runtime(move |index| settings.runtime(index)).build()
        })?;
        let thread_of =
            |worker: &runtime::Handle| Ok(worker.call(rustix::thread::gettid)?.join()?);
        let threads: Vec<Pid> = pool.workers().iter().map(thread_of).collect::<io::Result<_>>()?;

        let _dump_guard = failure::dump_on_hang(pool.handle());
        let is_shutting_down = Arc::new(AtomicBool::new(false));
        let runners =
            (0..settings.runners).map(|index| self.start_runner(&pool, index, &is_shutting_down));
        let mut runners = runners.collect::<io::Result<Vec<_>>>()?;

        let began = Instant::now();
        let is_due = || settings.shutdown_after.is_some_and(|after| began.elapsed() >= after);
        while !runners.iter().all(RemoteJoinHandle::is_finished) && !is_due() {
            thread::sleep(self.chaos.short_delay());
            // Signals wake the workers, so a storm that never stopped would hide a lost wake-up.
            if settings.has_signal_storm && began.elapsed() < Duration::from_secs(1) {
                Stat::SignalAtWorker.count();
                signals::interrupt(self.chaos.pick(&threads));
            }
        }
        if is_due() {
            Stat::ShutdownMidway.count();
            is_shutting_down.store(true, SeqCst);
        }
        if self.chaos.one_in(2) {
            drop(pool);
        } else {
            let reports = pool.shutdown(Duration::MAX);
            assert!(reports.iter().all(|worker| worker.tasks.is_clean()), "{reports:?}");
        }
        for runner in &mut runners {
            match runner.try_join().expect("the pool has gone, and a handle has not resolved") {
                Err(error) if error.is_cancelled() && is_shutting_down.load(SeqCst) => {}
                joined => joined?,
            }
        }
        Ok(())
    }

    fn start_runner(
        &self,
        pool: &Pool,
        index: usize,
        is_shutting_down: &Arc<AtomicBool>,
    ) -> io::Result<RemoteJoinHandle<()>> {
        let Settings { runners, is_fixed, .. } = self.settings;
        // A random loopback address avoids the ports of other programs and of earlier rounds.
        let host = Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(1..255));
        let (chaos, scratch) = (self.chaos.fork(), Arc::clone(&self.scratch));
        let runner = Runner { index, chaos, host, scratch, is_fixed };
        let (only, is_shutting_down) = (self.only, Arc::clone(is_shutting_down));
        let run = async move || {
            for _ in 0..(SCENARIOS_PER_ROUND / runners).min(16) {
                let scenario = only.unwrap_or_else(|| scenarios::choose(&runner.chaos));
                let _scenario_guard = failure::enter(index, scenario.name);
                match (scenario.run)(&runner.fork()).await {
                    Ok(()) => {}
                    // During a shutdown, peers close and spawns are refused, so errors are
                    // expected. Assertions must still hold.
                    Err(_) if is_shutting_down.load(SeqCst) => return,
                    Err(error) => failure::fail(format_args!("{}: {error}", scenario.name)),
                }
            }
        };
        let worker = pool.workers()[index % WORKERS].with_priority(self.chaos.priority());
        Ok(worker.when_room_blocking(
            move || Box::pin(async move { run().await }),
            Spawner::spawn_local,
        )?)
    }
}

impl Settings {
    fn runtime(self, worker: usize) -> runtime::Builder {
        let builder = runtime::Builder::new()
            .on_panic(|_is_injected| ())
            .inline_cached_reads(self.reads_inline)
            .file_threads(self.helpers)
            .blocking_threads(self.helpers)
            .starvation_share(self.starvation_share)
            .starvation_patience(Duration::from_millis(1))
            .spin_before_timer(self.spin)
            .poll_before_sleep(self.spin);
        let builder = match self.ring_entries {
            Some(entries) => builder.ring_entries(entries),
            None => builder.file_engine(Engine::Threads),
        };
        let builder = match self.diagnostics_seed {
            Some(seed) if worker == 0 => with_diagnostics(builder).shuffle(seed),
            _ => builder,
        };
        if !self.is_fixed {
            return builder.stack_size(STACK).command_capacity(self.commands);
        }
        // The capacity must fit every task that waits for another, or they could deadlock.
        let room = 8 * self.runners;
        let capacity = Capacity::new().tasks(2 * room, 1024).stacks(room, STACK);
        builder.capacity(capacity.descriptors(2 * room).commands(self.commands))
    }
}

fn with_diagnostics(builder: runtime::Builder) -> runtime::Builder {
    let long = Duration::from_micros(500);
    builder
        .metrics()
        .flight_recorder(256)
        .on_long_poll(long, |_| Stat::LongPoll.count())
        .watchdog(10 * long, |_| Stat::LongPoll.count())
        .on_deadline_miss(|_| Stat::DeadlineMiss.count())
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in the round of seed {}: {:?}", self.seed, self.settings)?;
        if let Some(faults) = &self.faults {
            write!(f, "\nfailing {faults}")?;
        }
        Ok(())
    }
}
