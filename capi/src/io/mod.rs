//! Sockets, files and plain descriptors.
//!
//! `address`, `socket` and `file` define the objects. The other modules operate on them.

// In the order of the header. The blank lines stop rustfmt from sorting them.

mod address;

pub(crate) mod socket;

mod stream;

mod datagram;

mod descriptor;

mod file;
