//! A `Stream` allocates when it is made, and never again.

use futures_lite::StreamExt;
use futures_lite::future::zip;
use onbeat::net::{TcpListener, TcpStream};
use onbeat::sync::{self, remote, watch};
use onbeat::time;

use super::{MOMENT, assert_warms_up};

#[test]
fn channels_and_intervals() {
    let (local, far, latest) = (sync::channel(1), remote::channel(1), watch::channel(0));
    let (mut receivers, mut streams) = (Some((local.1, far.1, latest.1)), None);
    assert_warms_up(async || {
        let all = streams.get_or_insert_with(|| {
            let (local, far, latest) = receivers.take().unwrap();
            let messages = local.into_stream().zip(far.into_stream()).zip(latest.into_stream());
            messages.zip(time::interval(MOMENT).into_stream())
        });
        assert!(time::timeout(MOMENT, all.next()).await.is_err());
        let send = async {
            local.0.send(1).await.unwrap();
            far.0.send(2).await.unwrap();
            latest.0.send(3).unwrap();
        };
        assert_eq!(zip(all.next(), send).await.0.unwrap().0, ((1, 2), 3));
    });
}

/// Windows allocates to register a socket.
#[test]
#[cfg_attr(windows, ignore)]
fn listeners() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, mut incoming) = (listener.local_addr().unwrap(), None);
    assert_warms_up(async || {
        let incoming = incoming.get_or_insert_with(|| listener.incoming());
        let (accepted, client) = zip(incoming.next(), TcpStream::connect(address)).await;
        let peer = accepted.unwrap().unwrap().peer_addr().unwrap();
        assert_eq!(peer, client.unwrap().local_addr().unwrap());
    });
}
