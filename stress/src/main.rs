//! Stress runs of onbeat, for Linux. [`USAGE`] says how to start one.
//!
//! ```text
//! mix, connections  the two kinds of run
//! round             one pool, from its build to its shutdown
//! scenarios/        what runs on the pool, and what must hold
//! supervisor, job   tasks that are cancelled and restarted until their work is done
//! chaos, faults     seeded random choices, disturbed operations and failing system calls
//! lifecycle         checks that a task starts at most once and is dropped exactly once
//! delivery_log      checks that a message arrives exactly once
//! payload           the bytes to send
//! resources         checks for leaks
//! stats, failure    what a run prints when it passes, and when it fails
//! sys/              all the unsafe code
//! ```

mod chaos;
mod connections;
mod delivery_log;
mod failure;
mod faults;
mod job;
mod lifecycle;
mod mix;
mod payload;
mod resources;
mod round;
mod scenarios;
mod stats;
mod supervisor;
mod sys;

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use pico_args::Arguments;

const USAGE: &str = "\
usage: onbeat-stress mix [OPTIONS]
  Mixes every task form and operation over two workers, with cancels, panics and failing system calls.
    --seed N         of the first round; each later one has the next  (default: random)
    --repeat         give every round the same seed, to bring a failure back
    --seconds N      run for at least this long                       (default: 10)
    --operations N   and for at least this many operations            (default: 0)
    --only NAME      run one scenario
    --timeout N      the seconds after which a round has hung         (default: 60)

usage: onbeat-stress connections [OPTIONS]
  Holds connections open and serves them all again and again, in flat memory.
    --count N        (default: 15000)
    --rounds N       how often each is served                         (default: 10)";

fn main() -> ExitCode {
    let Err(error) = run(Arguments::from_env()) else { return ExitCode::SUCCESS };
    eprintln!("onbeat-stress: {error}");
    ExitCode::FAILURE
}

fn run(mut args: Arguments) -> Result<(), Box<dyn Error>> {
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    match args.subcommand()?.as_deref() {
        Some("mix") => {
            let options = mix::Options {
                seed: number(&mut args, "--seed", fastrand::u32(..).into())?,
                repeats: args.contains("--repeat"),
                duration: Duration::from_secs(number(&mut args, "--seconds", 10)?),
                operations: number(&mut args, "--operations", 0)?,
                only: args.opt_value_from_fn("--only", scenarios::named)?,
                timeout: Duration::from_secs(number(&mut args, "--timeout", 60)?),
            };
            finish(args)?;
            Ok(mix::run(&options)?)
        }
        Some("connections") => {
            let count = number(&mut args, "--count", 15_000)?.try_into()?;
            let rounds = number(&mut args, "--rounds", 10)?.try_into()?;
            finish(args)?;
            Ok(connections::serve(count, rounds)?)
        }
        Some(connections::CLIENTS) => {
            Ok(connections::run_clients(args.free_from_str()?, args.free_from_str()?)?)
        }
        _ => Err(format!("name a run\n\n{USAGE}").into()),
    }
}

fn number(args: &mut Arguments, option: &'static str, default: u64) -> Result<u64, String> {
    let given = args.opt_value_from_str(option).map_err(|error| format!("{option}: {error}"))?;
    Ok(given.unwrap_or(default))
}

fn finish(args: Arguments) -> Result<(), String> {
    args.finish().first().map_or(Ok(()), |word| Err(format!("unexpected {word:?}\n\n{USAGE}")))
}
