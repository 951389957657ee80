//! What onbeat's diagnostics cost when they are on.

use std::time::Duration;

use anyhow::Result;
use onbeat::runtime::Builder;
use onbeat::task;

use crate::role::Role;
use crate::row::{Row, Unit};
use crate::workload::nanos_each;
use crate::workload::tasks::Yield;

const SECOND: Duration = Duration::from_secs(1);
const EVENTS: usize = 10_000;

type Setting = fn(Builder) -> Builder;

const SETTINGS: [(&str, Setting); 5] = [
    ("onbeat", |off| off),
    ("onbeat-details", Builder::task_details),
    ("onbeat-metrics", Builder::metrics),
    ("onbeat-recorder", |builder| builder.flight_recorder(EVENTS)),
    ("onbeat-everything", |builder| {
        let hooked = builder.on_deadline_miss(|_| ()).on_long_poll(SECOND, |_| ());
        hooked.metrics().flight_recorder(EVENTS).watchdog(SECOND, |_| ())
    }),
];

pub fn rows() -> Vec<Row> {
    let row = Row::new("diagnostics", "Yield, 100 named tasks, with diagnostics on", Unit::Nanos);
    let add = |row: Row, (name, setting): (_, Setting)| {
        row.custom(name, Role::Onbeat, move |window| yields(setting(Builder::new()), window))
    };
    vec![SETTINGS.into_iter().fold(row, add)]
}

fn yields(builder: Builder, window: Duration) -> Result<f64> {
    let yielder = || {
        task::Builder::new().name("yielder").spawn(async {
            for _ in 0..Yield::TURNS {
                task::yield_now().await;
            }
        })
    };
    Ok(builder.build()?.block_on(nanos_each(window, Yield::TASKS * Yield::TURNS, async || {
        let handles: Vec<_> = (0..Yield::TASKS).map(|_| yielder().unwrap()).collect();
        for handle in handles {
            handle.await.unwrap();
        }
    })))
}
