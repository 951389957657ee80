//! Synchronisation between the tasks of one thread.
//!
//! Waiters are served by urgency: by priority, then by deadline, then in order of arrival. Making a
//! primitive allocates; using one does not, unless it has more permits out than ever before. A
//! waiter that is handed a permit, a lock or a message and is cancelled before it runs passes that
//! on to the next, and until it runs a more urgent task can take that. Whoever holds a lock or a
//! permit inherits the urgency of those who wait for it.
//!
//! These types use no atomics and are not `Send`: share them by reference or in an `Rc`. Only
//! [`remote`] works between threads. An async
//! task awaits them, a fiber uses [`fiber::wait`](crate::fiber::wait), and a step task
//! [`wait_on`](crate::step::Context::wait_on).
//!
//! A future that has been polled once holds its place in the queue until it is dropped. If it is
//! never polled again, what it is handed stays with it, and those behind it wait.

mod channel;
mod counter;
mod end;
mod error;
mod event;
mod mutex;
pub mod oneshot;
pub mod remote;
mod semaphore;
pub(crate) mod wait_kinds;
pub mod watch;

pub use channel::{Receiver, SendPermit, Sender, channel};
pub use counter::{Counter, CounterGuard};
pub use error::{RecvError, SendError, TryRecvError, TrySendError};
pub use event::Event;
pub use mutex::{Mutex, MutexGuard, OwnedMutexGuard};
pub use semaphore::{OwnedPermit, Permit, Semaphore};
