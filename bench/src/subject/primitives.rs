//! Each runtime's own channel, mutex and semaphore, or those that its users would take.

use glommio::channels::local_channel::{self, LocalReceiver, LocalSender};
use local_sync::mpsc::bounded;
use local_sync::semaphore;
use may::sync::spsc;
use onbeat::{fiber, sync};
use tokio::sync::mpsc;

use super::glommio::Glommio;
use super::may::May;
use super::monoio::Monoio;
use super::onbeat_async::OnbeatAsync;
use super::onbeat_fiber::OnbeatFiber;
use super::runtime::Runtime;
use super::smol::Smol;
use super::tokio::Tokio;

pub trait Primitives: Runtime {
    type Sender: 'static;
    type Receiver: 'static;
    type Mutex: 'static;
    type Semaphore: 'static;

    /// A channel with room for at least one message.
    fn channel() -> (Self::Sender, Self::Receiver);
    async fn send(sender: &Self::Sender, message: u32);
    async fn recv(receiver: &mut Self::Receiver) -> u32;

    fn mutex() -> Self::Mutex;
    /// Returns the guard.
    async fn lock(mutex: &'static Self::Mutex) -> impl Sized;

    /// A semaphore with no permits.
    fn semaphore() -> Self::Semaphore;
    fn signal(semaphore: &Self::Semaphore);
    async fn consume(semaphore: &Self::Semaphore);
}

/// Wraps a call as a future. A blocking call runs at once, in the workload's own frame, as it would
/// in a fiber's program. The methods below are `inline(always)` for the same reason: each extra
/// frame above a stack switch costs a mispredicted return.
macro_rules! call_as {
    (awaiting, $call:expr) => {
        async move { $call }
    };
    (blocking, $call:expr) => {
        std::future::ready($call)
    };
}

/// Implements the trait from a type and an expression for each of its items.
macro_rules! primitives {
    (
        $subject:ty: $style:ident,
        channel: ($sender:ty, $receiver:ty) = $channel:expr,
        send: |$tx:ident, $message:ident| $send:expr,
        recv: |$rx:ident| $recv:expr,
        mutex: $mutex:ty = $new_mutex:expr,
        lock: |$locked:ident| $lock:expr,
        semaphore: $semaphore:ty,
        signal: |$signalled:ident| $signal:expr,
        consume: |$consumed:ident| $consume:expr,
    ) => {
        impl Primitives for $subject {
            type Sender = $sender;
            type Receiver = $receiver;
            type Mutex = $mutex;
            type Semaphore = $semaphore;

            fn channel() -> ($sender, $receiver) {
                $channel
            }

            #[inline(always)]
            fn send($tx: &$sender, $message: u32) -> impl Future<Output = ()> {
                call_as!($style, $send.unwrap())
            }

            #[inline(always)]
            fn recv($rx: &mut $receiver) -> impl Future<Output = u32> {
                call_as!($style, $recv.unwrap())
            }

            fn mutex() -> $mutex {
                $new_mutex
            }

            #[inline(always)]
            fn lock($locked: &'static $mutex) -> impl Future<Output = impl Sized> {
                call_as!($style, $lock)
            }

            fn semaphore() -> $semaphore {
                <$semaphore>::new(0)
            }

            fn signal($signalled: &$semaphore) {
                $signal
            }

            #[inline(always)]
            fn consume($consumed: &$semaphore) -> impl Future<Output = ()> {
                call_as!($style, $consume)
            }
        }
    };
}

primitives! {
    OnbeatAsync: awaiting,
    channel: (sync::Sender<u32>, sync::Receiver<u32>) = sync::channel(1),
    send: |tx, message| tx.send(message).await,
    recv: |rx| rx.recv().await,
    mutex: sync::Mutex<()> = sync::Mutex::new(()),
    lock: |mutex| mutex.lock().await,
    semaphore: sync::Semaphore,
    signal: |permits| permits.signal(1),
    consume: |permits| permits.consume(1).await,
}

primitives! {
    OnbeatFiber: blocking,
    channel: (sync::Sender<u32>, sync::Receiver<u32>) = sync::channel(1),
    send: |tx, message| fiber::wait(tx.send(message)).unwrap(),
    recv: |rx| fiber::wait(rx.recv()).unwrap(),
    mutex: sync::Mutex<()> = sync::Mutex::new(()),
    lock: |mutex| fiber::wait(mutex.lock()).unwrap(),
    semaphore: sync::Semaphore,
    signal: |permits| permits.signal(1),
    consume: |permits| fiber::wait(permits.consume(1)).unwrap(),
}

primitives! {
    Tokio: awaiting,
    channel: (mpsc::Sender<u32>, mpsc::Receiver<u32>) = mpsc::channel(1),
    send: |tx, message| tx.send(message).await,
    recv: |rx| rx.recv().await,
    mutex: tokio::sync::Mutex<()> = tokio::sync::Mutex::new(()),
    lock: |mutex| mutex.lock().await,
    semaphore: tokio::sync::Semaphore,
    signal: |permits| permits.add_permits(1),
    consume: |permits| permits.acquire().await.unwrap().forget(),
}

// It has no mutex, so this is its write lock.
primitives! {
    Glommio: awaiting,
    channel: (LocalSender<u32>, LocalReceiver<u32>) = local_channel::new_bounded(1),
    send: |tx, message| tx.send(message).await,
    recv: |rx| rx.recv().await,
    mutex: glommio::sync::RwLock<()> = glommio::sync::RwLock::new(()),
    lock: |mutex| mutex.write().await.unwrap(),
    semaphore: glommio::sync::Semaphore,
    signal: |permits| permits.signal(1),
    consume: |permits| permits.acquire(1).await.unwrap(),
}

// local-sync is monoio's companion crate. It has no mutex, so this uses a semaphore with one
// permit.
primitives! {
    Monoio: awaiting,
    channel: (bounded::Tx<u32>, bounded::Rx<u32>) = bounded::channel(1),
    send: |tx, message| tx.send(message).await,
    recv: |rx| rx.recv().await,
    mutex: semaphore::Semaphore = semaphore::Semaphore::new(1),
    lock: |mutex| mutex.acquire().await.unwrap(),
    semaphore: semaphore::Semaphore,
    signal: |permits| permits.add_permits(1),
    consume: |permits| permits.acquire().await.unwrap().forget(),
}

primitives! {
    Smol: awaiting,
    channel: (async_channel::Sender<u32>, async_channel::Receiver<u32>) = async_channel::bounded(1),
    send: |tx, message| tx.send(message).await,
    recv: |rx| rx.recv().await,
    mutex: async_lock::Mutex<()> = async_lock::Mutex::new(()),
    lock: |mutex| mutex.lock().await,
    semaphore: async_lock::Semaphore,
    signal: |permits| permits.add_permits(1),
    consume: |permits| permits.acquire().await.forget(),
}

// Its channels have no bound. This is the one for a single sender and receiver.
primitives! {
    May: blocking,
    channel: (spsc::Sender<u32>, spsc::Receiver<u32>) = spsc::channel(),
    send: |tx, message| tx.send(message),
    recv: |rx| rx.recv(),
    mutex: may::sync::Mutex<()> = may::sync::Mutex::new(()),
    lock: |mutex| mutex.lock().unwrap(),
    semaphore: may::sync::Semphore,
    signal: |permits| permits.post(),
    consume: |permits| permits.wait(),
}
