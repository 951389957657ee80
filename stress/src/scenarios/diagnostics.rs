//! Task dumps, metrics and traces work whatever state a worker's tasks are in.

use std::io;

use onbeat::diagnostics::{self, TaskState};
use onbeat::time;

use super::context::Runner;
use crate::chaos::Chaos;
use crate::stats::{Op, Stat};
use crate::supervisor::run_on_any_worker;

pub async fn diagnostics(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let mut left = chaos.size(4);
    run_on_any_worker(chaos, async move |chaos: &Chaos| {
        while left > 0 {
            chaos.try_op(Op::Sleep, time::sleep(chaos.short_delay())).await;
            Stat::Dump.count();
            let dump = diagnostics::dump();
            let running = dump.tasks.iter().filter(|task| task.state == TaskState::Running);
            assert_eq!(running.count(), 1, "{dump}");
            // A worker has every diagnostic or none.
            if dump.has_details {
                Stat::MetricsAndTrace.count();
                assert!(diagnostics::metrics().priorities.values().any(|stats| stats.spawned > 0));
                diagnostics::trace().write_to(io::sink())?;
            }
            left -= 1;
        }
        Ok(())
    })
    .await
}
