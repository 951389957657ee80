//! hyper on onbeat and on tokio, with a trivial endpoint and one that computes.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use onbeat::Priority;
use onbeat::compat::hyper::Io;
use onbeat::compat::serve::{Listener, serve};
use tokio::sync::Semaphore;

use super::load::{Load, TASKS, TURN};
use crate::client;
use crate::subject::{OnbeatAsync, Runtime, TaskClass, Tokio, Tuning};

/// How many turns of the load a bulk request takes.
const TURNS: u32 = 10;

/// Serves the streams for ever.
pub trait Server: Fn(Vec<TcpStream>) -> Result<()> + Copy + Send + 'static {}

impl<F: Fn(Vec<TcpStream>) -> Result<()> + Copy + Send + 'static> Server for F {}

type HandlerResult = Result<Response<Full<Bytes>>, Infallible>;

/// Microseconds of the server's CPU time for one request.
pub fn hello(server: impl Server) -> impl Fn(Duration) -> Result<f64> {
    move |window| client::drive(64, server, |all| client::http::cpu_per_request(all, window))
}

/// The p99 of a trivial request beside bulk ones, in microseconds.
pub fn urgent(server: impl Server) -> impl Fn(Duration) -> Result<f64> {
    move |window| {
        client::drive(1 + TASKS, server, |all| client::http::urgent_p99(all, TURNS * TURN, window))
    }
}

fn is_bulk(request: &Request<Incoming>) -> bool {
    request.uri().path() == "/bulk"
}

async fn handle<R: Runtime>(request: Request<Incoming>) -> HandlerResult {
    if is_bulk(&request) {
        for _ in 0..TURNS {
            Load::Yields.compute();
            R::checkpoint().await;
        }
    }
    Ok(Response::new(Full::from("Hello, world!")))
}

/// Gives each stream a task that runs a bare connection of hyper's.
fn bare<R: Runtime, I, F>(
    streams: Vec<TcpStream>,
    adapt: fn(R::Stream) -> I,
    handle: impl Fn(Request<Incoming>) -> F + Copy + Send + 'static,
) -> Result<()>
where
    I: hyper::rt::Read + hyper::rt::Write + Unpin + 'static,
    F: Future<Output = HandlerResult>,
{
    R::run(Tuning::Throughput, async move || {
        let spawn = |stream| {
            R::spawn(TaskClass::Normal, async move || {
                let stream = adapt(R::adopt(stream).unwrap());
                let mut options = http1::Builder::new();
                options.auto_date_header(false);
                options.serve_connection(stream, service_fn(handle)).await.unwrap();
            })
        };
        let _tasks: Vec<_> = streams.into_iter().map(spawn).collect();
        pending().await
    })
}

pub fn on_onbeat(streams: Vec<TcpStream>) -> Result<()> {
    bare::<OnbeatAsync, _, _>(streams, Io::new, handle::<OnbeatAsync>)
}

/// How tokio's server admits bulk requests.
#[derive(Clone, Copy, PartialEq)]
pub enum Bulk {
    AtOnce,
    OneAtATime,
}

pub fn on_tokio(streams: Vec<TcpStream>, bulk: Bulk) -> Result<()> {
    static ADMISSION: Semaphore = Semaphore::const_new(1);
    match bulk {
        Bulk::AtOnce => bare::<Tokio, _, _>(streams, TokioIo::new, handle::<Tokio>),
        Bulk::OneAtATime => bare::<Tokio, _, _>(streams, TokioIo::new, async |request| {
            let _permit = if is_bulk(&request) { Some(ADMISSION.acquire().await) } else { None };
            handle::<Tokio>(request).await
        }),
    }
}

/// The client's connections, which are made before the server starts.
struct Connected(Vec<TcpStream>);

impl Listener for Connected {
    type Stream = onbeat::net::TcpStream;
    type Addr = ();

    async fn accept(&mut self) -> io::Result<(Self::Stream, ())> {
        let Some(stream) = self.0.pop() else { return pending().await };
        Ok((OnbeatAsync::adopt(stream)?, ()))
    }
}

pub fn on_serve(streams: Vec<TcpStream>, has_priorities: bool) -> Result<()> {
    OnbeatAsync::run(Tuning::Throughput, async move || {
        let mut server = serve(Connected(streams), tower::service_fn(handle::<OnbeatAsync>))
            .http(|options| _ = options.http1().auto_date_header(false))
            .on_error(|error| panic!("{error}"));
        if has_priorities {
            let classify =
                |request: &_| if is_bulk(request) { Priority::LOW } else { Priority::HIGH };
            server = server.priority(Priority::HIGH).priority_by(classify);
        }
        server.await.unwrap();
    })
}
