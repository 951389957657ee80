//! Lets any thread look up a loop or a pool, whose handle tables are thread-local.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use crate::error::Result;
use crate::handle::{Object, onbeat_id};

/// A process-wide map from a C handle to the object's thread-safe Rust handle.
pub(crate) struct Registry<T>(RwLock<BTreeMap<onbeat_id, T>>);

impl<T: Clone> Registry<T> {
    pub(crate) const fn new() -> Self {
        Self(RwLock::new(BTreeMap::new()))
    }

    pub(crate) fn insert(&self, id: onbeat_id, remote: T) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(id, remote);
    }

    pub(crate) fn remove(&self, id: onbeat_id) {
        let _dropped_unlocked = self.0.write().unwrap_or_else(PoisonError::into_inner).remove(&id);
    }

    pub(crate) fn find<O: Object>(&self, id: onbeat_id) -> Result<T> {
        let found = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&id).cloned();
        found.ok_or_else(|| id.missing::<O>())
    }
}
