//! The flight recorder, and what its file says.

use std::future::pending;
use std::process::Command;

use onbeat::diagnostics::{self, Trace};
use onbeat::{Priority, Runtime, task, time};
use proptest::prelude::any;
use serde_json::Value;

use crate::support::*;

const HOSTILE: &str = "\"}],\\\u{0}\n\u{2028}</script>%s 😀";

fn recording(events: usize) -> Runtime {
    settings().virtual_clock().starvation_share(0).flight_recorder(events).build().unwrap()
}

/// Each row's name, with its slices and marks as `name start+length`, in microseconds.
fn rows(trace: &Trace) -> Vec<(String, Vec<String>)> {
    let mut file = Vec::new();
    trace.write_to(&mut file).unwrap();
    let file: Value = serde_json::from_slice(&file).unwrap();
    let events = file["traceEvents"].as_array().unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let number = |value: &Value| value.as_f64().unwrap_or_default();
    let headings =
        events.iter().filter(|event| event["ph"] == "M" && event["name"] == "thread_name");
    let row = |heading: &Value| {
        let slices = events.iter().filter(|it| it["tid"] == heading["tid"] && it["ph"] != "M");
        let show = |it: &Value| {
            format!("{} {}+{}", text(&it["name"]), number(&it["ts"]), number(&it["dur"]))
        };
        (text(&heading["args"]["name"]), slices.map(show).collect())
    };
    headings.map(row).collect()
}

#[test]
fn a_trace_taken_at_a_miss_shows_the_poll_that_caused_it() {
    each_form(|form| {
        let traces = Log::new();
        let settings = settings().virtual_clock().flight_recorder(100);
        let runtime =
            settings.on_deadline_miss(move |_| traces.push(diagnostics::trace())).build().unwrap();
        runtime.enter(|| {
            form.spawn_with(at(Priority::LOW).name("bulk"), async { time::advance(3 * MS) });
            form.spawn_with(at(Priority::LOWEST).name("starved"), async {});
            form.spawn_with(at(Priority::HIGH).name("control").deadline(MS), async {
                time::sleep(MS).await;
                time::advance(250 * NS);
            });
        });
        runtime.run();
        let rows = rows(&traces.take()[0]);
        let names: Vec<_> = rows.iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["control #3", "bulk #1", "starved #2"]);
        let control =
            ["control 0+0", "ready 1000+2000", "control 3000+0.25", "missed deadline 2000+0"];
        assert_eq!(rows[0].1, control);
        assert_eq!(rows[1].1, ["bulk 0+3000"]);
        assert_eq!(rows[2].1, ["ready 0+3000.25"]);
    });
}

#[test]
fn the_ring_keeps_the_newest_events_and_the_poll_under_way() {
    let trace = recording(2).block_on(async {
        for span in 1..=9 {
            task::yield_now().await;
            time::advance(span * US);
        }
        diagnostics::trace()
    });
    let slices = ["block_on 0+7", "block_on 7+8", "block_on 15+9"].map(str::to_owned);
    assert_eq!(rows(&trace), [("block_on #1".to_owned(), slices.to_vec())]);
}

#[test]
fn a_name_stays_text_and_outlives_its_task_in_a_ring_of_any_size() {
    for_all(100, (any::<String>(), 2..8_usize), |(name, events)| {
        let (runtime, name) = (recording(events), name + HOSTILE);
        let _living = runtime.spawn(pending::<()>());
        runtime.enter(|| task::Builder::new().name(name.clone()).spawn(task::yield_now())).unwrap();
        runtime.run_until_idle();
        let (heading, slices) = rows(&runtime.trace()).pop().unwrap();
        assert_eq!((heading, &slices[0]), (format!("{name} #2"), &format!("{name} 0+0")));
    });
}

#[test]
fn saving_replaces_a_file_and_a_failure_names_the_path() {
    let (folder, trace) = (tempfile::tempdir().unwrap(), recording(1).trace());
    let path = folder.path().join("trace.json");
    std::fs::write(&path, [b'x'; 10_000]).unwrap();
    trace.save(&path).unwrap();
    serde_json::from_slice::<Value>(&std::fs::read(&path).unwrap()).unwrap();
    assert_mentions(trace.save(folder.path().join("nowhere/trace.json")).unwrap_err(), "nowhere");
    assert!(trace.write_to(&mut [0; 8][..]).is_err());
}

#[test]
#[ignore = "needs Node.js, and `npm install` in tests/trace_reader; `.ci/run` does that and runs this"]
fn chromes_devtools_read_the_same_rows_and_slices() {
    let runtime = recording(100);
    for (index, name) in ["plain", HOSTILE, ""].into_iter().enumerate() {
        let work = async {
            time::advance(1500 * NS);
            task::yield_now().await;
            time::advance(US);
        };
        runtime.enter(|| Form::nth(index).spawn_with(task::Builder::new().name(name), work));
    }
    runtime.run();

    let file = tempfile::NamedTempFile::new().unwrap();
    runtime.trace().save(&file).unwrap();
    let reader = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/trace_reader/read.mjs");
    let read = Command::new("node").arg(reader).stdin(file.reopen().unwrap()).output().unwrap();
    assert!(read.status.success(), "{}", String::from_utf8_lossy(&read.stderr));
    type Slice = (String, f64, f64);
    let read: Vec<(String, Vec<Slice>)> = serde_json::from_slice(&read.stdout).unwrap();
    let show = |(name, start, length)| format!("{name} {start}+{length}");
    let read: Vec<_> =
        read.into_iter().map(|(row, it)| (row, it.into_iter().map(show).collect())).collect();
    assert_eq!(read, rows(&runtime.trace()));
    assert_eq!(read[1].0, format!("{HOSTILE} #2"));
}

#[test]
fn the_example_blames_the_planner_and_saves_a_trace() {
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let output = crate::examples::example("missed_deadline").arg(&file).output().unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    assert_mentions(&output, "task #3 \"planner\" (fiber, LOW, from examples");
    assert_mentions(&output, "missed its deadline");
    assert_mentions(std::fs::read_to_string(&file).unwrap(), "control #1");
}
