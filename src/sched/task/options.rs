//! What a task is spawned with.

use std::borrow::Cow;
use std::panic::Location;
use std::time::Duration;

use crate::sched::{CancelToken, Priority, Time};

/// Where in the source a task was spawned.
pub(crate) type Site = &'static Location<'static>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// `None` takes the spawning task's.
    pub(crate) priority: Option<Priority>,
    pub(crate) site: Option<Site>,
    /// Grouped, so that one test tells a spawn that it has none of them.
    pub(super) rare: Option<RareOptions>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RareOptions {
    pub(crate) name: Option<Cow<'static, str>>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) deadline_at: Option<Time>,
    pub(crate) at_front: bool,
    pub(crate) token: Option<CancelToken>,
}

impl Options {
    #[inline]
    pub(crate) fn at(site: Site) -> Self {
        Self { priority: None, site: Some(site), rare: None }
    }

    pub(crate) fn has_rare(&self) -> bool {
        self.rare.is_some()
    }

    #[inline]
    pub(crate) fn rare(&mut self) -> &mut RareOptions {
        self.rare.get_or_insert_default()
    }
}
