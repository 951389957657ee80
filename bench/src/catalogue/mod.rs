//! Every row of the comparison, with its targets, by topic.

mod c_api;
mod diagnostics;
mod echo;
mod files;
mod http;
mod network;
mod structures;
mod tasks;
mod threads;
mod timers;
mod urgent;

use crate::row::Row;

pub fn rows() -> Vec<Row> {
    let mut rows = urgent::rows();
    rows.extend(timers::rows());
    rows.extend(tasks::rows());
    rows.extend(echo::rows());
    rows.extend(network::rows());
    rows.extend(http::rows());
    rows.extend(files::rows());
    rows.extend(structures::rows());
    rows.extend(diagnostics::rows());
    rows.extend(c_api::rows());
    rows.extend(threads::rows());
    rows
}
