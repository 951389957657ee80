//! Signals and child processes.

// In the order of the header. The blank lines stop rustfmt from sorting them.

mod signal;

#[cfg(unix)]
mod child;
