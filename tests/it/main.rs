//! Black-box tests: one module for each public type or topic.
//!
//! They assert order and outcome, or go by the virtual clock, so that load cannot fail them. Real
//! time has an upper bound only in the hang guard.

mod support;

#[cfg(unix)]
mod any_descriptor;
mod auto_traits;
mod blocking;
mod budget;
#[cfg(unix)]
mod child_process;
mod deadline;
mod examples;
mod fiber;
mod file;
mod file_cancel;
#[cfg(target_os = "linux")]
mod file_limits;
mod file_oracle;
mod file_paths;
mod file_send;
#[cfg(unix)]
mod file_server;
#[cfg(target_os = "linux")]
mod idle;
mod interval;
mod join_handle;
mod latency;
#[cfg(unix)]
mod limits;
#[cfg(unix)]
mod local_streams;
mod lookup;
mod order;
mod panics;
#[cfg(unix)]
mod pipe;
#[cfg(unix)]
mod process;
mod runtime;
mod shutdown;
#[cfg(unix)]
mod signal;
mod sleep;
mod starvation;
#[cfg(unix)]
mod stdio;
mod step;
mod step_io;
#[cfg(unix)]
mod supervisor;
mod tcp_listener;
mod tcp_oracle;
mod tcp_stream;
mod tcp_waits;
mod threads;
mod timer_model;
mod udp;
mod udp_batch;
#[cfg(unix)]
mod unix_socket;
#[cfg(windows)]
mod windows_process;
