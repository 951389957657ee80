//! The options that decide who else may have an IP socket's address.

use std::io;
use std::net::SocketAddr;

use socket2::{Domain, Socket, Type};

use crate::sys::tcp;

#[derive(Clone, Debug, Default)]
pub(super) struct Binding {
    pub(super) reuse_address: Option<bool>,
    pub(super) reuse_port: bool,
    pub(super) only_v6: Option<bool>,
}

impl Binding {
    /// Makes a non-blocking socket of `addr`'s family. `reuse_address` is that option's default.
    pub(super) fn open(
        &self,
        addr: SocketAddr,
        kind: Type,
        reuse_address: bool,
    ) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(addr), kind, None)?;
        socket.set_nonblocking(true)?;
        if self.reuse_address.unwrap_or(reuse_address) {
            socket.set_reuse_address(true)?;
        }
        if self.reuse_port {
            tcp::allow_port_reuse(&socket)?;
        }
        if let Some(only) = self.only_v6.filter(|_| addr.is_ipv6()) {
            socket.set_only_v6(only)?;
        }
        Ok(socket)
    }
}
