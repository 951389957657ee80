//! A library that needs tokio's runtime, through `async-compat`.

use std::thread;

use async_compat::{Compat, CompatExt};
use onbeat::compat::serve::serve;
use onbeat::fiber;

use crate::support::*;

/// Starts a server on this runtime, and gives a client and the server's URL.
fn start() -> (Running, reqwest::Client, String) {
    let listener = listen();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    (Running::start(serve(listener, sleepy())), client, url)
}

#[test]
fn reqwest_works_in_a_task_and_in_a_fiber() {
    run(async {
        let ((_server, client, url), body) = (start(), counting(1 << 20));
        let echoed = async { client.post(&url).body(body.clone()).send().await?.text().await };
        assert!(echoed.compat().await.unwrap() == body);

        let get = async move { client.get(url).send().await?.text().await };
        let text = fiber::spawn(|| fiber::wait(get.compat())).unwrap().await;
        assert_eq!(text.unwrap().unwrap().unwrap(), "hello");
    });
}

#[test]
fn reqwests_own_timeout_fires() {
    run(async {
        let (_server, client, url) = start();
        let slow = async { client.get(format!("{url}/sleep/1000")).timeout(5 * MS).send().await };
        assert!(slow.compat().await.unwrap_err().is_timeout());
    });
}

/// The manual says which part is outside onbeat's priorities.
#[test]
fn the_wrapped_future_stays_here_and_what_it_spawns_does_not() {
    let here = thread::current().id();
    let (wrapped, spawned) = run(Compat::new(async {
        let spawned = tokio::spawn(async { thread::current().id() }).await.unwrap();
        (thread::current().id(), spawned)
    }));
    assert_eq!(wrapped, here);
    assert_ne!(spawned, here);
}
