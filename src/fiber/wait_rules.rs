//! A fiber's timeouts, shields and bans on suspending, as its waits see them.

use crate::sched::Time;

/// What the scopes around a fiber's code say about its waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct WaitRules {
    /// The earliest timeout that is in force.
    pub(super) deadline: Time,
    /// When a wait failed because of that. All later ones fail too.
    pub(super) timed_out_at: Option<Time>,
    pub(super) is_shielded: bool,
    /// How many guards forbid suspension.
    pub(super) forbidden: u32,
}

impl WaitRules {
    pub(super) const NONE: Self =
        Self { deadline: Time::NEVER, timed_out_at: None, is_shielded: false, forbidden: 0 };
}
