//! Priorities for listeners and requests. On the virtual clock, a handler is charged for its work.

use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures_util::stream;
use onbeat::compat::serve::{Serve, serve};
use onbeat::{Priority, task, time};

use crate::support::*;

fn own_priority() -> String {
    format!("{:?}", task::current().unwrap().priority().unwrap())
}

fn router() -> Router {
    let in_body = async || {
        Body::from_stream(stream::once(async {
            time::sleep(MS).await;
            Ok::<_, Infallible>(own_priority())
        }))
    };
    let bulk = async || {
        for _ in 0..100 {
            time::advance(MS / 10);
            task::checkpoint().await;
        }
    };
    Router::new()
        .route("/urgent", get(async || own_priority()))
        .route("/handler", get(async || own_priority()))
        .route("/body", get(in_body))
        .route("/bulk", get(bulk))
}

fn by_path(server: Serve) -> Serve {
    server.priority(Priority::HIGH).priority_by(|request| match request.uri().path() {
        "/urgent" => Priority::HIGH,
        _ => Priority::LOW,
    })
}

async fn assert_runs_at(client: &mut Client, path: &str, priority: Priority) {
    assert_eq!(client.get(path).await.unwrap(), format!("{priority:?}"));
}

#[test]
fn requests_have_their_listeners_priority() {
    for version in Http::BOTH {
        run_virtual(async {
            for priority in [Priority::LOW, Priority::HIGH] {
                let (network, listener) = InMemory::listen();
                let _server = Running::start(serve(listener, router()).priority(priority));
                let mut client = Client::over(network.connect(), version).await;
                assert_runs_at(&mut client, "/handler", priority).await;
            }
        });
    }
}

#[test]
fn each_request_and_its_body_have_their_own() {
    for version in Http::BOTH {
        run_virtual(async {
            let (network, listener) = InMemory::listen();
            let _server = Running::start(by_path(serve(listener, router())));
            let mut client = Client::over(network.connect(), version).await;
            assert_runs_at(&mut client, "/handler", Priority::LOW).await;
            assert_runs_at(&mut client, "/urgent", Priority::HIGH).await;
            assert_runs_at(&mut client, "/body", Priority::LOW).await;
        });
    }
}

/// How long an urgent request takes beside 160 ms of bulk ones, on a connection that has carried a
/// bulk one before.
fn urgent_latency(version: Http, configure: fn(Serve) -> Serve) -> std::time::Duration {
    run_virtual(async {
        let (network, listener) = InMemory::listen();
        let _server = Running::start(configure(serve(listener, router())));
        task::current().unwrap().set_priority(Priority::HIGH).unwrap();
        let mut urgent = Client::over(network.connect(), version).await;
        urgent.get("/bulk").await.unwrap();
        for _ in 0..16 {
            let mut client = Client::over(network.connect(), version).await;
            onbeat::spawn(async move { client.get("/bulk").await.unwrap() }).unwrap();
        }
        let due = time::now() + 20 * MS;
        time::sleep_until(due).await;
        urgent.get("/urgent").await.unwrap();
        time::now() - due
    })
}

#[test]
fn an_urgent_request_waits_for_one_checkpoint_and_not_for_a_round() {
    for version in Http::BOTH {
        assert!(urgent_latency(version, by_path) <= MS / 10);
        assert!(urgent_latency(version, |server| server) >= 10 * MS);
    }
}
