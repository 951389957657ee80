//! What a dump shows for a wait on each of these types.

use crate::sched::WaitKind;

pub(crate) static SEMAPHORE: WaitKind = WaitKind::new("a semaphore");
pub(crate) static MESSAGE: WaitKind = WaitKind::new("a message");
pub(crate) static ROOM: WaitKind = WaitKind::new("room in a queue");
pub(crate) static RECEIVER: WaitKind = WaitKind::new("a receiver to close");
pub(crate) static EVENT: WaitKind = WaitKind::new("an event");
pub(crate) static COUNTER: WaitKind = WaitKind::new("a counter");
pub(crate) static CHANGE: WaitKind = WaitKind::new("a watched value");
