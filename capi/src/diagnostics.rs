//! Reports of long polls and missed deadlines, and a loop's tasks, metrics and trace as text.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt::Display;
use std::ptr;
use std::time::Duration;

use onbeat::diagnostics::{self, DeadlineMiss, LongPoll, TaskInfo};

use crate::error::{Error, Result, ffi_status};
use crate::handle::Object;
use crate::loop_state::{DiagnosticsConfig, Loop, onbeat_loop};
use crate::raw::{self, UserData};
use crate::time;

/// A task's job ended after its deadline.
pub const ONBEAT_REPORT_MISSED_DEADLINE: c_int = 1;
/// A task held the thread for longer than `long_poll_limit`, with no checkpoint.
pub const ONBEAT_REPORT_LONG_POLL: c_int = 2;
/// A task has held it for `watchdog_limit`, and still does. This report comes on another thread.
pub const ONBEAT_REPORT_STUCK: c_int = 3;

/// The argument of a loop's `on_report`. It is valid until that returns.
#[repr(C)]
pub struct onbeat_report {
    /// An ONBEAT_REPORT_ value.
    kind: c_int,
    /// The task's name, or NULL.
    task_name: *const c_char,
    /// How late the job was, or how long the task held the thread.
    duration: i64,
    /// All of this in one line.
    message: *const c_char,
}

/// Receives a report. Except for ONBEAT_REPORT_STUCK, it runs in the loop, between two tasks.
pub type onbeat_report_fn = Option<extern "C" fn(data: *mut c_void, report: &onbeat_report)>;

/// Receives `length` bytes of UTF-8, followed by a zero byte. They are valid until it returns.
pub type onbeat_text_fn =
    Option<extern "C" fn(data: *mut c_void, text: *const c_char, length: usize)>;

/// A line for each task: its name, form, priority and state, and with `metrics` what it waits for.
pub const ONBEAT_DESCRIBE_TASKS: c_int = 1;
/// A table of latencies, poll times, misses and queue depths, by priority and name. It needs
/// `metrics`.
pub const ONBEAT_DESCRIBE_METRICS: c_int = 2;
/// The newest scheduling events, as JSON that Perfetto opens. It needs `trace_events`.
pub const ONBEAT_DESCRIBE_TRACE: c_int = 3;

/// A caller's `on_report`, with its data.
pub(crate) struct Reporter(extern "C" fn(*mut c_void, &onbeat_report), UserData);

impl Reporter {
    pub(crate) fn new(hook: onbeat_report_fn, data: *mut c_void) -> Result<Self> {
        let hook = hook.ok_or(Error::invalid("a limit for reports needs `on_report`"))?;
        Ok(Self(hook, UserData::new(data, None)))
    }

    pub(crate) fn long_poll(&self, poll: &LongPoll) {
        let mut poll = poll.clone();
        clear_spawn_location(&mut poll.task);
        let kind = if poll.is_ongoing { ONBEAT_REPORT_STUCK } else { ONBEAT_REPORT_LONG_POLL };
        self.report(kind, &poll.task, poll.duration, &poll);
    }

    pub(crate) fn miss(&self, miss: &DeadlineMiss) {
        let mut miss = miss.clone();
        clear_spawn_location(&mut miss.task);
        self.report(ONBEAT_REPORT_MISSED_DEADLINE, &miss.task, miss.late, &miss);
    }

    fn report(&self, kind: c_int, task: &TaskInfo, duration: Duration, message: impl Display) {
        let (name, message) = (task.name.as_deref().map(c_text), c_text(message.to_string()));
        let task_name = name.as_ref().map_or(ptr::null(), |name| name.as_ptr());
        let duration = time::nanos(duration);
        self.0(
            self.1.pointer(),
            &onbeat_report { kind, task_name, duration, message: message.as_ptr() },
        );
    }
}

/// Removes the spawn location, which is always a line of this crate, of no use to a C program.
fn clear_spawn_location(task: &mut TaskInfo) {
    task.spawned_at = None;
}

fn c_text(text: impl Into<Vec<u8>>) -> CString {
    CString::new(text).expect("names come from C strings")
}

/// Calls `take` once with the text that an ONBEAT_DESCRIBE_ value asks for. It can be called from a
/// task or from `on_report`, and it allocates.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_describe(
    r#loop: onbeat_loop,
    what: c_int,
    take: onbeat_text_fn,
    data: *mut c_void,
) -> c_int {
    ffi_status(|| {
        let (state, take) = (Loop::get(r#loop.id)?, raw::callback(take)?);
        let text = c_text(state.enter(|| describe(what, state.diagnostics.get()))?);
        drop(state);
        take(data, text.as_ptr(), text.count_bytes());
        Ok(())
    })
}

fn describe(what: c_int, config: DiagnosticsConfig) -> Result<Vec<u8>> {
    match what {
        ONBEAT_DESCRIBE_TASKS => {
            let mut dump = diagnostics::dump();
            for entry in &mut dump.tasks {
                clear_spawn_location(&mut entry.info);
            }
            // Otherwise the text would suggest a setting that only the Rust API has.
            dump.has_details = true;
            Ok(dump.to_string().into())
        }
        ONBEAT_DESCRIBE_METRICS if config.metrics => Ok(diagnostics::metrics().to_string().into()),
        ONBEAT_DESCRIBE_METRICS => Err(Error::invalid("the loop was made without `metrics`")),
        ONBEAT_DESCRIBE_TRACE if config.trace => {
            let mut json = Vec::new();
            diagnostics::trace().write_to(&mut json)?;
            Ok(json)
        }
        ONBEAT_DESCRIBE_TRACE => Err(Error::invalid("the loop was made without `trace_events`")),
        _ => Err(Error::invalid("`what` is not an ONBEAT_DESCRIBE_ value")),
    }
}
