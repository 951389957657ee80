//! Proof that each message which was sent arrives exactly once, and no other does.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};

/// Clones share one record.
#[derive(Clone, Default)]
pub struct Receipts(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    sent: BTreeSet<usize>,
    arrived: BTreeSet<usize>,
}

impl Receipts {
    /// The library has said that it took the message.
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

    /// An error and not a panic, as a shutdown midway may cause it.
    pub fn check(&self) -> io::Result<()> {
        let Record { sent, arrived } = &*self.0.lock().unwrap();
        let (lost, unsent) = (sent - arrived, arrived - sent);
        if lost.is_empty() && unsent.is_empty() {
            return Ok(());
        }
        Err(io::Error::other(format!("lost {lost:?}, and {unsent:?} arrived unsent")))
    }
}
