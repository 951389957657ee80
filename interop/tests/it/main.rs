//! onbeat with other people's crates, unchanged.

mod blocking_libraries;
#[cfg(unix)]
mod example;
mod hyper_bare;
mod io_traits;
mod serve;
mod serve_drain;
mod serve_limits;
mod serve_priority;
mod serve_timeouts;
mod serve_tls;
mod spans;
mod streams;
mod support;
mod tokio_libraries;
