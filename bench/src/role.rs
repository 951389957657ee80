//! How a subject counts in a comparison.

use serde::Serialize;

/// The part that a subject plays in a row.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Onbeat,
    Peer,
    /// A figure that is shown for context, such as another size or a spinning mode. It never counts
    /// as the best peer.
    Reference,
    Floor,
}
