//! A socket's registration with mio's emulation of readiness over a completion port.
#![allow(unsafe_code)]

use std::io;
use std::mem::ManuallyDrop;
use std::os::windows::io::{FromRawSocket, RawSocket};

use mio::{Interest, Registry, Token};
use windows_sys::Win32::Networking::WinSock::{POLLRDNORM, POLLWRNORM, WSAPOLLFD, WSAPoll};

use crate::sys::Watched;

/// mio keeps a registration inside its socket types, so this is one that owns no socket.
pub(crate) struct Watch(ManuallyDrop<mio::net::TcpStream>);

impl Watch {
    pub(crate) const ONE_SHOT: bool = true;
    pub(crate) const CAN_BE_DOUBLED: bool = false;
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

    /// Asks the system, without waiting. A hang-up or an error counts as ready.
    pub(crate) fn is_ready(socket: RawSocket, interest: Interest) -> bool {
        let events = if interest.is_readable() { POLLRDNORM } else { POLLWRNORM };
        let mut polled = WSAPOLLFD { fd: socket as usize, events, revents: 0 };
        // SAFETY: it is given one `WSAPOLLFD`. A closed socket is only a result.
        unsafe { WSAPoll(&mut polled, 1, 0) != 0 }
    }

    pub(crate) fn stop(mut self, registry: &Registry) {
        let _not_registered = registry.deregister(&mut *self.0);
    }
}
