//! An axum router beside a 1 kHz control loop, on one thread. Ctrl-C drains it.
//!
//! ```sh
//! cargo run --release --all-features --example http_server -- 127.0.0.1:8080
//! wrk -d5 http://127.0.0.1:8080/primes/100000   # saturates the thread
//! curl http://127.0.0.1:8080/metrics            # shows what that did to the control loop
//! ```

use std::io;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use onbeat::compat::serve::serve;
use onbeat::net::TcpListener;
use onbeat::{Priority, Runtime, diagnostics, signal, task, time};

const PERIOD: Duration = Duration::from_millis(1);

fn main() -> io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".to_owned());
    Runtime::builder().metrics().build()?.block_on(async {
        let control = task::Builder::new().name("control").priority(Priority::HIGH);
        control.deadline(PERIOD / 2).spawn(control_loop())?;

        let router = Router::new()
            .route("/", get(async || "Hello, world!\n"))
            .route("/metrics", get(async || diagnostics::metrics().to_string()))
            .route("/primes/{limit}", get(count_primes))
            .with_state(());
        let (listener, interrupt) = (TcpListener::bind(address.as_str())?, signal::ctrl_c());
        println!("listening on {}", listener.local_addr()?);

        serve(listener, router)
            .priority_by(|request| match request.uri().path().starts_with("/primes/") {
                true => Priority::LOW,
                false => Priority::NORMAL,
            })
            .with_graceful_shutdown(async {
                // The listener for Ctrl-C is gone after this, so a second one kills at once.
                match interrupt.await {
                    Ok(()) => println!("draining"),
                    Err(error) => eprintln!("cannot listen for Ctrl-C: {error}"),
                }
            })
            .await
    })
}

/// Steers a simulated plant towards its set point.
async fn control_loop() {
    let (mut beat, mut position) = (time::interval(PERIOD), 0.0);
    loop {
        beat.tick().await;
        position += 0.01 * (1.0 - position);
        std::hint::black_box(position);
    }
}

/// Bulk work. Its checkpoints are `Send`, as axum asks of a handler.
async fn count_primes(Path(limit): Path<u32>) -> String {
    let mut primes = 0;
    for number in 2..limit {
        primes += u32::from((2..=number.isqrt()).all(|divisor| number % divisor != 0));
        task::checkpoint().await;
    }
    format!("{primes}\n")
}
