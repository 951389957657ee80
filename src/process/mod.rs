//! Child processes.
//!
//! [`Command`] and [`Child`] follow `std::process`. A child is always reaped, also if its `Child` or
//! the whole runtime is dropped first. It inherits none of the runtime's descriptors, and the
//! runtime leaves no signal blocked or ignored. `SIGCHLD` is not used, so it stays the program's.
//!
//! ```
//! # #[cfg(unix)]
//! onbeat::Runtime::new()?.block_on(async {
//!     let output = onbeat::process::Command::new("echo").arg("hello").output().await?;
//!     assert_eq!(output.stdout, b"hello\n");
//!     std::io::Result::Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

mod child;
mod command;
mod exit;
mod launch;
mod pipes;

#[doc(no_inline)]
pub use std::process::{ExitStatus, Output, Stdio};

pub use child::Child;
pub use command::Command;
pub use pipes::{ChildStderr, ChildStdin, ChildStdout};
