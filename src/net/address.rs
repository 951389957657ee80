//! Socket addresses, as users write them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

/// A socket address, an IP address with a port, or the text of one such as `"[::1]:80"`.
///
/// Unlike [`std::net::ToSocketAddrs`] it never looks up a name, so it never blocks.
pub trait ToSocketAddr {
    /// The address.
    ///
    /// # Errors
    ///
    /// If text is not a numeric address and a port.
    fn to_socket_addr(&self) -> io::Result<SocketAddr>;
}

macro_rules! impl_for_numeric {
    ($($type:ty),*) => {$(
        impl ToSocketAddr for $type {
            fn to_socket_addr(&self) -> io::Result<SocketAddr> {
                Ok((*self).into())
            }
        }
    )*};
}

impl_for_numeric!(
    SocketAddr,
    SocketAddrV4,
    SocketAddrV6,
    (IpAddr, u16),
    (Ipv4Addr, u16),
    (Ipv6Addr, u16),
    ([u8; 4], u16)
);

impl ToSocketAddr for str {
    fn to_socket_addr(&self) -> io::Result<SocketAddr> {
        self.trim().parse().map_err(|_| {
            let message = format!("{self:?} is not a numeric address and port, such as \"127.0.0.1:80\" or \"[::1]:80\"");
            io::Error::new(io::ErrorKind::InvalidInput, message)
        })
    }
}

impl ToSocketAddr for String {
    fn to_socket_addr(&self) -> io::Result<SocketAddr> {
        self.as_str().to_socket_addr()
    }
}

impl<T: ToSocketAddr + ?Sized> ToSocketAddr for &T {
    fn to_socket_addr(&self) -> io::Result<SocketAddr> {
        T::to_socket_addr(self)
    }
}
