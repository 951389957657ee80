//! What every scenario is given, and how it reports a failed check.

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use crate::chaos::Chaos;

/// The context of a task that runs scenarios one after another. A round has several runners at
/// once.
pub struct Runner {
    pub index: usize,
    pub chaos: Chaos,
    /// A loopback address.
    pub host: Ipv4Addr,
    pub scratch: Arc<Path>,
    /// Whether the workers have a fixed capacity.
    pub is_fixed: bool,
}

impl Runner {
    /// Copies the context with a forked generator, so that the next scenario's choices do not
    /// depend on how this one went.
    pub fn fork(&self) -> Self {
        Self { chaos: self.chaos.fork(), scratch: Arc::clone(&self.scratch), ..*self }
    }
}

/// Returns an error with the message from `otherwise` unless `holds` is true.
pub fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(otherwise())) }
}
