//! Measures how late a 1 kHz task runs while another starts children, in each of the two ways.
//!
//! `cargo run --release --example spawn_cost [PROGRAM]`

use std::time::{Duration, Instant};
use std::{env, io};

use onbeat::process::Command;
use onbeat::{Priority, Runtime, task, time};

const TICKS: usize = 5000;

#[derive(Clone, Copy, Debug)]
enum Way {
    Idle,
    Spawn,
    SpawnAsync,
}

fn main() -> io::Result<()> {
    let program = env::args_os().nth(1).unwrap_or_else(|| "true".into());
    for way in [Way::Idle, Way::Spawn, Way::SpawnAsync] {
        let mut command = Command::new(&program);
        let (mut lateness, mut calls) = Runtime::new()?.block_on(async {
            let control = task::Builder::new().priority(Priority::HIGH).spawn(tick())?;
            let mut calls = Vec::new();
            while !control.is_finished() {
                // Not a whole number of ticks, so that starts meet every phase of the beat.
                time::sleep(Duration::from_micros(2300)).await;
                let began = Instant::now();
                let mut child = match way {
                    Way::Idle => continue,
                    Way::Spawn => command.spawn()?,
                    Way::SpawnAsync => command.spawn_async().await?,
                };
                calls.push(began.elapsed());
                child.wait().await?;
            }
            io::Result::Ok((control.await?, calls))
        })?;
        println!("{way:?}\n  tick late by {}", summary(&mut lateness));
        if !calls.is_empty() {
            println!("  a start took {}", summary(&mut calls));
        }
    }
    Ok(())
}

async fn tick() -> Vec<Duration> {
    let mut beat = time::interval(Duration::from_millis(1));
    let mut lateness = Vec::with_capacity(TICKS);
    for _ in 0..TICKS {
        lateness.push(beat.tick().await.due().elapsed());
    }
    lateness
}

fn summary(samples: &mut [Duration]) -> String {
    samples.sort_unstable();
    let [p50, p90, p99] = [50, 90, 99].map(|rank| samples[samples.len() * rank / 100].as_micros());
    format!("p50 {p50} µs, p90 {p90} µs, p99 {p99} µs")
}
