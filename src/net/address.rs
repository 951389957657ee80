//! Socket addresses, as users write them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

/// A socket address, an IP address with a port, or the text of one such as `"[::1]:80"`.
///
/// Calls that can wait, such as [`TcpStream::connect`](super::TcpStream::connect), also take a host
/// name: `"localhost:80"` or `("localhost", 80)`. The others never look one up, so they never block.
pub trait ToSocketAddr {
    /// The address.
    ///
    /// # Errors
    ///
    /// If text is not a numeric address and a port.
    fn to_socket_addr(&self) -> io::Result<SocketAddr>;

    /// The host and port, if the host is a name that has to be [looked up](super::lookup_host).
    fn host_name(&self) -> Option<(&str, u16)> {
        None
    }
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

    fn host_name(&self) -> Option<(&str, u16)> {
        let (host, port) = self.trim().rsplit_once(':')?;
        // Next to a port, these belong to an IPv6 address.
        Some((host, port.parse().ok()?)).filter(|_| is_name(host) && !host.contains([':', '[']))
    }
}

macro_rules! impl_for_host_and_port {
    ($($host:ty),*) => {$(
        impl ToSocketAddr for ($host, u16) {
            fn to_socket_addr(&self) -> io::Result<SocketAddr> {
                let (host, port) = self;
                host.parse().map(|ip| SocketAddr::new(ip, *port)).map_err(|_| {
                    let message = format!("{host:?} is not a numeric IP address");
                    io::Error::new(io::ErrorKind::InvalidInput, message)
                })
            }

            fn host_name(&self) -> Option<(&str, u16)> {
                is_name(&self.0).then_some((&self.0, self.1))
            }
        }
    )*};
}

impl_for_host_and_port!(&str, String);

fn is_name(host: &str) -> bool {
    !host.is_empty() && host.parse::<IpAddr>().is_err()
}

impl ToSocketAddr for String {
    fn to_socket_addr(&self) -> io::Result<SocketAddr> {
        self.as_str().to_socket_addr()
    }

    fn host_name(&self) -> Option<(&str, u16)> {
        self.as_str().host_name()
    }
}

impl<T: ToSocketAddr + ?Sized> ToSocketAddr for &T {
    fn to_socket_addr(&self) -> io::Result<SocketAddr> {
        T::to_socket_addr(self)
    }

    fn host_name(&self) -> Option<(&str, u16)> {
        T::host_name(self)
    }
}
