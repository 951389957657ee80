//! A socket's registration with mio's emulation of readiness over a completion port.
#![allow(unsafe_code)]

use std::io;
use std::mem::ManuallyDrop;
use std::os::windows::io::{FromRawSocket, RawSocket};

use mio::{Interest, Registry, Token};

use crate::sys::Watched;

/// mio keeps a registration inside its socket types, so this is one that owns no socket.
pub(crate) struct Watch(ManuallyDrop<mio::net::TcpStream>);

impl Watch {
    pub(crate) const ONE_SHOT: bool = true;
    pub(crate) const PRIORITY: Option<Interest> = None;

    pub(crate) fn start(
        registry: &Registry,
        socket: RawSocket,
        token: Token,
        interest: Interest,
    ) -> io::Result<Watched<Self>> {
        // SAFETY: the view is never dropped and does no I/O, so it never acts as an owner.
        let mut view = ManuallyDrop::new(unsafe { mio::net::TcpStream::from_raw_socket(socket) });
        registry.register(&mut *view, token, interest)?;
        Ok(Watched::Yes(Self(view)))
    }

    /// `borrowed` says that other code may have closed the socket since the watch began.
    pub(crate) fn renew(
        &mut self,
        registry: &Registry,
        token: Token,
        interest: Interest,
        borrowed: bool,
    ) -> io::Result<Watched<()>> {
        if borrowed {
            let _not_registered = registry.deregister(&mut *self.0);
            registry.register(&mut *self.0, token, interest)?;
        } else {
            registry.reregister(&mut *self.0, token, interest)?;
        }
        Ok(Watched::Yes(()))
    }

    pub(crate) fn stop(mut self, registry: &Registry) {
        let _not_registered = registry.deregister(&mut *self.0);
    }
}
