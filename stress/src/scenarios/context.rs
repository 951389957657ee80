//! What every scenario is given, and how it reports a failed check.

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use crate::chaos::Dice;

/// Runs one scenario after another, beside the other lanes.
pub struct Lane {
    pub index: usize,
    pub dice: Dice,
    /// A loopback address.
    pub host: Ipv4Addr,
    pub scratch: Arc<Path>,
    /// Whether the workers have a fixed capacity.
    pub is_fixed: bool,
}

impl Lane {
    /// With dice of its own, so that the next scenario does not depend on how this one went.
    pub fn fork(&self) -> Self {
        Self { dice: self.dice.fork(), scratch: Arc::clone(&self.scratch), ..*self }
    }
}

/// Gives an error unless `holds`.
pub fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(otherwise())) }
}
