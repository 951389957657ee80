//! The sizes of requests and buffers, on which the client and every server agree.

/// The size of a request, where the workload does not choose one.
pub const SMALL: usize = 64;

/// The size of a server's buffer for one datagram.
pub const MTU: usize = 1500;

/// The size of a server's buffer for requests of `size` bytes. It has room to spare, as in real
/// servers, so a readiness-based one learns from a short read that the socket is drained.
pub const fn buffer_for(size: usize) -> usize {
    2 * size
}
