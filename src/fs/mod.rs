//! Files and directories, without blocking the loop.
//!
//! A read first takes what is in the page cache, straight into its buffer. What has to wait goes to
//! the [`Engine`]: io_uring where the system allows it, and otherwise a pool of threads. Those only
//! ever hold the runtime's own buffers. A runtime that uses no files makes neither.
//!
//! ```
//! use onbeat::fs::{self, File};
//!
//! let path = std::env::temp_dir().join(format!("onbeat-fs-{}", std::process::id()));
//! onbeat::Runtime::new()?.block_on(async {
//!     let mut log = File::create(&path).await?;
//!     log.write_all(b"engine started").await?;
//!     log.sync_data().await?;
//!     log.close().await?;
//!
//!     let mut word = [0; 7];
//!     File::open(&path).await?.read_exact_at(&mut word, 7).await?;
//!     assert_eq!(&word, b"started");
//!     fs::remove_file(&path).await
//! })?;
//! # std::io::Result::Ok(())
//! ```
//!
//! An error of a call that takes a path names the path. Its kind is the system's, and its
//! [`source`](std::error::Error::source) is the system's own error.

mod at_offset;
mod at_position;
mod cursor;
mod dir;
mod file;
mod open;
mod operation;
mod options;
mod path;
mod send;

pub use dir::{DirEntry, ReadDir, read_dir};
pub use file::File;
pub use options::OpenOptions;
pub use path::{
    canonicalize, copy, create_dir, create_dir_all, hard_link, metadata, read, read_link,
    read_to_string, remove_dir, remove_dir_all, remove_file, rename, set_permissions,
    symlink_metadata, try_exists, write,
};
pub use send::Sent;
pub(crate) use send::{send_file, send_file_methods};

use crate::driver;
pub use crate::offload::Engine;

/// The engine of the current runtime, or `None` outside any. See
/// [`Runtime::file_engine`](crate::Runtime::file_engine).
pub fn engine() -> Option<Engine> {
    driver::with(|driver| driver.map(|driver| driver.offload().files.engine()))
}
