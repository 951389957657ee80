//! Checks that each message that was sent arrives exactly once, and that no other does.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};

/// The IDs of the messages that were sent and of those that arrived. Clones share one log.
#[derive(Clone, Default)]
pub struct DeliveryLog(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    sent: BTreeSet<usize>,
    arrived: BTreeSet<usize>,
}

impl DeliveryLog {
    /// Records that a send has reported success.
    pub fn sent(&self, id: usize) {
        self.0.lock().unwrap().sent.insert(id);
    }

    #[track_caller]
    pub fn arrived(&self, id: usize) {
        let is_new = self.0.lock().unwrap().arrived.insert(id);
        assert!(is_new, "message {id} arrived twice");
    }

    pub fn arrivals(&self) -> usize {
        self.0.lock().unwrap().arrived.len()
    }

    /// Compares the two sets. A mismatch is an error and not a panic, because a shutdown in
    /// mid-round can cause one.
    pub fn check(&self) -> io::Result<()> {
        let Record { sent, arrived } = &*self.0.lock().unwrap();
        let (lost, unsent) = (sent - arrived, arrived - sent);
        if lost.is_empty() && unsent.is_empty() {
            return Ok(());
        }
        Err(io::Error::other(format!("lost {lost:?}, and {unsent:?} arrived unsent")))
    }
}
