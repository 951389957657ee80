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

use crate::chaos::{Dice, retry};
use crate::failure;
use crate::faults::{self, Faults};
use crate::scenarios::{self, Lane, Scenario};
use crate::stats::Event;
use crate::sys::signals;

pub const WORKERS: usize = 2;
/// No worker ever has more at once.
pub const MOST_TASKS: usize = 8192;
const SCENARIOS_PER_ROUND: usize = 96;
const STACK: usize = 256 << 10;

pub struct Round {
    seed: u64,
    dice: Dice,
    settings: Settings,
    faults: Option<Faults>,
    only: Option<&'static Scenario>,
    scratch: Arc<Path>,
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    /// How many scenarios run at once. With one, no other traffic can hide a lost wake-up.
    lanes: usize,
    is_fixed: bool,
    commands: usize,
    /// Without a ring, threads do all the work on files.
    ring_entries: Option<u32>,
    reads_inline: bool,
    helpers: usize,
    starvation_share: u8,
    spin: Duration,
    /// The first worker has every diagnostic, and shuffles its tasks with this seed.
    observed: Option<u64>,
    has_signal_rain: bool,
    shutdown_after: Option<Duration>,
}

impl Round {
    pub fn plan(seed: u64, only: Option<&'static Scenario>, scratch: &Path) -> Self {
        let mut rng = Rng::with_seed(seed);
        let dice = Dice::new(rng.fork());
        let settings = Settings {
            lanes: dice.pick(&[1, 3, 8, signals::LANES, signals::LANES]),
            is_fixed: dice.one_in(4),
            commands: dice.pick(&[1, 4, 1024]),
            ring_entries: dice.pick(&[None, Some(4), Some(128)]),
            reads_inline: dice.one_in(2),
            helpers: dice.pick(&[1, 2, 8]),
            starvation_share: dice.pick(&[0, 5, 50]),
            spin: Duration::from_micros(dice.pick(&[0, 0, 0, 20])),
            observed: dice.one_in(3).then_some(seed),
            has_signal_rain: dice.one_in(3),
            shutdown_after: dice.one_in(4).then(|| 50 * dice.moment()),
        };
        let faults = dice.one_in(2).then(|| Faults::choose(&mut rng));
        Self { seed, dice, settings, faults, only, scratch: scratch.into() }
    }

    /// On a thread of its own, as a seccomp filter cannot be taken off.
    pub fn run(self) -> io::Result<()> {
        faults::forget_injected();
        // With no buffer, a send waits until the injector runs. To start, it may need a lock that a
        // thread holds while its `clone` waits for an answer.
        let (tell, told) = mpsc::sync_channel::<(Faults, _)>(0);
        let inject = move || told.recv().map_or(Ok(()), |(faults, calls)| faults.inject(&calls));
        thread::spawn(move || inject().expect("the injector failed"));
        let direct = move || {
            if let Some(faults) = &self.faults {
                tell.send((faults.clone(), faults.intercept()?)).expect("the injector waits");
            }
            drop(tell);
            self.direct().unwrap_or_else(|error| failure::fail(error));
            Ok(())
        };
        thread::spawn(direct).join().expect("a panic ends the process")
    }

    fn direct(&self) -> io::Result<()> {
        let settings = self.settings;
        let pool = retry(|| {
            Pool::builder().workers(WORKERS).runtime(move |index| settings.runtime(index)).build()
        })?;
        let thread_of =
            |worker: &runtime::Handle| Ok(worker.call(rustix::thread::gettid)?.join()?);
        let threads: Vec<Pid> = pool.workers().iter().map(thread_of).collect::<io::Result<_>>()?;

        let _until_it_has_gone = failure::dump_on_hang(pool.handle());
        let is_ending = Arc::new(AtomicBool::new(false));
        let lanes = (0..settings.lanes).map(|index| self.start_lane(&pool, index, &is_ending));
        let mut lanes = lanes.collect::<io::Result<Vec<_>>>()?;

        let began = Instant::now();
        let is_due = || settings.shutdown_after.is_some_and(|after| began.elapsed() >= after);
        while !lanes.iter().all(RemoteJoinHandle::is_finished) && !is_due() {
            thread::sleep(self.dice.moment());
            // Rain that never stopped would hide a lost wake-up.
            if settings.has_signal_rain && began.elapsed() < Duration::from_secs(1) {
                Event::SignalAtWorker.count();
                signals::interrupt(self.dice.pick(&threads));
            }
        }
        if is_due() {
            Event::ShutdownMidway.count();
            is_ending.store(true, SeqCst);
        }
        if self.dice.one_in(2) {
            drop(pool);
        } else {
            let reports = pool.shutdown(Duration::MAX);
            assert!(reports.iter().all(|worker| worker.tasks.is_clean()), "{reports:?}");
        }
        for lane in &mut lanes {
            match lane.try_join().expect("the pool has gone, and a handle has not resolved") {
                Err(error) if error.is_cancelled() && is_ending.load(SeqCst) => {}
                joined => joined?,
            }
        }
        Ok(())
    }

    fn start_lane(
        &self,
        pool: &Pool,
        index: usize,
        is_ending: &Arc<AtomicBool>,
    ) -> io::Result<RemoteJoinHandle<()>> {
        let Settings { lanes, is_fixed, .. } = self.settings;
        // An address of its own keeps the round clear of other programs' ports, and of old rounds'.
        let host = Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(1..255));
        let (dice, scratch) = (self.dice.fork(), Arc::clone(&self.scratch));
        let lane = Lane { index, dice, host, scratch, is_fixed };
        let (only, is_ending) = (self.only, Arc::clone(is_ending));
        let run = async move || {
            for _ in 0..(SCENARIOS_PER_ROUND / lanes).min(16) {
                let scenario = only.unwrap_or_else(|| scenarios::choose(&lane.dice));
                let _under_way = failure::enter(index, scenario.name);
                match (scenario.run)(&lane.fork()).await {
                    Ok(()) => {}
                    // Peers vanish and spawns are refused. Assertions still hold.
                    Err(_) if is_ending.load(SeqCst) => return,
                    Err(error) => failure::fail(format_args!("{}: {error}", scenario.name)),
                }
            }
        };
        let worker = pool.workers()[index % WORKERS].with_priority(self.dice.priority());
        Ok(worker.when_room_blocking(
            move || Box::pin(async move { run().await }),
            Spawner::spawn_local,
        )?)
    }
}

impl Settings {
    fn runtime(self, worker: usize) -> runtime::Builder {
        let builder = runtime::Builder::new()
            .on_panic(|_is_planned| ())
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
        let builder = match self.observed {
            Some(seed) if worker == 0 => observe(builder).shuffle(seed),
            _ => builder,
        };
        if !self.is_fixed {
            return builder.stack_size(STACK).command_capacity(self.commands);
        }
        // Room for every task that waits for another, or they could all wait for ever.
        let room = 8 * self.lanes;
        let capacity = Capacity::new().tasks(2 * room, 1024).stacks(room, STACK);
        builder.capacity(capacity.descriptors(2 * room).commands(self.commands))
    }
}

fn observe(builder: runtime::Builder) -> runtime::Builder {
    let long = Duration::from_micros(500);
    builder
        .metrics()
        .flight_recorder(256)
        .on_long_poll(long, |_| Event::LongPoll.count())
        .watchdog(10 * long, |_| Event::LongPoll.count())
        .on_deadline_miss(|_| Event::DeadlineMiss.count())
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in the round of seed {}: {:?}", self.seed, self.settings)?;
        self.faults.iter().try_for_each(|faults| write!(f, "\nfailing {faults}"))
    }
}
