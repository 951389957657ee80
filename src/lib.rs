//! A real-time I/O scheduler. One thread runs many network, file, timer, signal and process
//! operations, and the urgent ones run first: an urgent task waits for one poll of another task,
//! not for a round of them all.
//!
//! ```
//! use std::time::Duration;
//!
//! use onbeat::{Priority, Runtime, task, time};
//!
//! let runtime = Runtime::new()?;
//! runtime.block_on(async {
//!     onbeat::spawn(async {
//!         loop {
//!             // Bulk work, which yields as soon as something urgent is due.
//!             task::checkpoint().await;
//!         }
//!     })?;
//!     let control = task::Builder::new().priority(Priority::HIGH).spawn(async {
//!         let mut beat = time::interval(Duration::from_millis(1));
//!         for _ in 0..10 {
//!             beat.tick().await;
//!         }
//!     })?;
//!     control.await?;
//!     std::io::Result::Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```
//!
//! A task can be written in three ways. All share the same queues, [options](task::Builder) and
//! [handle](task::JoinHandle).
//!
//! | form | what it is | start with |
//! |---|---|---|
//! | async task | any `Future`; it need not be `Send` | [`spawn`] |
//! | fiber | a blocking-style closure on its own stack | [`fiber::spawn`] |
//! | step task | a callback that is handed its resume point and the time | [`step::spawn`] |

pub mod blocking;
pub mod compat;
pub mod diagnostics;
pub mod fiber;
pub mod fs;
pub mod io;
pub mod net;
pub mod pool;
pub mod process;
pub mod runtime;
pub mod signal;
pub mod stdio;
pub mod step;
pub mod sync;
pub mod task;
pub mod time;

mod capacity;
mod driver;
mod offload;
mod reactor;
mod sched;
mod stack;
mod sys;
mod util;

/// What the C API's crate shares with this one. It is no part of the public API.
#[doc(hidden)]
pub mod __internal {
    pub use crate::sys::lock::Mutex;
    pub use crate::util::{WaitKey, WakerList, WakerLists};
}

#[doc(inline)]
pub use runtime::Runtime;
pub use sched::Priority;
#[doc(inline)]
pub use task::spawn;

#[cfg(doctest)]
#[path = "../tests/promises/mod.rs"]
mod promises;

/// Makes the tests compile and run the code in the README and the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal,)*) => {$(
            #[doc = include_str!($path)]
            mod $name {}
        )*};
    }

    pages! {
        readme: "../README.md",
        cancellation: "../docs/cancellation.md",
        diagnosing: "../docs/diagnosing.md",
        files: "../docs/files.md",
        memory: "../docs/memory.md",
        network: "../docs/network.md",
        platforms: "../docs/platforms.md",
        processes: "../docs/processes.md",
        scheduling: "../docs/scheduling.md",
        synchronisation: "../docs/synchronisation.md",
        tasks: "../docs/tasks.md",
        testing: "../docs/testing.md",
        threads: "../docs/threads.md",
    }
}
