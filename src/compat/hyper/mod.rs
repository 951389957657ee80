//! What hyper 1 asks of a runtime, as server or client, over HTTP/1 or HTTP/2.
//!
//! | hyper asks for | pass it |
//! |---|---|
//! | a connection | [`Io::new(stream)`](Io::new) |
//! | an executor, for HTTP/2 | [`Executor::new()`] |
//! | a timer, for its timeouts and keep-alive pings | [`Timer`] |

mod executor;
mod io;
mod timer;

pub use executor::Executor;
pub use io::Io;
pub use timer::Timer;
