//! TCP and UDP over IPv4 and IPv6, and Unix sockets.
//!
//! A task makes each system call itself, at its own priority, straight into its own buffer. So a
//! cancelled operation has done nothing. All methods take `&self`, and any number of tasks can wait
//! on one socket. Sockets are `Send + Sync`, and can be made before there is a runtime.
//!
//! ```
//! use onbeat::net::{TcpListener, TcpStream};
//!
//! onbeat::Runtime::new()?.block_on(async {
//!     let listener = TcpListener::bind("127.0.0.1:0")?;
//!     let client = TcpStream::connect(listener.local_addr()?).await?;
//!     let (server, _peer) = listener.accept().await?;
//!
//!     client.write_all(b"ping").await?;
//!     let mut word = [0; 4];
//!     server.read_exact(&mut word).await?;
//!     assert_eq!(&word, b"ping");
//!     std::io::Result::Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

mod address;
mod binding;
mod datagram;
mod listener;
mod lookup;
mod socket;
mod tcp_listener;
mod tcp_options;
mod tcp_stream;
mod udp;
#[cfg(unix)]
mod unix;

pub use address::ToSocketAddr;
pub use datagram::Received;
pub use lookup::lookup_host;
pub use tcp_listener::TcpListener;
pub use tcp_options::TcpOptions;
pub use tcp_stream::TcpStream;
pub use udp::{Outgoing, RecvBatch, UdpOptions, UdpSocket};
#[cfg(unix)]
pub use unix::{UnixDatagram, UnixListener, UnixStream};
