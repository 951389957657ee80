//! How an operation says what its task waits for, so that a dump or a trace can show it.
//!
//! The scheduler has no list of these. Each operation declares a `static` [`WaitKind`], and
//! `diagnostics` maps those to its public enum.

use std::ptr;
use std::task::Poll;

use super::{TaskRef, Time, with_current};
use crate::sys::RawDescriptor;

/// One kind of thing to wait for. Two are the same only if they are the same `static`.
#[derive(Debug)]
pub(crate) struct WaitKind {
    /// Follows the words "waits for".
    pub(crate) noun: &'static str,
}

/// Which one of its kind a task waits for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    None,
    Time(Time),
    Descriptor(RawDescriptor),
    Task(TaskRef),
    Holder { task: TaskRef, has_guard: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct WaitReason {
    pub(crate) kind: &'static WaitKind,
    pub(crate) subject: Subject,
}

impl WaitKind {
    pub(crate) const fn new(noun: &'static str) -> Self {
        Self { noun }
    }

    #[inline]
    pub(crate) fn on(&'static self, subject: Subject) -> WaitReason {
        WaitReason { kind: self, subject }
    }

    #[inline]
    pub(crate) fn reason(&'static self) -> WaitReason {
        self.on(Subject::None)
    }

    /// Notes that the running task, if there is one, waits for this.
    #[inline]
    pub(crate) fn note(&'static self) {
        with_current(|sched| {
            if let Some(sched) = sched {
                sched.note_wait(|| self.reason());
            }
        });
    }

    #[inline]
    pub(crate) fn note_if_pending<T>(&'static self, polled: Poll<T>) -> Poll<T> {
        if polled.is_pending() {
            self.note();
        }
        polled
    }
}

impl PartialEq for WaitKind {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}
