//! A loop's settings, and its fixed capacity.

use std::ffi::c_void;

use libc::ssize_t;
use onbeat::runtime::{Builder, Capacity};

use crate::diagnostics::{Reporter, onbeat_report_fn};
use crate::error::{Error, Result, ffi_value};
use crate::handle::Object;
use crate::io::socket::Socket;
use crate::loop_state::DiagnosticsConfig;
use crate::task::lifecycle::Task;
use crate::task::semaphore::Semaphore;
use crate::{raw, time};

/// The size of a slot in a fixed capacity. It fits any task that this crate spawns, and any future
/// that its steps wait on.
const SLOT_BYTES: usize = 640;
const DEFAULT_STACK_BYTES: usize = 256 * 1024;

/// The settings of a loop.
#[repr(C)]
pub struct onbeat_loop_options {
    /// The sizeof this struct.
    size: usize,
    /// The bytes of a fiber's stack, rounded up. The default is 256 KiB.
    stack_size: usize,
    /// How long a fiber may run through checkpoints before it yields to tasks of the same priority.
    /// The default is 1 ms.
    time_slice: i64,
    /// Wakes this long before each timer and spins for the rest, which trades CPU for latency.
    spin_before_timer: i64,
    /// Keeps polling for this long before sleeping, which trades CPU for latency.
    poll_before_sleep: i64,
    /// If not zero, urgent work may starve the rest. By default they get 5 % of the time.
    strict_priorities: usize,
    /// The most threads that run onbeat_run_blocking jobs. The default is 16 for each priority.
    blocking_threads: usize,
    /// If not zero, the capacity is fixed, and allocated at once. A task beyond it is -ENOMEM.
    /// Fibers, running timers and posts count as tasks.
    max_tasks: usize,
    /// How many of `max_tasks` can be fibers.
    max_fibers: usize,
    /// How many descriptors a fixed capacity can have in use. The next is -EMFILE.
    max_descriptors: usize,
    /// Where a fixed capacity keeps tasks and stacks, at any alignment. Leave it alone until
    /// onbeat_loop_destroy has returned zero.
    memory: *mut c_void,
    /// The bytes at `memory`: at least what onbeat_loop_footprint says.
    memory_size: usize,
    /// If not zero, keeps metrics, and what each task waits for. See onbeat_loop_describe.
    metrics: usize,
    /// How many of the newest scheduling events to keep for a trace, at 72 bytes each.
    trace_events: usize,
    /// Called for each missed deadline, and for each task that exceeds one of the two limits below.
    on_report: onbeat_report_fn,
    /// For `on_report`. It must last until onbeat_loop_destroy has returned.
    report_data: *mut c_void,
    /// If not zero, a task that holds the thread for longer is reported afterwards.
    long_poll_limit: i64,
    /// If not zero, starts a thread that reports such a task while it is still stuck. The least is
    /// 100 microseconds.
    watchdog_limit: i64,
    /// If not zero, the thread does not ask Linux for a short time slice. That lets its wake-ups
    /// preempt computing threads, but some system call filters kill for `sched_setattr`.
    keeps_os_slice: usize,
}

impl onbeat_loop_options {
    /// # Safety
    ///
    /// `memory` is null, or nothing else uses it for as long as the runtime does.
    pub(crate) unsafe fn builder(&self) -> Result<Builder> {
        let mut builder = Builder::new()
            .spin_before_timer(time::duration(self.spin_before_timer)?)
            .poll_before_sleep(time::duration(self.poll_before_sleep)?);
        if let Some(slice) = time::optional_duration(self.time_slice)? {
            builder = builder.time_slice(slice);
        }
        if self.stack_size != 0 {
            builder = builder.stack_size(self.stack_size);
        }
        builder = builder.short_os_slice(self.keeps_os_slice == 0);
        if self.strict_priorities != 0 {
            builder = builder.starvation_share(0);
        }
        if self.blocking_threads != 0 {
            builder = builder.blocking_threads(self.blocking_threads);
        }
        builder = self.with_diagnostics(builder)?;
        let Some(capacity) = self.capacity()? else { return Ok(builder) };
        if self.has_memory() {
            let footprint = capacity.footprint()?;
            if self.memory_size < footprint.tasks + footprint.stacks {
                return Err(Error::invalid("`memory_size` is less than onbeat_loop_footprint"));
            }
            // SAFETY: the caller upholds this function's contract.
            let memory = unsafe { raw::items_mut(self.memory.cast(), self.memory_size) }?;
            let (tasks, stacks) = memory.split_at_mut(footprint.tasks);
            builder = builder.task_region(tasks);
            if footprint.stacks != 0 {
                builder = builder.stack_region(stacks);
            }
        }
        Ok(builder.capacity(capacity))
    }

    fn with_diagnostics(&self, mut builder: Builder) -> Result<Builder> {
        let reporter = || Reporter::new(self.on_report, self.report_data);
        if self.diagnostics_config().metrics {
            builder = builder.metrics();
        }
        if self.diagnostics_config().trace {
            builder = builder.flight_recorder(self.trace_events);
        }
        if let Ok(reporter) = reporter() {
            builder = builder.on_deadline_miss(move |miss| reporter.miss(miss));
        }
        if let Some(limit) = time::optional_duration(self.long_poll_limit)? {
            let reporter = reporter()?;
            builder = builder.on_long_poll(limit, move |poll| reporter.long_poll(poll));
        }
        if let Some(limit) = time::optional_duration(self.watchdog_limit)? {
            let reporter = reporter()?;
            builder = builder.watchdog(limit, move |poll| reporter.long_poll(poll));
        }
        Ok(builder)
    }

    pub(crate) fn diagnostics_config(&self) -> DiagnosticsConfig {
        DiagnosticsConfig { metrics: self.metrics != 0, trace: self.trace_events != 0 }
    }

    pub(crate) fn has_memory(&self) -> bool {
        !self.memory.is_null() || self.memory_size != 0
    }

    /// Preallocates the handle tables for a fixed capacity.
    pub(crate) fn reserve_handles(&self) {
        if self.max_tasks != 0 {
            // A spawn takes a handle before the runtime can refuse it, so one more is needed.
            Task::reserve(self.max_tasks + 1, 0);
            Socket::reserve(self.max_descriptors, self.max_tasks);
            Semaphore::reserve(0, self.max_tasks);
        }
    }

    fn capacity(&self) -> Result<Option<Capacity>> {
        if self.max_tasks == 0 {
            if self.max_fibers != 0 || self.max_descriptors != 0 || self.has_memory() {
                return Err(Error::invalid("a fixed capacity needs `max_tasks`"));
            }
            return Ok(None);
        }
        let stack_size = if self.stack_size == 0 { DEFAULT_STACK_BYTES } else { self.stack_size };
        let capacity = Capacity::new()
            .tasks(self.max_tasks, SLOT_BYTES)
            .scratch(self.max_tasks, SLOT_BYTES)
            .stacks(self.max_fibers, stack_size)
            .descriptors(self.max_descriptors);
        Ok(Some(capacity))
    }
}

/// Returns the bytes of `memory` that these options need. The loop's own tables are on the heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_loop_footprint(options: *const onbeat_loop_options) -> ssize_t {
    ffi_value(|| {
        // SAFETY: the header requires `options` to be null or valid for its `size`.
        let capacity = unsafe { raw::options(options) }?.capacity()?;
        let footprint = capacity.ok_or(Error::invalid("`max_tasks` is not set"))?.footprint()?;
        Ok((footprint.tasks + footprint.stacks).cast_signed())
    })
}
