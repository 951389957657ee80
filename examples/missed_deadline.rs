//! From a missed deadline to its cause: a 1 kHz loop beside two bulk tasks, one of which computes for
//! 3 ms with no checkpoint.
//!
//! `missed_deadline [FILE]` prints the reports, and saves a trace of the worst miss for Perfetto.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{env, io};

use onbeat::diagnostics::{self, DeadlineMiss, Trace};
use onbeat::{Priority, Runtime, fiber, task, time};

const MS: Duration = Duration::from_millis(1);
const US: Duration = Duration::from_micros(1);

fn main() -> io::Result<()> {
    let path = env::args_os().nth(1).unwrap_or_else(|| "trace.json".into());
    let worst = Rc::new(RefCell::new(None::<(Duration, Trace)>));
    let kept = Rc::clone(&worst);
    let keep_if_worst = move |miss: &DeadlineMiss| {
        println!("{miss}");
        if kept.borrow().as_ref().is_none_or(|(late, _)| miss.late > *late) {
            kept.replace(Some((miss.late, diagnostics::trace())));
        }
    };
    let runtime = Runtime::builder()
        .metrics()
        .flight_recorder(24)
        .on_long_poll(500 * US, |poll| println!("{poll}"))
        .on_deadline_miss(keep_if_worst)
        .build()?;

    let planner = runtime.enter(|| {
        let urgent = task::Builder::new().priority(Priority::HIGH).deadline(500 * US);
        urgent.name("control").spawn(control())?;
        task::Builder::new().name("telemetry").spawn(telemetry())?;
        task::Builder::new().name("planner").priority(Priority::LOW).spawn_fiber(planner)
    })?;
    runtime.block_on(planner)??;
    runtime.run_for(2 * MS);

    print!("\n{}\n{}", runtime.metrics(), runtime.dump());
    if let Some((_, trace)) = worst.take() {
        trace.save(&path)?;
        println!("\nOpen {} in https://ui.perfetto.dev", path.display());
    }
    Ok(())
}

async fn control() {
    let mut beat = time::interval(MS);
    loop {
        beat.tick().await;
        compute(150 * US);
    }
}

/// Long work that does no harm, as it has checkpoints.
async fn telemetry() {
    loop {
        time::sleep(MS).await;
        for _ in 0..50 {
            compute(20 * US);
            task::checkpoint().await;
        }
    }
}

fn planner() -> io::Result<()> {
    fiber::sleep(30 * MS)?;
    compute(3 * MS);
    Ok(())
}

fn compute(span: Duration) {
    let start = Instant::now();
    while start.elapsed() < span {}
}
