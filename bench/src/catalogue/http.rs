//! The rows for hyper.

use crate::role::Role;
use crate::row::Baseline::{BestPeer, Named};
use crate::row::{PARITY, Row, Unit};
use crate::workload::http::{self, Bulk};

pub fn rows() -> [Row; 2] {
    [hello(), urgent()]
}

fn hello() -> Row {
    let title = "hyper's hello world, server CPU a request: 64 connections";
    Row::new("http-hello", title, Unit::Micros)
        .rounds(31, 35)
        .custom("onbeat", Role::Onbeat, http::hello(http::on_onbeat))
        .custom("onbeat-serve", Role::Onbeat, http::hello(|streams| http::on_serve(streams, false)))
        .custom("tokio", Role::Peer, http::hello(|streams| http::on_tokio(streams, Bulk::AtOnce)))
        .target("onbeat", PARITY, Named("tokio"))
}

fn urgent() -> Row {
    let tokio = |bulk| http::urgent(move |streams| http::on_tokio(streams, bulk));
    let title = "Urgent HTTP endpoint while a bulk one saturates the thread, p99";
    Row::new("http-urgent", title, Unit::Micros)
        .rounds(5, 350)
        .custom("onbeat", Role::Onbeat, http::urgent(|streams| http::on_serve(streams, true)))
        .custom("tokio", Role::Peer, tokio(Bulk::AtOnce))
        .custom("tokio-one-at-a-time", Role::Peer, tokio(Bulk::OneAtATime))
        .target("onbeat", PARITY, BestPeer)
}
