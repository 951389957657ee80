//! The scenarios that run in a round. A scenario returns an error if an operation failed or data
//! never arrived, which is expected during a shutdown in mid-round. It panics if an invariant is
//! broken.

mod accepts;
mod blocking;
mod channels;
mod children;
mod context;
mod datagrams;
mod diagnostics;
mod files;
mod locks;
mod overload;
mod signals;
mod streams;
mod task_tree;
mod threads;
mod timers;
mod tokens;
mod transfer;

use std::io;

use futures_util::future::LocalBoxFuture;

pub use self::context::Runner;
use crate::chaos::Chaos;

pub struct Scenario {
    pub name: &'static str,
    pub run: fn(&Runner) -> LocalBoxFuture<'_, io::Result<()>>,
}

macro_rules! scenarios {
    ($($module:ident::$name:ident),* $(,)?) => {
        &[$(Scenario { name: stringify!($name), run: |runner| Box::pin($module::$name(runner)) }),*]
    };
}

const ALL: &[Scenario] = scenarios![
    streams::tcp,
    streams::unix,
    streams::pipe,
    streams::send_file,
    accepts::accepts,
    datagrams::udp,
    datagrams::unix_datagrams,
    files::file_at_position,
    files::file_at_offsets,
    blocking::blocking,
    timers::timers,
    channels::local_channel,
    channels::remote_channel,
    threads::from_thread,
    threads::to_thread,
    locks::locks,
    locks::watch,
    task_tree::task_tree,
    tokens::tokens,
    overload::commands,
    overload::spawns,
    children::child,
    signals::signals,
    diagnostics::diagnostics,
];

pub fn choose(chaos: &Chaos) -> &'static Scenario {
    &ALL[chaos.below(ALL.len())]
}

pub fn named(name: &str) -> Result<&'static Scenario, String> {
    ALL.iter().find(|scenario| scenario.name == name).ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|scenario| scenario.name).collect();
        format!("the scenarios are {}", names.join(", "))
    })
}
