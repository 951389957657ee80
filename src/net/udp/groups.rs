//! Broadcast and multicast.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::UdpSocket;

impl UdpSocket {
    /// Allows sending to a broadcast address.
    pub fn set_broadcast(&self, allow: bool) -> io::Result<()> {
        self.socket().set_broadcast(allow)
    }

    /// Whether sending to a broadcast address is allowed.
    pub fn broadcast(&self) -> io::Result<bool> {
        self.socket().broadcast()
    }

    /// Joins `group` on the interface that has the address `interface`. With `UNSPECIFIED`, the
    /// system chooses one.
    pub fn join_multicast_v4(&self, group: &Ipv4Addr, interface: &Ipv4Addr) -> io::Result<()> {
        self.socket().join_multicast_v4(group, interface)
    }

    /// Undoes [`join_multicast_v4`](Self::join_multicast_v4).
    pub fn leave_multicast_v4(&self, group: &Ipv4Addr, interface: &Ipv4Addr) -> io::Result<()> {
        self.socket().leave_multicast_v4(group, interface)
    }

    /// Joins `group` on the interface that has the index `interface`. With 0, the system chooses one.
    pub fn join_multicast_v6(&self, group: &Ipv6Addr, interface: u32) -> io::Result<()> {
        self.socket().join_multicast_v6(group, interface)
    }

    /// Undoes [`join_multicast_v6`](Self::join_multicast_v6).
    pub fn leave_multicast_v6(&self, group: &Ipv6Addr, interface: u32) -> io::Result<()> {
        self.socket().leave_multicast_v6(group, interface)
    }

    /// Sends IPv4 multicast through the interface that has this address.
    pub fn set_multicast_if_v4(&self, interface: &Ipv4Addr) -> io::Result<()> {
        self.socket().set_multicast_if_v4(interface)
    }

    /// The address of the interface that IPv4 multicast is sent through.
    pub fn multicast_if_v4(&self) -> io::Result<Ipv4Addr> {
        self.socket().multicast_if_v4()
    }

    /// Sends IPv6 multicast through the interface that has this index.
    pub fn set_multicast_if_v6(&self, interface: u32) -> io::Result<()> {
        self.socket().set_multicast_if_v6(interface)
    }

    /// The index of the interface that IPv6 multicast is sent through.
    pub fn multicast_if_v6(&self) -> io::Result<u32> {
        self.socket().multicast_if_v6()
    }

    /// Sets whether members on this host hear its IPv4 multicast. At first they do.
    pub fn set_multicast_loop_v4(&self, loops: bool) -> io::Result<()> {
        self.socket().set_multicast_loop_v4(loops)
    }

    /// Whether members on this host hear its IPv4 multicast.
    pub fn multicast_loop_v4(&self) -> io::Result<bool> {
        self.socket().multicast_loop_v4()
    }

    /// Sets whether members on this host hear its IPv6 multicast. At first they do.
    pub fn set_multicast_loop_v6(&self, loops: bool) -> io::Result<()> {
        self.socket().set_multicast_loop_v6(loops)
    }

    /// Whether members on this host hear its IPv6 multicast.
    pub fn multicast_loop_v6(&self) -> io::Result<bool> {
        self.socket().multicast_loop_v6()
    }

    /// Sets the time to live of IPv4 multicast. At first it is 1, which no router passes on.
    pub fn set_multicast_ttl_v4(&self, ttl: u32) -> io::Result<()> {
        self.socket().set_multicast_ttl_v4(ttl)
    }

    /// The time to live of IPv4 multicast.
    pub fn multicast_ttl_v4(&self) -> io::Result<u32> {
        self.socket().multicast_ttl_v4()
    }

    /// Sets the hop limit of IPv6 multicast. At first it is 1, which no router passes on.
    pub fn set_multicast_hops_v6(&self, hops: u32) -> io::Result<()> {
        self.socket().set_multicast_hops_v6(hops)
    }

    /// The hop limit of IPv6 multicast.
    pub fn multicast_hops_v6(&self) -> io::Result<u32> {
        self.socket().multicast_hops_v6()
    }
}
