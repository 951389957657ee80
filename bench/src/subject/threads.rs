//! Each runtime's way to reach another thread: a bounded channel, and spawning from outside.

use std::future::pending;
use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use glommio::channels::shared_channel::{self, ConnectedReceiver, ConnectedSender};
use onbeat::runtime::Spawner;
use onbeat::sync::remote;

use super::glommio::Glommio;
use super::onbeat_async::OnbeatAsync;
use super::runtime::{Body, Output, Runtime, Tuning};
use super::smol::Smol;
use super::tokio::Tokio;
use crate::cores::{self, Core};

/// The capacity of every channel. It is also the default capacity of an onbeat handle's queue.
const CAPACITY: usize = 1024;

/// Runs `main` on a second runtime, on the client's core.
pub fn start_second_runtime<R: Runtime>(tuning: Tuning, main: impl Body<()>) {
    on_client_core(move || R::run(tuning, main));
}

fn on_client_core(work: impl FnOnce() -> Result<()> + Send + 'static) {
    thread::spawn(|| cores::pin(Core::Client).and_then(|()| work()).expect("no second runtime"));
}

/// A bounded channel between two runtimes. Each end is made ready on the runtime that uses it.
pub trait RemoteChannel: 'static {
    type Host: Runtime;
    type Sender;
    type Receiver;

    fn channel() -> (impl Body<Self::Sender>, impl Body<Self::Receiver>);

    async fn send(sender: &Self::Sender, message: u64);

    async fn recv(receiver: &mut Self::Receiver) -> u64;
}

fn ends<S: Output, R: Output>((sender, receiver): (S, R)) -> (impl Body<S>, impl Body<R>) {
    (async || sender, async || receiver)
}

macro_rules! remote_channel {
    ($host:ident, $($module:ident)::+, $new:ident) => {
        impl RemoteChannel for $host {
            type Host = Self;
            type Sender = $($module)::+::Sender<u64>;
            type Receiver = $($module)::+::Receiver<u64>;

            fn channel() -> (impl Body<Self::Sender>, impl Body<Self::Receiver>) {
                ends($($module)::+::$new(CAPACITY))
            }

            async fn send(sender: &Self::Sender, message: u64) {
                sender.send(message).await.unwrap();
            }

            async fn recv(receiver: &mut Self::Receiver) -> u64 {
                receiver.recv().await.unwrap()
            }
        }
    };
}

remote_channel!(OnbeatAsync, remote, channel);
remote_channel!(Tokio, tokio::sync::mpsc, channel);
remote_channel!(Smol, async_channel, bounded);

/// glommio's channel has one sender and one receiver, which the others' cannot assume.
impl RemoteChannel for Glommio {
    type Host = Self;
    type Sender = ConnectedSender<u64>;
    type Receiver = ConnectedReceiver<u64>;

    fn channel() -> (impl Body<Self::Sender>, impl Body<Self::Receiver>) {
        let (sender, receiver) = shared_channel::new_bounded(CAPACITY);
        (async || sender.connect().await, async || receiver.connect().await)
    }

    async fn send(sender: &Self::Sender, message: u64) {
        sender.send(message).await.unwrap();
    }

    async fn recv(receiver: &mut Self::Receiver) -> u64 {
        receiver.recv().await.unwrap()
    }
}

/// Starts tasks on a runtime that is on the client's core.
pub trait RemoteSpawn: Sized + 'static {
    /// What the spawning thread runs.
    type Host: Runtime;

    async fn start(tuning: Tuning) -> Self;

    /// Starts a task that calls `work` and that nobody joins. Waits if a queue is full.
    async fn detach(&self, work: impl FnOnce() + Send + 'static);
}

/// Remote spawning for the runtimes that give the spawning thread a join handle.
pub trait RemoteJoin: RemoteSpawn {
    fn spawn(&self, number: u32) -> impl Future<Output = u32>;
}

/// Waits for the handle of a second runtime, which runs for ever.
fn handle_of<R: Runtime, H: Output>(tuning: Tuning, current: fn() -> H) -> H {
    let (tx, rx) = mpsc::channel();
    start_second_runtime::<R>(tuning, async move || {
        tx.send(current()).unwrap();
        pending().await
    });
    rx.recv().unwrap()
}

impl RemoteSpawn for onbeat::runtime::Handle {
    type Host = OnbeatAsync;

    async fn start(tuning: Tuning) -> Self {
        handle_of::<OnbeatAsync, _>(tuning, || Self::current().unwrap())
    }

    async fn detach(&self, work: impl FnOnce() + Send + 'static) {
        self.when_room(work, Spawner::post).await.unwrap();
    }
}

impl RemoteJoin for onbeat::runtime::Handle {
    fn spawn(&self, number: u32) -> impl Future<Output = u32> {
        let task = Spawner::spawn(self, async move { number }).unwrap();
        async { task.await.unwrap() }
    }
}

impl RemoteSpawn for tokio::runtime::Handle {
    type Host = Tokio;

    async fn start(tuning: Tuning) -> Self {
        handle_of::<Tokio, _>(tuning, Self::current)
    }

    async fn detach(&self, work: impl FnOnce() + Send + 'static) {
        self.spawn(async { work() });
    }
}

impl RemoteJoin for tokio::runtime::Handle {
    fn spawn(&self, number: u32) -> impl Future<Output = u32> {
        let task = self.spawn(async move { number });
        async { task.await.unwrap() }
    }
}

/// onbeat's `spawn` with its handle dropped, where `post` would make none.
pub struct OnbeatSpawn(onbeat::runtime::Handle);

impl RemoteSpawn for OnbeatSpawn {
    type Host = OnbeatAsync;

    async fn start(tuning: Tuning) -> Self {
        Self(onbeat::runtime::Handle::start(tuning).await)
    }

    async fn detach(&self, work: impl FnOnce() + Send + 'static) {
        self.0.when_room(async { work() }, Spawner::spawn).await.unwrap();
    }
}

/// smol's cheapest executor that other threads can spawn on.
pub struct SmolRemote(&'static async_executor::StaticExecutor);

impl RemoteSpawn for SmolRemote {
    type Host = Smol;

    async fn start(_: Tuning) -> Self {
        let executor = async_executor::Executor::new().leak();
        on_client_core(|| async_io::block_on(executor.run(pending())));
        Self(executor)
    }

    async fn detach(&self, work: impl FnOnce() + Send + 'static) {
        self.0.spawn(async { work() }).detach();
    }
}

impl RemoteJoin for SmolRemote {
    fn spawn(&self, number: u32) -> impl Future<Output = u32> {
        self.0.spawn(async move { number })
    }
}

/// glommio cannot spawn from outside, so its users send closures to a task that does.
pub struct GlommioRemote(ConnectedSender<Box<dyn FnOnce() + Send>>);

impl RemoteSpawn for GlommioRemote {
    type Host = Glommio;

    async fn start(tuning: Tuning) -> Self {
        let (sender, receiver) = shared_channel::new_bounded::<Box<dyn FnOnce() + Send>>(CAPACITY);
        start_second_runtime::<Glommio>(tuning, async || {
            let receiver = receiver.connect().await;
            while let Some(work) = receiver.recv().await {
                glommio::spawn_local(async { work() }).detach();
            }
        });
        Self(sender.connect().await)
    }

    async fn detach(&self, work: impl FnOnce() + Send + 'static) {
        assert!(self.0.send(Box::new(work)).await.is_ok());
    }
}
