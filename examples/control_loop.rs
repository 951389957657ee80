//! A 1 kHz control loop that shares one thread with a TCP service and bulk work.
//!
//! It runs twice, without priorities and with them, and shows how late the control ticks were.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use onbeat::net::{TcpListener, TcpStream};
use onbeat::step::Step;
use onbeat::{Priority, Runtime, fiber, task, time};

const PERIOD: Duration = Duration::from_millis(1);
const RUN_TIME: Duration = Duration::from_secs(3);
const CLIENTS: usize = 8;
const BULK_TASKS: usize = 64;
const BULK_JOB: Duration = Duration::from_micros(20);

/// The priorities of the control loop, the service and the bulk work.
type Priorities = [Priority; 3];

struct Report {
    /// Of each tick, sorted.
    lateness: Vec<Duration>,
    ticks_missed: u64,
    requests: u64,
    bulk_jobs: u64,
}

fn main() -> io::Result<()> {
    println!(
        "One thread: a 1 kHz control loop (async task), an echo service (fibers) with {CLIENTS} \
         clients,\nand {BULK_TASKS} bulk tasks (step tasks) that compute for {BULK_JOB:?} at a time.\n"
    );
    println!("Running for {RUN_TIME:?} without priorities...");
    let without = run([Priority::NORMAL; 3])?;
    println!("Running for {RUN_TIME:?} with priorities...\n");
    let with = run([Priority::HIGH, Priority::NORMAL, Priority::LOW])?;
    print_side_by_side([&without, &with]);
    Ok(())
}

fn run([control, service, bulk]: Priorities) -> io::Result<Report> {
    let at = |priority| task::Builder::new().priority(priority);
    let (requests, bulk_jobs) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(0)));

    let (mut lateness, ticks_missed) = Runtime::new()?.block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let addr = listener.local_addr()?;
        at(service).name("service").spawn_fiber(move || serve(&listener))?;
        for _ in 0..CLIENTS {
            at(service).name("client").spawn(ask_for_ever(addr, Rc::clone(&requests)))?;
        }
        for _ in 0..BULK_TASKS {
            let jobs = Rc::clone(&bulk_jobs);
            at(bulk).name("bulk").spawn_step(move |cx| {
                while cx.now().elapsed() < BULK_JOB {}
                jobs.set(jobs.get() + 1);
                Ok(Step::Yield)
            })?;
        }
        io::Result::Ok(at(control).name("control").spawn(control_loop())?.await?)
    })?;
    lateness.sort_unstable();
    Ok(Report { lateness, ticks_missed, requests: requests.get(), bulk_jobs: bulk_jobs.get() })
}

/// Returns how late each tick was, and how many never ran.
async fn control_loop() -> (Vec<Duration>, u64) {
    let (mut lateness, mut missed) = (Vec::with_capacity(4096), 0);
    let (start, mut beat) = (Instant::now(), time::interval(PERIOD));
    while start.elapsed() < RUN_TIME {
        let tick = beat.tick().await;
        // After a miss, count from the first tick that should have run.
        lateness.push(tick.due().elapsed() + PERIOD * tick.missed() as u32);
        missed += tick.missed();
    }
    (lateness, missed)
}

/// Plain blocking-style code. Each connection's fiber inherits the service's priority.
fn serve(listener: &TcpListener) -> io::Result<()> {
    loop {
        let (stream, _) = fiber::wait(listener.accept())??;
        fiber::spawn(move || -> io::Result<()> {
            let (mut stream, mut request) = (fiber::Io::new(stream), [0; 64]);
            loop {
                stream.read_exact(&mut request)?;
                stream.write_all(&request)?;
            }
        })?;
    }
}

async fn ask_for_ever(addr: SocketAddr, answered: Rc<Cell<u64>>) -> io::Result<()> {
    let (stream, mut message) = (TcpStream::connect(addr).await?, [0; 64]);
    loop {
        stream.write_all(&message).await?;
        stream.read_exact(&mut message).await?;
        answered.set(answered.get() + 1);
        time::sleep(Duration::from_micros(700)).await;
    }
}

fn print_side_by_side(reports: [&Report; 2]) {
    const BAR: usize = 24;
    const BOUNDS_US: [u128; 10] = [0, 10, 25, 50, 100, 250, 500, 1_000, 2_500, u128::MAX];

    let row = |label: &str, cell: &dyn Fn(&Report) -> String| {
        let [left, right] = reports.map(cell);
        println!("{label:>16}   {left:<34}{right}");
    };
    println!("{:>16}   {:<34}with priorities", "tick lateness", "without priorities");
    for (&from, &to) in BOUNDS_US.iter().zip(&BOUNDS_US[1..]) {
        let label =
            if to == u128::MAX { format!("over {from} µs") } else { format!("{from}–{to} µs") };
        row(&label, &|Report { lateness, .. }| {
            let count =
                lateness.iter().filter(|late| (from..to).contains(&late.as_micros())).count();
            format!("{count:>5} {}", "█".repeat((count * BAR).div_ceil(lateness.len())))
        });
    }
    println!();
    for (label, percent) in [("median", 50), ("99th percentile", 99), ("worst", 100)] {
        row(label, &|Report { lateness, .. }| {
            format!("{:>5} µs", lateness[(lateness.len() - 1) * percent / 100].as_micros())
        });
    }
    row("ticks missed", &|report| format!("{:>5}", report.ticks_missed));
    row("requests served", &|report| format!("{:>5}", report.requests));
    row("bulk jobs done", &|report| format!("{:>5}", report.bulk_jobs));
}
