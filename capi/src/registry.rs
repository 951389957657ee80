//! Lets any thread look up a loop or a pool, whose handle tables are thread-local.

use std::collections::BTreeMap;

use onbeat::__internal::Mutex;

use crate::error::Result;
use crate::handle::{Object, onbeat_id};

/// A process-wide map from a C handle to the object's thread-safe Rust handle.
pub(crate) struct Registry<T>(Mutex<BTreeMap<onbeat_id, T>>);

impl<T: Clone> Registry<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(crate) fn insert(&self, id: onbeat_id, remote: T) {
        self.0.lock().insert(id, remote);
    }

    pub(crate) fn remove(&self, id: onbeat_id) {
        let _dropped_unlocked = self.0.lock().remove(&id);
    }

    pub(crate) fn find<O: Object>(&self, id: onbeat_id) -> Result<T> {
        let found = self.0.lock().get(&id).cloned();
        found.ok_or_else(|| id.missing::<O>())
    }
}
