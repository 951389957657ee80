//! A server in the background.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use onbeat::compat::serve::{Error, Listener, Serve};
use onbeat::io::{DuplexStream, duplex};
use onbeat::sync::{self, Receiver, Sender};
use onbeat::task::{CancelToken, JoinHandle};
use onbeat::time;

use super::SECOND;

pub fn hello() -> Router {
    Router::new().route("/", get(async || "hello").post(async |body: String| body))
}

/// `/sleep/N` answers after N seconds.
pub fn sleepy() -> Router {
    let sleep = async |Path(seconds): Path<u32>| {
        time::sleep(seconds * SECOND).await;
        "rested"
    };
    hello().route("/sleep/{seconds}", get(sleep))
}

pub struct Running {
    pub stop: CancelToken,
    pub task: JoinHandle<io::Result<()>>,
    pub errors: Rc<RefCell<Vec<Error>>>,
}

impl Running {
    pub fn start(server: Serve) -> Self {
        let (stop, errors) = (CancelToken::new(), Rc::<RefCell<Vec<_>>>::default());
        let (stopped, log) = (stop.clone(), Rc::clone(&errors));
        let server = server
            .with_graceful_shutdown(async move { stopped.cancelled().await })
            .on_error(move |error| log.borrow_mut().push(error));
        Self { stop, task: onbeat::spawn(server.into_future()).unwrap(), errors }
    }

    /// Drains the server, and gives what it has reported.
    pub async fn drain(self) -> Vec<Error> {
        self.stop.cancel();
        self.task.await.unwrap().unwrap();
        self.errors.take()
    }

    pub async fn drain_without_errors(self) {
        let errors = self.drain().await;
        assert!(errors.is_empty(), "{errors:?}");
    }
}

/// Makes connections that need no descriptor.
pub struct InMemory(pub Sender<io::Result<DuplexStream>>);

pub struct Backlog(Receiver<io::Result<DuplexStream>>);

impl InMemory {
    pub fn listen() -> (Self, Backlog) {
        let (connect, backlog) = sync::channel(100);
        (Self(connect), Backlog(backlog))
    }

    pub fn connect(&self) -> DuplexStream {
        let (client, server) = duplex(4096);
        self.0.try_send(Ok(server)).unwrap();
        client
    }
}

impl Listener for Backlog {
    type Stream = DuplexStream;
    type Addr = ();

    async fn accept(&mut self) -> io::Result<(DuplexStream, ())> {
        Ok((self.0.recv().await??, ()))
    }
}
