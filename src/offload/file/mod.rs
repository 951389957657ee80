//! File operations that have to wait: in io_uring if there is a ring and it has room, and otherwise
//! on the file pool's threads, which take them by urgency.

mod detached_ops;
mod engine;
mod op;
mod op_state;
mod open_file;

pub(crate) use detached_ops::FILE;
pub use engine::Engine;
pub(crate) use engine::{FileConfig, FileEngine};
pub(crate) use op::FileOp;
pub(crate) use open_file::OpenFile;
