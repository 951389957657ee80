//! How a subject counts in a comparison.

use serde::Serialize;

/// The part that a subject plays in a row.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Onbeat,
    Peer,
    /// A peer in a mode that the targets leave out. It is shown, but is never the best peer.
    Aside,
    Floor,
}
