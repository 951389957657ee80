//! Each runtime's UDP echo server and accept loop, as its users would write them.

use std::io;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{FromRawFd, IntoRawFd};

use compio::BufResult;
use futures_lite::StreamExt;
use onbeat::fiber;

use super::compio::Compio;
use super::glommio::Glommio;
use super::may::May;
use super::monoio::Monoio;
use super::onbeat_async::OnbeatAsync;
use super::onbeat_fiber::OnbeatFiber;
use super::runtime::{Runtime, TaskClass};
use super::smol::{self, Smol};
use super::tokio::Tokio;
use crate::sizes::{MTU, SMALL, buffer_for};

/// Both methods take a socket in blocking mode, and run until it fails.
pub trait Servers: Runtime {
    /// Sends each datagram back, with the runtime's ordinary receive and send.
    async fn echo_datagrams(socket: UdpSocket) -> io::Result<()>;

    /// Starts a task that will [`answer`] for each connection.
    async fn accept_all(listener: TcpListener) -> io::Result<()>;
}

/// Echoes one request, and closes the connection.
async fn answer<R: Runtime>(mut stream: R::Stream) {
    R::echo_once(&mut stream, &mut vec![0; buffer_for(SMALL)]).await.expect("echo failed");
}

/// The loop of the runtimes whose sockets borrow their buffers. `$wait` is `.await` or nothing.
macro_rules! echo_borrowing {
    ($socket:expr $(, $($wait:tt)+)?) => {{
        let (socket, mut buf) = ($socket, vec![0; MTU]);
        loop {
            let (len, sender) = socket.recv_from(&mut buf)$($($wait)+)??;
            socket.send_to(&buf[..len], sender)$($($wait)+)??;
        }
    }};
}

#[expect(unsafe_code, reason = "glommio and may have no safe conversion from std")]
fn convert<T: FromRawFd>(socket: impl IntoRawFd) -> T {
    // SAFETY: the descriptor is open, and `into_raw_fd` gives up its ownership.
    unsafe { T::from_raw_fd(socket.into_raw_fd()) }
}

impl Servers for OnbeatAsync {
    async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
        echo_borrowing!(onbeat::net::UdpSocket::from_std(socket)?, .await)
    }

    async fn accept_all(listener: TcpListener) -> io::Result<()> {
        let listener = onbeat::net::TcpListener::from_std(listener)?;
        loop {
            onbeat::spawn(answer::<Self>(listener.accept().await?.0))?;
        }
    }
}

impl Servers for OnbeatFiber {
    async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
        fiber::wait(OnbeatAsync::echo_datagrams(socket))?
    }

    async fn accept_all(listener: TcpListener) -> io::Result<()> {
        let listener = onbeat::net::TcpListener::from_std(listener)?;
        loop {
            let stream = fiber::Io::new(fiber::wait(listener.accept())??.0);
            drop(Self::spawn(TaskClass::Normal, async || answer::<Self>(stream).await));
        }
    }
}

impl Servers for Tokio {
    async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        echo_borrowing!(tokio::net::UdpSocket::from_std(socket)?, .await)
    }

    async fn accept_all(listener: TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            tokio::task::spawn_local(answer::<Self>(listener.accept().await?.0));
        }
    }
}

impl Servers for Monoio {
    async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
        let (socket, mut buf) = (monoio::net::udp::UdpSocket::from_std(socket)?, vec![0; MTU]);
        loop {
            let (received, filled) = socket.recv_from(buf).await;
            let sent;
            (sent, buf) = socket.send_to(filled, received?.1).await;
            sent?;
        }
    }

    async fn accept_all(listener: TcpListener) -> io::Result<()> {
        let listener = monoio::net::TcpListener::from_std(listener)?;
        loop {
            monoio::spawn(answer::<Self>(listener.accept().await?.0));
        }
    }
}

impl Servers for Compio {
    async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
        let (socket, mut buf) = (compio::net::UdpSocket::from_std(socket)?, vec![0; MTU]);
        loop {
            buf.clear();
            let BufResult(received, filled) = socket.recv_from(buf).await;
            let sent;
            BufResult(sent, buf) = socket.send_to(filled, received?.1).await;
            sent?;
        }
    }

    async fn accept_all(listener: TcpListener) -> io::Result<()> {
        let listener = compio::net::TcpListener::from_std(listener)?;
        // A multishot accept.
        let mut incoming = listener.incoming();
        while let Some(stream) = incoming.next().await {
            compio::runtime::spawn(answer::<Self>(stream?)).detach();
        }
        Ok(())
    }
}

impl Servers for Glommio {
    async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
        echo_borrowing!(convert::<glommio::net::UdpSocket>(socket), .await)
    }

    async fn accept_all(listener: TcpListener) -> io::Result<()> {
        let listener: glommio::net::TcpListener = convert(listener);
        loop {
            glommio::spawn_local(answer::<Self>(listener.accept().await?)).detach();
        }
    }
}

impl Servers for Smol {
    async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
        echo_borrowing!(async_io::Async::new(socket)?, .await)
    }

    async fn accept_all(listener: TcpListener) -> io::Result<()> {
        let listener = async_io::Async::new(listener)?;
        loop {
            let task = answer::<Self>(listener.accept().await?.0);
            smol::EXECUTOR.with(|executor| executor.spawn(task).detach());
        }
    }
}

impl Servers for May {
    async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
        echo_borrowing!(convert::<may::net::UdpSocket>(socket))
    }

    async fn accept_all(listener: TcpListener) -> io::Result<()> {
        let listener: may::net::TcpListener = convert(listener);
        loop {
            let (stream, _) = listener.accept()?;
            drop(Self::spawn(TaskClass::Normal, async || answer::<Self>(stream).await));
        }
    }
}
