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

mod read_relay;
mod reader;
mod relay;
mod write_relay;
mod writer;

use std::sync::{Arc, LazyLock};

use read_relay::ReadRelay;
pub use reader::Reader;
use write_relay::{WriteHandle, WriteRelay};
pub use writer::Writer;

use crate::io::Source;
use crate::sys::stdio::{self as sys, Direct, Output};

static READ_RELAY: LazyLock<Arc<ReadRelay>> =
    LazyLock::new(|| Arc::new(ReadRelay::new(sys::read_blocking)));

/// One queue for both outputs, which are often the same file.
static WRITE_RELAY: LazyLock<Arc<WriteRelay>> = LazyLock::new(|| {
    extern "C" fn drain() {
        WRITE_RELAY.block_until_written();
    }
    crate::sys::at_exit(drain);
    Arc::new(WriteRelay::new(sys::write_all_blocking))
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
    Reader { route: Route::choose(READ_RELAY.is_busy(), Direct::input, Arc::clone(&READ_RELAY)) }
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
    let handle = WriteHandle::new(Arc::clone(&WRITE_RELAY), output);
    Writer { route: Route::choose(WRITE_RELAY.is_busy(output), || Direct::output(output), handle) }
}
