//! Standard input, output and error, whatever they are connected to.
//!
//! Other processes share these descriptors, so their flags are never changed. On Linux, a pipe or a
//! terminal is opened again for this handle alone, a socket is used with per-call flags, and both
//! wait in the loop like any other I/O. Everything else, regular files included, is *relayed*: one
//! thread makes the blocking reads, and one the writes. Each starts at its first use, and neither
//! keeps the program from ending.
//!
//! A closed stream reads as empty and discards what is written, as in `std`. The buffers of
//! `std::io::stdin` and `print!` are separate from these handles.
//!
//! ```no_run
//! use std::io::{BufRead, BufReader, Write};
//!
//! use onbeat::{fiber, stdio};
//!
//! fn shout() -> std::io::Result<()> {
//!     let mut out = fiber::Io::new(stdio::stdout());
//!     for line in BufReader::new(fiber::Io::new(stdio::stdin())).lines() {
//!         writeln!(out, "{}", line?.to_uppercase())?;
//!     }
//!     out.flush()
//! }
//! ```

mod inlet;
mod outlet;
mod reader;
mod relay;
mod writer;

use std::sync::{Arc, LazyLock};

use inlet::Inlet;
use outlet::{Outlet, Tap};
pub use reader::Reader;
pub use writer::Writer;

use crate::io::Source;
use crate::sys::stdio::{self as sys, Direct, Output};

static INLET: LazyLock<Arc<Inlet>> = LazyLock::new(|| Arc::new(Inlet::new(sys::read_blocking)));

/// One queue for both outputs, which are often the same file.
static OUTLET: LazyLock<Arc<Outlet>> = LazyLock::new(|| {
    extern "C" fn drain() {
        OUTLET.block_until_written();
    }
    crate::sys::at_exit(drain);
    Arc::new(Outlet::new(sys::write_all_blocking))
});

/// How a handle reaches its stream.
enum Route<R> {
    Direct(Source<Direct>),
    Relayed(R),
}

impl<R> Route<R> {
    /// A stream that is usually direct is relayed when descriptors run short. So that later handles
    /// do not overtake the relay, they use it too while it `is_busy`.
    fn choose(is_busy: bool, open: impl FnOnce() -> Option<Direct>, relay: R) -> Self {
        let direct = if is_busy { None } else { open() };
        direct.and_then(|it| Source::new(it).ok()).map_or(Self::Relayed(relay), Self::Direct)
    }

    fn is_relayed(&self) -> bool {
        matches!(self, Self::Relayed(_))
    }
}

/// A handle to standard input. Making one takes a few system calls, so keep it in a loop.
pub fn stdin() -> Reader {
    Reader { route: Route::choose(INLET.is_busy(), Direct::input, Arc::clone(&INLET)) }
}

/// A handle to standard output. Making one takes a few system calls, so keep it in a loop.
pub fn stdout() -> Writer {
    writer(Output::Stdout)
}

/// A handle to standard error. Making one takes a few system calls, so keep it in a loop.
pub fn stderr() -> Writer {
    writer(Output::Stderr)
}

fn writer(output: Output) -> Writer {
    let tap = Tap::new(Arc::clone(&OUTLET), output);
    Writer { route: Route::choose(OUTLET.is_busy(output), || Direct::output(output), tap) }
}
