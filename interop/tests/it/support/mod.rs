//! What the tests share.

mod client;
mod server;
mod tls;

use std::future::pending;
use std::time::Duration;

use onbeat::net::{TcpListener, TcpStream};
use onbeat::runtime::Capacity;
use onbeat::task::JoinHandle;
use onbeat::{Runtime, time};

pub use self::client::{Client, GET, Http, read_to_end, text};
pub use self::server::{InMemory, Running, hello, sleepy};
pub use self::tls::{Identity, server_name};

pub const MS: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);

pub fn run<T>(test: impl Future<Output = T>) -> T {
    run_on(Runtime::new().unwrap(), test)
}

/// For tests that use no descriptor. Their times are exact.
pub fn run_virtual<T>(test: impl Future<Output = T>) -> T {
    let runtime = Runtime::builder().virtual_clock().build().unwrap();
    runtime.block_on(async { time::timeout(100_000 * SECOND, test).await }).expect("the test hung")
}

pub fn run_on<T>(runtime: Runtime, test: impl Future<Output = T>) -> T {
    runtime.block_on(async { time::timeout(120 * SECOND, test).await }).expect("the test hung")
}

pub fn with_fixed_capacity() -> Runtime {
    Runtime::builder().capacity(Capacity::new().tasks(8, 8192).descriptors(16)).build().unwrap()
}

/// Takes all the room for tasks.
pub fn fill_capacity() -> Vec<JoinHandle<()>> {
    std::iter::from_fn(|| onbeat::spawn(pending()).ok()).collect()
}

pub fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

pub async fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = listen();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    client.set_nodelay(true).unwrap();
    (client, listener.accept().await.unwrap().0)
}

/// Text in which a lost, repeated or misplaced stretch shows.
pub fn counting(bytes: usize) -> String {
    (0..).flat_map(|n| format!("{n} ").into_bytes()).take(bytes).map(char::from).collect()
}
