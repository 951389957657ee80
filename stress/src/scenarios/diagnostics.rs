//! Looking at a worker works whatever its tasks are in the middle of.

use std::io;

use onbeat::diagnostics::{self, TaskState};
use onbeat::time;

use super::context::Lane;
use crate::chaos::Dice;
use crate::stats::{Event, Op};
use crate::supervisor::anywhere;

pub async fn diagnostics(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let mut left = dice.size(4);
    anywhere(dice, async move |dice: &Dice| {
        while left > 0 {
            dice.race(Op::Sleep, time::sleep(dice.moment())).await;
            Event::Dump.count();
            let dump = diagnostics::dump();
            let running = dump.tasks.iter().filter(|task| task.state == TaskState::Running);
            assert_eq!(running.count(), 1, "{dump}");
            // A worker has every diagnostic or none.
            if dump.has_details {
                Event::MetricsAndTrace.count();
                assert!(diagnostics::metrics().priorities.values().any(|stats| stats.spawned > 0));
                diagnostics::trace().write_to(io::sink())?;
            }
            left -= 1;
        }
        Ok(())
    })
    .await
}
