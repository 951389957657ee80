//! The stack switch: a fiber as a task body, and the running fiber's way back to the loop.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::pin::Pin;
use std::task::Poll;
use std::{fmt, io::Write as _, ptr, thread};

use super::WaitError;
use super::wait_rules::WaitRules;
use crate::driver::{self, Driver};
use crate::sched::{Body, Form, JoinError, Outcome, SpawnError, Task, Time};
use crate::stack::{PooledStack, StackId, StackReservation};
use crate::sys::switch::{Bounds as _, Coroutine, CoroutineResult, Yielder};
use crate::task::Spawnable;
use crate::util::unwind;

thread_local! {
    /// The frame of the innermost fiber that is running.
    static RUNNING: Cell<*const Frame> = const { Cell::new(ptr::null()) };
}

/// What the running fiber, and the fault handler, need to know of it.
struct Frame {
    /// The frame is in this task's body, so it cannot outlive the task. Shorten the lifetime before
    /// use.
    task: Task<'static>,
    /// Lives at the base of the fiber's stack. Null until the fiber has begun.
    yielder: Cell<*const Yielder>,
    /// The stack with its guard. Only the guard can fault.
    addresses: Range<usize>,
    size: usize,
    id: StackId,
    /// On the fiber's stack, like the yielder, so that a fiber's body stays small.
    rules: Cell<*const Cell<WaitRules>>,
}

pub(crate) struct Fiber<F, T> {
    state: State<F, T>,
    stack: StackReservation,
}

enum State<F, T> {
    New(F),
    /// Never dropped, as that would unwind the fiber.
    Started(ManuallyDrop<Coroutine<thread::Result<T>>>, Frame),
    Ended,
}

/// Nothing points into a `Fiber` while it is suspended.
impl<F, T> Unpin for Fiber<F, T> {}

impl<F: FnOnce() -> T, T> Spawnable for Fiber<F, T> {
    type Work = F;
    type Resources = StackReservation;

    #[inline]
    fn stack_bytes(driver: &Driver, asked: Option<usize>) -> Option<usize> {
        // The closure and its result are copied up to eight times on the stack in a debug build. That
        // must leave at least half of it for the fiber's own frames.
        let least = (size_of::<F>() + size_of::<T>()).saturating_mul(2 * 8);
        Some(asked.unwrap_or(driver.stacks().default_size()).max(least))
    }

    #[inline]
    fn reserve(driver: &Driver, asked: Option<usize>) -> Result<StackReservation, SpawnError> {
        let bytes = Self::stack_bytes(driver, asked).unwrap_or_default();
        driver.stacks().reserve(bytes, check_overflow)
    }

    #[inline]
    fn new(work: F, stack: StackReservation) -> Self {
        Self { state: State::New(work), stack }
    }
}

impl<F: FnOnce() -> T, T> Body for Fiber<F, T> {
    type Output = T;

    const FORM: Form = Form::Fiber;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, task: Task<'_>) -> Poll<Outcome<T>> {
        // `corosensei` takes only small closures, so the fiber fetches its own from here.
        let work = Cell::new(None);
        if let State::New(_) = self.state {
            let State::New(new) = mem::replace(&mut self.state, State::Ended) else {
                unreachable!()
            };
            work.set(Some(new));
            let PooledStack { stack, id } = self.stack.take();
            let frame = Frame {
                // SAFETY: the frame is dropped with the body, while the task keeps its scheduler. A
                // copy on the fiber's stack is used only during a poll.
                task: unsafe { mem::transmute::<Task<'_>, Task<'static>>(task) },
                yielder: Cell::new(ptr::null()),
                rules: Cell::new(ptr::null()),
                addresses: stack.limit().get()..stack.base().get(),
                size: self.stack.size(),
                id,
            };
            let work = &raw const work;
            let entry = move |yielder: &Yielder, ()| {
                // SAFETY: this runs during the first `resume`, below, while both are alive.
                let (frame, work) = unsafe { (&*RUNNING.get(), &*work) };
                let rules = Cell::new(WaitRules::NONE);
                frame.yielder.set(yielder);
                frame.rules.set(&rules);
                unwind::catch(|| work.take().expect("set just before")())
            };
            // SAFETY: the coroutine is resumed only through `self`, whose type keeps the borrows of
            // `F` and `T` alive. If it is given up, its stack is leaked and never runs again.
            let coroutine = unsafe { Coroutine::with_stack_unchecked(stack, entry) };
            self.state = State::Started(ManuallyDrop::new(coroutine), frame);
        }
        let State::Started(coroutine, frame) = &mut self.state else { unreachable!() };

        let outer = RUNNING.replace(frame);
        let resumed = coroutine.resume(());
        RUNNING.set(outer);

        let CoroutineResult::Return(result) = resumed else { return Poll::Pending };
        if let State::Started(coroutine, Frame { id, .. }) =
            mem::replace(&mut self.state, State::Ended)
        {
            self.stack.give_back(PooledStack {
                stack: ManuallyDrop::into_inner(coroutine).into_stack(),
                id,
            });
        }
        Poll::Ready(result.map_err(|payload| JoinError::panicked(task.name(), payload)))
    }

    #[inline]
    fn must_run_to_end(&self) -> bool {
        matches!(self.state, State::Started(..))
    }
}

impl<F, T> Drop for Fiber<F, T> {
    /// A fiber that would not end is leaked with its stack, which other code may still point into.
    /// Only shutdown may do that, or its scope's tasks would outlive what they borrow. So nothing
    /// between the scheduler and `resume` may unwind.
    #[inline]
    fn drop(&mut self) {
        if let State::Started(_, frame) = &self.state {
            self.stack.forget_leaked();
            let name = Name(frame.task);
            let _ = writeln!(
                std::io::stderr(),
                "onbeat: {name} ignored its cancellation, and was leaked"
            );
        }
    }
}

/// The right to suspend the fiber that is running. It must stay on that fiber's stack: `fiber/`
/// keeps it only in locals, and nothing else can name it.
pub(super) struct Running {
    task: Task<'static>,
    yielder: *const Yielder,
    rules: *const Cell<WaitRules>,
}

impl Running {
    #[inline]
    pub(super) fn get() -> Result<Self, WaitError> {
        // SAFETY: the pointer is set only during `resume`, while the frame is borrowed.
        let frame = unsafe { RUNNING.get().as_ref() };
        // A fiber that has entered another runtime must leave it before it suspends.
        let is_current = |frame: &&Frame| {
            driver::with(|driver| driver.and_then(Driver::current_task) == Some(frame.task))
        };
        let frame = frame.filter(is_current).ok_or(WaitError::NotInFiber)?;
        Ok(Self { task: frame.task, yielder: frame.yielder.get(), rules: frame.rules.get() })
    }

    #[inline]
    pub(super) fn task(&self) -> Task<'_> {
        self.task
    }

    #[inline]
    fn rules_cell(&self) -> &Cell<WaitRules> {
        // SAFETY: we are on the fiber's stack, at whose base the cell lives.
        unsafe { &*self.rules }
    }

    #[inline]
    pub(super) fn rules(&self) -> WaitRules {
        self.rules_cell().get()
    }

    #[inline]
    pub(super) fn has_rules(&self) -> bool {
        let rules = self.rules();
        rules.deadline != Time::NEVER || rules.is_shielded || rules.forbidden > 0
    }

    pub(super) fn edit_rules(&self, edit: impl FnOnce(&mut WaitRules)) {
        let mut rules = self.rules();
        edit(&mut rules);
        self.rules_cell().set(rules);
    }

    /// Returns to the loop, until the task is polled again.
    #[inline]
    pub(super) fn suspend(&self) -> Result<(), WaitError> {
        if is_unwinding() {
            return Err(WaitError::Panicking);
        }
        self.suspend_regardless();
        Ok(())
    }

    #[inline]
    pub(super) fn suspend_regardless(&self) {
        // SAFETY: we are on the fiber's stack, at whose base the yielder lives.
        unsafe { &*self.yielder }.suspend(());
    }
}

/// Whether the running fiber is unwinding from a panic.
#[inline]
pub(super) fn is_unwinding() -> bool {
    thread::panicking()
        && !driver::with(|driver| driver.is_some_and(|driver| driver.owner_is_unwinding()))
}

/// Runs in a fault handler, so it neither allocates nor locks.
pub(crate) fn check_overflow(address: Option<usize>, abort: fn(fmt::Arguments<'_>) -> !) {
    // SAFETY: as in `Running::get`.
    if let Some(frame) = unsafe { RUNNING.get().as_ref() }
        && address.is_none_or(|address| frame.addresses.contains(&address))
    {
        abort(format_args!(
            "onbeat: {} overflowed its stack of {} bytes ({} KiB); \
             `task::Builder::stack_size` gives it more\n",
            Name(frame.task),
            frame.size,
            frame.size / 1024
        ));
    }
}

struct Name<'a>(Task<'a>);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.with_name(|name| match name {
            Some(name) => write!(f, "fiber {name:?}"),
            None => f.write_str("an unnamed fiber"),
        })
    }
}
