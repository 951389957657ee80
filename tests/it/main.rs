//! Black-box tests: one module for each public type or topic.
//!
//! They assert order and outcome, or go by the virtual clock, so that load cannot fail them. Real
//! time has an upper bound only in the hang guard.
//!
//! A module with a `cfg` tests what only those systems have: FIFOs, Unix sockets and signals,
//! `fork`, resource limits, `sh`, `/proc` or seccomp. `windows_process` covers their counterparts
//! on Windows.

mod support;

#[cfg(unix)]
mod any_descriptor;
mod auto_traits;
mod blocking;
mod budget;
mod capacity;
mod channel;
#[cfg(unix)]
mod child_process;
mod crowds;
mod deadline;
mod dump;
mod duplex;
mod event;
mod examples;
mod extreme_times;
mod fiber;
mod fiber_limits;
mod file;
mod file_cancel;
#[cfg(target_os = "linux")]
mod file_limits;
mod file_oracle;
mod file_paths;
mod file_send;
#[cfg(unix)]
mod file_server;
mod foreign_channels;
mod grace;
mod group;
mod handle;
mod handle_queue;
#[cfg(unix)]
mod host;
#[cfg(target_os = "linux")]
mod idle;
mod inheritance;
mod interval;
mod inversion;
mod join_handle;
mod kv_server;
mod latency;
#[cfg(unix)]
mod limits;
#[cfg(unix)]
mod local_streams;
mod lookup;
mod metrics;
mod misses;
mod mutex;
#[cfg(target_os = "linux")]
mod neighbours;
#[cfg(target_os = "linux")]
mod old_kernel;
mod oneshot;
mod order;
mod panics;
#[cfg(unix)]
mod pipe;
mod pool;
mod pool_lifecycle;
#[cfg(unix)]
mod process;
mod realtime;
mod remote_channel;
mod reports;
mod room;
mod run_until_idle;
mod runtime;
mod scope;
mod semaphore;
mod shutdown;
#[cfg(unix)]
mod signal;
mod sleep;
mod soundness;
mod starvation;
#[cfg(unix)]
mod stdio;
mod step;
mod step_io;
mod step_wait_on;
#[cfg(unix)]
mod supervisor;
mod sync_model;
mod task_local;
mod tcp_listener;
mod tcp_oracle;
mod tcp_stream;
mod tcp_waits;
mod threads;
mod timer_model;
mod timing_model;
mod token;
mod trace;
mod udp;
mod udp_batch;
#[cfg(unix)]
mod unix_socket;
mod virtual_time;
mod waiters;
mod wake_callback;
mod watch;
#[cfg(windows)]
mod windows_process;
