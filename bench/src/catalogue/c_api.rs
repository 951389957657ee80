//! onbeat's C API beside libuv, both called from the C in `c/`.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::hint::black_box;
use std::os::fd::IntoRawFd;
use std::time::Duration;

use anyhow::Result;
use futures_lite::future::block_on;
use onbeat::sync::Semaphore;
use onbeat_capi as _;

use crate::client::{self, Connection};
use crate::role::Role;
use crate::row::Baseline::BestPeer;
use crate::row::{PARITY, Row, Unit};
use crate::sizes::{SMALL, buffer_for};
use crate::subject::{OnbeatFiber, OnbeatStep};
use crate::workload::nanos_each;
use crate::workload::tasks::{Blocked, Yield};

/// Echoes on descriptors that it takes over, with a buffer of `size`, and under load if `loaded`.
type Serve = unsafe extern "C" fn(fds: *const c_int, count: usize, size: usize, loaded: c_int);

// SAFETY: these match the definitions in `c/`. A process measures one of them, on one thread.
unsafe extern "C" {
    safe fn steps_dispatch(tasks: u32, turns: u32);
    safe fn fibers_dispatch(tasks: u32, turns: u32);
    safe fn libuv_dispatch(tasks: u32, turns: u32);
    safe fn timers_restart(count: u32);
    safe fn libuv_restart(count: u32);
    safe fn semaphore_cycle(count: u32);
    fn steps_serve(fds: *const c_int, count: usize, size: usize, loaded: c_int);
    fn fibers_serve(fds: *const c_int, count: usize, size: usize, loaded: c_int);
    fn libuv_serve(fds: *const c_int, count: usize, size: usize, loaded: c_int);
}

const STEPS: &str = "c-step";
const FIBERS: &str = "c-fiber";
const LIBUV: &str = "libuv";

pub fn rows() -> Vec<Row> {
    let yields = Yield(Blocked::Nobody);
    vec![
        dispatch("c-dispatch-1", "From C: dispatch of a callback, 1 ready", 1),
        dispatch("c-dispatch-100", "From C: dispatch of a callback, 100 ready", Yield::TASKS)
            .variant::<OnbeatStep>("rust-step", Role::Reference, yields)
            .variant::<OnbeatFiber>("rust-fiber", Role::Reference, yields),
        timers("c-timer-1", "From C: stop and start a timer, 1 live, a turn between", 1),
        timers("c-timer-10k", "From C: stop and start a timer, 10,000 live", 10_000),
        call(),
        echo("c-echo-1", "From C: echo, server CPU a request: 64 B, 1 connection", 1),
        echo("c-echo-64", "From C: echo, server CPU a request: 64 B, 64 connections", 64),
        urgent(),
    ]
}

fn each(operations: u32, batch: impl Fn()) -> impl Fn(Duration) -> Result<f64> {
    move |window| Ok(block_on(nanos_each(window, operations, async || batch())))
}

fn dispatch(name: &str, title: &str, tasks: u32) -> Row {
    let turns = Yield::TASKS * Yield::TURNS / tasks;
    let with = |run: extern "C" fn(u32, u32)| each(tasks * turns, move || run(tasks, turns));
    Row::new(name, title, Unit::Nanos)
        .custom(STEPS, Role::Onbeat, with(steps_dispatch))
        .custom(FIBERS, Role::Onbeat, with(fibers_dispatch))
        .custom(LIBUV, Role::Peer, with(libuv_dispatch))
        .target(STEPS, 2.0, BestPeer)
}

fn timers(name: &str, title: &str, live: u32) -> Row {
    let with = |restart: extern "C" fn(u32)| each(live, move || restart(live));
    Row::new(name, title, Unit::Nanos)
        .custom("c-timer", Role::Onbeat, with(timers_restart))
        .custom(LIBUV, Role::Peer, with(libuv_restart))
        .target("c-timer", 2.0, BestPeer)
}

/// The difference between its two figures is what the C API adds to a call on a handle.
fn call() -> Row {
    const CYCLES: u32 = 10_000;
    let in_rust = || {
        let permits = Semaphore::new(0);
        for _ in 0..CYCLES {
            black_box(&permits).signal(1);
            assert!(black_box(&permits).try_consume(1));
        }
    };
    Row::new("c-call", "One call on a semaphore, from C and from Rust", Unit::Nanos)
        .custom("c", Role::Onbeat, each(2 * CYCLES, || semaphore_cycle(CYCLES)))
        .custom("rust", Role::Reference, each(2 * CYCLES, in_rust))
}

fn with_servers(
    row: Row,
    connections: usize,
    is_loaded: bool,
    client: fn(&mut [Connection], Duration) -> Result<f64>,
) -> Row {
    let servers: [(_, _, Serve); 3] = [
        (STEPS, Role::Onbeat, steps_serve),
        (FIBERS, Role::Onbeat, fibers_serve),
        (LIBUV, Role::Peer, libuv_serve),
    ];
    servers.into_iter().fold(row, |row, (name, role, serve)| {
        let server = move |streams: Vec<_>| {
            let fds: Vec<_> = streams.into_iter().map(IntoRawFd::into_raw_fd).collect();
            // SAFETY: the array has that length, and its descriptors have no other owner.
            unsafe { serve(fds.as_ptr(), fds.len(), buffer_for(SMALL), is_loaded.into()) };
            Ok(())
        };
        row.custom(name, role, move |window| {
            client::drive(connections, server, |clients| client(clients, window))
        })
    })
}

fn echo(name: &str, title: &str, connections: usize) -> Row {
    let row = Row::new(name, title, Unit::Micros).rounds(31, 35);
    with_servers(row, connections, false, |clients, window| {
        client::cpu_per_request(clients, SMALL, window)
    })
    .target(STEPS, PARITY, BestPeer)
    .target(FIBERS, PARITY, BestPeer)
}

/// This row has no target, because libuv is not tuned for it: it runs the whole load between two
/// polls for I/O.
fn urgent() -> Row {
    let row = Row::new("c-urgent", "From C: urgent round trip under load, p99", Unit::Micros);
    with_servers(row.rounds(5, 350), 1, true, client::urgent_p99)
}
