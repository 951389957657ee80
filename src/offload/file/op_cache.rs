//! Finished transfers' records and buffers, kept for the next ones.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::transfer::Record;
use crate::sys::file::Buffer;

/// The most memory that stays behind after a burst.
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct OpCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    items: Vec<(Arc<Record>, Buffer)>,
    bytes: usize,
}

impl OpCache {
    pub(super) fn take(self: &Arc<Self>) -> (Arc<Record>, Buffer) {
        let mut shelf = self.lock();
        let spare = shelf.items.pop().inspect(|(_, buffer)| shelf.bytes -= weight(buffer));
        spare.unwrap_or_else(|| (Arc::new(Record::new(Arc::downgrade(self))), Buffer::default()))
    }

    pub(super) fn put(&self, record: Arc<Record>, buffer: Buffer) {
        let mut shelf = self.lock();
        if shelf.bytes + weight(&buffer) <= MOST_BYTES {
            shelf.bytes += weight(&buffer);
            shelf.items.push((record, buffer));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Cached> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn weight(buffer: &Buffer) -> usize {
    size_of::<Record>() + buffer.footprint()
}
