//! `Stream`, as `futures-util` uses it.

use futures_util::StreamExt;
use futures_util::stream::FusedStream;
use onbeat::net::TcpStream;
use onbeat::sync::{self, oneshot, remote, watch};
use onbeat::time;

use crate::support::*;

/// Begins a wait for the next item, and gives it up.
async fn abandon(stream: &mut (impl FusedStream + Unpin)) {
    assert!(time::timeout(MS, stream.next()).await.is_err());
}

async fn assert_ended(mut stream: impl FusedStream + Unpin) {
    assert!(stream.next().await.is_none() && stream.is_terminated());
    assert!(stream.next().await.is_none());
}

fn crosses_threads<T: Send>(value: T) -> T {
    value
}

#[test]
fn a_listener_gives_each_connection_once() {
    run(async {
        let listener = listen();
        let address = listener.local_addr().unwrap();
        let mut incoming = listener.incoming();
        abandon(&mut incoming).await;
        let first = TcpStream::connect(address).await.unwrap();
        let second = TcpStream::connect(address).await.unwrap();
        let accepted = incoming.next().await.unwrap().unwrap();
        assert_eq!(accepted.peer_addr().unwrap(), first.local_addr().unwrap());
        drop(incoming);
        let accepted = crosses_threads(listener.into_incoming()).next().await.unwrap().unwrap();
        assert_eq!(accepted.peer_addr().unwrap(), second.local_addr().unwrap());
    });
}

#[test]
#[cfg(unix)]
fn a_unix_listener_does_too() {
    use onbeat::net::{UnixListener, UnixStream};

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    run(async {
        let mut incoming = UnixListener::bind(&path).unwrap().into_incoming();
        abandon(&mut incoming).await;
        UnixStream::connect(&path).await.unwrap().write_all(b"hello").await.unwrap();
        assert_eq!(read_to_end(incoming.next().await.unwrap().unwrap()).await, "hello");
    });
}

#[test]
fn an_interval_keeps_its_beat_through_abandoned_waits() {
    run_virtual(async {
        let start = time::now();
        let mut ticks = crosses_threads(time::interval(10 * MS).into_stream());
        for beat in 0..4 {
            assert_eq!(ticks.next().await.unwrap().due() - start, beat * 10 * MS);
            assert_eq!(time::now() - start, beat * 10 * MS);
            abandon(&mut ticks).await;
        }
    });
}

/// `SIGWINCH` does nothing to the other tests of this process.
#[test]
#[cfg(unix)]
fn a_signal_listener_gives_each_delivery() {
    use onbeat::signal::{Listener, Signal};

    let resized = Signal::from_raw(rustix::process::Signal::WINCH.as_raw());
    run(async {
        let mut signals = Listener::new([resized]).unwrap();
        for _ in 0..2 {
            abandon(&mut signals).await;
            let mut kill = onbeat::process::Command::new("sh");
            assert!(kill.args(["-c", "kill -WINCH $PPID"]).status().await.unwrap().success());
            assert_eq!(signals.next().await.unwrap().unwrap().signal, resized);
        }
    });
}

#[test]
fn a_channel_gives_what_is_left_and_then_ends() {
    run_virtual(async {
        let (tx, rx) = sync::channel(4);
        let mut messages = rx.into_stream();
        abandon(&mut messages).await;
        (1..=3).for_each(|n| tx.try_send(n).unwrap());
        drop(tx);
        assert_eq!(messages.by_ref().collect::<Vec<_>>().await, [1, 2, 3]);
        assert_ended(messages).await;
    });
}

#[test]
fn a_dropped_stream_passes_its_message_on() {
    run_virtual(async {
        let (tx, rx) = sync::channel(4);
        let (mut first, mut second) = (rx.clone().into_stream(), rx.into_stream());
        abandon(&mut first).await;
        abandon(&mut second).await;
        tx.try_send(7).unwrap();
        drop(first);
        assert_eq!(second.next().await, Some(7));
    });
}

#[test]
fn a_remote_channel_keeps_order_while_waits_race_timeouts() {
    let (tx, rx) = remote::channel(2);
    std::thread::spawn(move || (0..500).try_for_each(|n| tx.send_blocking(n)));
    run(async {
        let (mut messages, mut received) = (crosses_threads(rx.into_stream()), Vec::new());
        while !messages.is_terminated() {
            received.extend(time::timeout(MS / 100, messages.next()).await.ok().flatten());
        }
        assert_eq!(received, Vec::from_iter(0..500));
    });
}

#[test]
fn a_watch_gives_the_latest_value_after_each_change() {
    run_virtual(async {
        let (tx, rx) = watch::channel(0);
        let mut values = rx.into_stream();
        abandon(&mut values).await;
        (1..=2).for_each(|n| tx.send(n).unwrap());
        assert_eq!(values.next().await, Some(2));
        tx.send(3).unwrap();
        drop(tx);
        assert_eq!(values.next().await, Some(3));
        assert_ended(values).await;
    });
}

#[test]
fn a_oneshot_gives_one_value_or_none() {
    run_virtual(async {
        let (tx, rx) = oneshot::channel();
        let mut value = rx.into_stream();
        abandon(&mut value).await;
        tx.send(7).unwrap();
        assert_eq!(value.next().await, Some(7));
        assert_ended(value).await;

        let (_, unused) = oneshot::channel::<u8>();
        assert_ended(unused.into_stream()).await;
    });
}
