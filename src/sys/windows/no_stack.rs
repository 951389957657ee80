//! Windows on ARM, where `corosensei` cannot switch stacks. No stack can be made, so spawning a
//! fiber fails with `Unsupported`, and the rest is never reached.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::io;

/// Not an empty `enum`, or the code that takes one would be reported as unreachable.
pub(crate) struct Stack(Infallible);

pub(crate) struct Extent(Infallible);

pub(crate) fn stride(size: usize) -> Option<usize> {
    Some(size)
}

pub(crate) fn region_slack() -> usize {
    0
}

pub(crate) fn map(_: usize, _: usize, _: &mut Vec<Stack>) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "Windows on ARM has no fibers"))
}

pub(crate) fn place(
    _: &mut &'static mut [u8],
    size: usize,
    count: usize,
    stacks: &mut Vec<Stack>,
) -> io::Result<()> {
    map(size, count, stacks)
}

pub(crate) fn extent(stack: &Stack) -> Extent {
    match stack.0 {}
}

pub(crate) fn touch(stack: &mut Stack) -> io::Result<()> {
    match stack.0 {}
}

pub(crate) fn discard(stack: &mut Stack, _: usize) {
    match stack.0 {}
}

impl Extent {
    pub(crate) fn high_water(&self) -> usize {
        match self.0 {}
    }
}

/// The parts of `corosensei` that fibers name.
pub(crate) mod switch {
    use std::marker::PhantomData;
    use std::num::NonZeroUsize;

    use super::Stack;

    pub(crate) const IS_POSSIBLE: bool = false;

    pub(crate) trait Bounds {
        fn base(&self) -> NonZeroUsize;
        fn limit(&self) -> NonZeroUsize;
    }

    impl Bounds for Stack {
        fn base(&self) -> NonZeroUsize {
            match self.0 {}
        }

        fn limit(&self) -> NonZeroUsize {
            match self.0 {}
        }
    }

    pub(crate) struct Coroutine<T>(Stack, PhantomData<T>);

    pub(crate) enum Yielder {}

    #[expect(dead_code, reason = "nothing is resumed")]
    pub(crate) enum CoroutineResult<T> {
        Yield(()),
        Return(T),
    }

    impl<T> Coroutine<T> {
        pub(crate) unsafe fn with_stack_unchecked(
            stack: Stack,
            _: impl FnOnce(&Yielder, ()) -> T,
        ) -> Self {
            match stack.0 {}
        }

        pub(crate) fn resume(&mut self, (): ()) -> CoroutineResult<T> {
            match self.0.0 {}
        }

        pub(crate) fn into_stack(self) -> Stack {
            self.0
        }
    }

    impl Yielder {
        pub(crate) fn suspend(&self, (): ()) {
            match *self {}
        }
    }
}
