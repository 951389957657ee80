//! A copy of the flight recorder, and its file: Chrome's Trace Event Format, which Perfetto opens.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process;
use std::time::Duration;

use json_escape::escape_str;

use super::recorder::{Event, PollEnd, PollRecord, Recorder};
use super::snapshot::{PORTION, Snapshot};
use super::{TaskInfo, TaskState};
use crate::io::failed_to;
use crate::sched::{Task, Time};

/// The newest scheduling events of a runtime, as [`trace`](super::trace()) gives them.
///
/// Its file is JSON in the Trace Event Format, for <https://ui.perfetto.dev> or `chrome://tracing`.
/// Each task has a row, the most urgent on top. A slice named `ready` is a wait for the thread, one
/// named for the task is a poll, and a mark shows where a missed deadline lay.
#[derive(Clone)]
pub struct Trace {
    events: Vec<Event>,
    living: Vec<TaskInfo>,
}

impl Trace {
    pub(super) async fn take(recorder: &Recorder, snapshot: Snapshot) -> Self {
        let (sched, recorded) = (&snapshot.sched, recorder.numbers());
        let (now, tasks) = (sched.clock().now(), sched.live_count());
        let under_way = recorder.poll_under_way(now);
        let mut events = Vec::with_capacity(recorded.clone().count() + tasks + 1);
        for first in recorded.clone().step_by(PORTION) {
            recorder.copy(first..recorded.end.min(first + PORTION as u64), &mut events);
            snapshot.pause().await;
        }
        events.extend(under_way);

        let mut living = Vec::with_capacity(tasks);
        let add = |task: Task<'_>| {
            living.push(TaskInfo::of(task));
            if task.public_state() == TaskState::Ready && task.details().ready_at.get() <= now {
                events.push(Event::Poll(PollRecord::of_ready(task, now)));
            }
        };
        snapshot.for_each_task(add).await;

        // The tasks that have ended meanwhile are named by the events of their ends.
        let mut later = Vec::new();
        for first in (recorded.end..recorder.numbers().end).step_by(PORTION) {
            recorder.copy(first..first + PORTION as u64, &mut later);
            events.extend(later.drain(..).filter(|event| matches!(event, Event::End(_))));
            snapshot.pause().await;
        }
        Self { events, living }
    }

    /// Writes the trace to a file, in place of any that is there. This blocks for about a
    /// microsecond an event, so a real-time program leaves it to a [job](crate::blocking::spawn).
    ///
    /// # Errors
    ///
    /// If the file cannot be made or written.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        let saved = File::create(path).and_then(|file| self.write_to(file));
        saved.map_err(|cause| failed_to(format!("save a trace as {}", path.display()), cause))
    }

    /// Writes what [`save`](Self::save) does to `out`, which needs no buffer of its own.
    ///
    /// # Errors
    ///
    /// Those of `out`.
    pub fn write_to(&self, out: impl Write) -> io::Result<()> {
        let (mut out, layout) = (BufWriter::new(out), Layout::of(self));
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        layout.write_headings(&mut out)?;
        for event in &self.events {
            layout.write_event(&mut out, event)?;
        }
        out.write_all(b"\n]}\n")?;
        out.flush()
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").field("events", &self.events.len()).finish_non_exhaustive()
    }
}

/// Where a trace's events go in its file.
struct Layout<'a> {
    process: u32,
    /// Time zero.
    start: Time,
    /// The tasks that have events. Viewers sort rows by their thread numbers, which count from 1.
    rows: Vec<&'a TaskInfo>,
    row_of: HashMap<u64, usize>,
}

impl<'a> Layout<'a> {
    fn of(trace: &'a Trace) -> Self {
        let mut tasks: HashMap<_, _> = trace.living.iter().map(|it| (it.number, it)).collect();
        let (mut start, mut numbers) = (Time::NEVER, Vec::new());
        for event in &trace.events {
            match *event {
                Event::End(ref task) => _ = tasks.insert(task.number, task),
                Event::Poll(PollRecord { number, ready_at: time, .. })
                | Event::Miss { number, noticed: time, .. } => {
                    start = start.min(time);
                    numbers.push(number);
                }
            }
        }
        let mut rows: Vec<_> = numbers.iter().filter_map(|number| tasks.remove(number)).collect();
        rows.sort_unstable_by_key(|task| (Reverse(task.priority), task.number));
        let row_of = rows.iter().enumerate().map(|(row, task)| (task.number, row)).collect();
        Self { process: process::id(), start, rows, row_of }
    }

    fn write_headings(&self, out: &mut impl Write) -> io::Result<()> {
        let process = self.process;
        write!(
            out,
            r#"{{"ph":"M","pid":{process},"name":"process_name","args":{{"name":"onbeat"}}}}"#
        )?;
        for (row, task) in self.rows.iter().enumerate() {
            let (name, number) = (escape_str(label(task)), task.number);
            self.write(
                out,
                row,
                'M',
                "thread_name",
                format_args!(r#""args":{{"name":"{name} #{number}"}}"#),
            )?;
            self.write(
                out,
                row,
                'M',
                "thread_sort_index",
                format_args!(r#""args":{{"sort_index":{row}}}"#),
            )?;
        }
        Ok(())
    }

    fn write_event(&self, out: &mut impl Write, event: &Event) -> io::Result<()> {
        match *event {
            // The task ended while the trace was collected, and that event has been overwritten.
            Event::Poll(PollRecord { number, .. }) | Event::Miss { number, .. }
                if !self.row_of.contains_key(&number) =>
            {
                Ok(())
            }
            Event::Poll(poll) => self.write_poll(out, poll),
            Event::Miss { number, due, noticed, jobs } => {
                let (at, late) = (micros(due - self.start), noticed - due);
                let rest = format_args!(
                    r#""s":"t","ts":{at},"args":{{"late by":"{late:?}","jobs":{jobs}}}"#
                );
                self.write(out, self.row_of[&number], 'i', "missed deadline", rest)
            }
            Event::End(_) => Ok(()),
        }
    }

    fn write_poll(&self, out: &mut impl Write, poll: PollRecord) -> io::Result<()> {
        let PollRecord { number, priority, ready_at, began, ended, end } = poll;
        let row = self.row_of[&number];
        if ready_at < began {
            self.write(out, row, 'X', "ready", self.span(ready_at, began))?;
        }
        let (verb, noun) = match end {
            PollEnd::StillReady => return Ok(()),
            PollEnd::StillRunning => ("still running", ""),
            PollEnd::Ended => ("ended", ""),
            PollEnd::Yielded => ("gave way", ""),
            PollEnd::Waits(noun) => ("waits for ", noun.unwrap_or("a waker")),
        };
        let (task, span) = (self.rows[row], self.span(began, ended));
        let (file, line) = task.spawned_at.map_or(("", 0), |site| (site.file(), site.line()));
        let (form, file) = (task.form, escape_str(file));
        let what = format_args!(
            r#""form":"{form}","priority":"{priority:?}","spawned at":"{file}:{line}""#
        );
        let rest = format_args!(r#"{span},"args":{{{what},"then":"{verb}{noun}"}}"#);
        self.write(out, row, 'X', label(task), rest)
    }

    fn span(&self, from: Time, to: Time) -> impl Display {
        let (at, length) = (micros(from - self.start), micros(to - from));
        fmt::from_fn(move |f| write!(f, r#""ts":{at},"dur":{length}"#))
    }

    /// Writes one record after another. `rest` is the members that its `phase` has.
    fn write(
        &self,
        out: &mut impl Write,
        row: usize,
        phase: char,
        name: &str,
        rest: impl Display,
    ) -> io::Result<()> {
        let (process, thread, name) = (self.process, row + 1, escape_str(name));
        writeln!(out, ",")?;
        write!(out, r#"{{"ph":"{phase}","pid":{process},"tid":{thread},"name":"{name}",{rest}}}"#)
    }
}

fn label(task: &TaskInfo) -> &str {
    task.name.as_deref().unwrap_or(task.form.noun())
}

fn micros(span: Duration) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{}.{:03}", span.as_micros(), span.subsec_nanos() % 1000))
}
