//! hyper's own connections, with onbeat's I/O, executor and timer.

use std::convert::Infallible;

use futures_util::future::{join, join_all};
use hyper::body::Incoming;
use hyper::rt::Timer as _;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response, client};
use onbeat::compat::hyper::{Executor, Io, Timer};
use onbeat::io::duplex;
use onbeat::task::{self, SpawnError};
use onbeat::{Priority, time};

use crate::support::*;

async fn echo(request: Request<Incoming>) -> Result<Response<Incoming>, Infallible> {
    Ok(Response::new(request.into_body()))
}

fn get() -> Request<String> {
    Request::get("http://localhost/").body(String::new()).unwrap()
}

#[test]
fn client_and_server_exchange_large_bodies_and_close_cleanly() {
    for version in Http::BOTH {
        run(async {
            let (near, far) = tcp_pair().await;
            far.set_nodelay(true).unwrap();
            let (far, echo) = (Io::new(far), service_fn(echo));
            let server = match version {
                Http::One => onbeat::spawn(http1::Builder::new().serve_connection(far, echo)),
                Http::Two => {
                    onbeat::spawn(http2::Builder::new(Executor::new()).serve_connection(far, echo))
                }
            };
            let mut client = Client::over(near, version).await;
            for body in [0, 1, 3 << 20].map(counting) {
                assert!(client.post("/", &body).await.unwrap() == body);
            }
            drop(client);
            server.unwrap().await.unwrap().unwrap();
        });
    }
}

#[test]
fn http2_requests_run_at_once_with_the_executors_options() {
    run_virtual(async {
        let (near, far) = duplex(4096);
        let slow = service_fn(async |_| {
            time::sleep(SECOND).await;
            assert_eq!(task::current().unwrap().priority(), Ok(Priority::LOW));
            Ok::<_, Infallible>(Response::new("done".to_owned()))
        });
        let executor = Executor::with(task::Builder::new().priority(Priority::LOW));
        onbeat::spawn(http2::Builder::new(executor).serve_connection(Io::new(far), slow)).unwrap();
        let handshake = client::conn::http2::handshake(Executor::new(), Io::new(near));
        let (mut sender, connection) = handshake.await.unwrap();
        onbeat::spawn(connection).unwrap();

        let start = time::now();
        for response in join_all((0..20).map(|_| sender.send_request(get()))).await {
            assert_eq!(text(response.unwrap()).await.unwrap(), "done");
        }
        assert_eq!(time::now() - start, SECOND);
    });
}

#[test]
fn the_timer_drives_hypers_header_timeout_and_pings() {
    run_virtual(async {
        // Far from the real time, which hyper must not go by.
        time::advance(5000 * SECOND);
        let ((_silent, far), start) = (duplex(4096), time::now());
        let mut options = http1::Builder::new();
        options.timer(Timer).header_read_timeout(7 * SECOND);
        let error = options.serve_connection(Io::new(far), service_fn(echo)).await.unwrap_err();
        assert!(error.is_timeout());
        assert_eq!(time::now() - start, 7 * SECOND);

        let ((near, _silent), start) = (duplex(4096), time::now());
        let mut options = client::conn::http2::Builder::new(Executor::new());
        options.timer(Timer).keep_alive_interval(3 * SECOND).keep_alive_timeout(2 * SECOND);
        options.keep_alive_while_idle(true);
        let (_sender, connection) = options.handshake::<_, String>(Io::new(near)).await.unwrap();
        let _ = connection.await;
        assert_eq!(time::now() - start, 5 * SECOND);
    });
}

#[test]
fn the_timer_moves_a_sleep_either_way() {
    run_virtual(async {
        let mut sleep = Timer.sleep(10 * SECOND);
        for length in [2 * SECOND, 20 * SECOND] {
            let due = Timer.now() + length;
            Timer.reset(&mut sleep, due);
            sleep.as_mut().await;
            assert_eq!(time::now(), due);
        }
    });
}

#[test]
fn a_refused_spawn_closes_a_servers_connection_after_its_running_requests() {
    run_on(with_fixed_capacity(), async {
        let ((near, far), executor) = (duplex(4096), Executor::new());
        let (started, release) = (task::CancelToken::new(), task::CancelToken::new());
        let held = (started.clone(), release.clone());
        let service = service_fn(move |_| {
            let (started, release) = held.clone();
            async move {
                started.cancel();
                release.cancelled().await;
                Ok::<_, Infallible>(Response::new("done".to_owned()))
            }
        });
        let server = http2::Builder::new(executor.clone()).serve_connection(Io::new(far), service);
        let server = executor.supervise(server, http2::Connection::graceful_shutdown);
        let client = async {
            let handshake = client::conn::http2::handshake(Executor::new(), Io::new(near));
            let (mut sender, connection) = handshake.await.unwrap();
            let connection = onbeat::spawn(connection).unwrap();
            let running = sender.send_request(get());
            started.cancelled().await;
            let mut ballast = fill_capacity();
            let for_the_client = ballast.pop().unwrap();
            for_the_client.cancel();
            for_the_client.await.unwrap_err();

            sender.send_request(get()).await.unwrap_err();
            release.cancel();
            assert_eq!(text(running.await.unwrap()).await.unwrap(), "done");
            connection.await.unwrap().unwrap();
            assert!(sender.is_closed());
        };
        join(server, client).await.0.unwrap();
        assert!(matches!(executor.refusal(), Some(SpawnError::Exhausted(_))));
    });
}

#[test]
fn a_refused_spawn_closes_a_clients_connection_and_fails_its_requests() {
    run_on(with_fixed_capacity(), async {
        let ((near, far), executor, _ballast) = (duplex(4096), Executor::new(), fill_capacity());
        let handshake = client::conn::http2::handshake(executor.clone(), Io::new(near));
        let (mut sender, connection) = handshake.await.unwrap();
        let (response, _) = join(sender.send_request(get()), connection).await;
        response.unwrap_err();
        assert!(matches!(executor.refusal(), Some(SpawnError::Exhausted(_))));
        assert!(read_to_end(far).await.starts_with("PRI * HTTP/2.0"));
    });
}
