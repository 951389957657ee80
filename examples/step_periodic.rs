//! A step task on a steady beat: `cargo run --example step_periodic`.

use std::io;
use std::time::Duration;

use onbeat::Runtime;
use onbeat::step::Step;

fn main() -> io::Result<()> {
    let runtime = Runtime::new()?;
    let mut beats = 0;
    runtime.spawn_step(move |cx| {
        // Asking again for the same period keeps the beat, so it does not drift.
        cx.every(Duration::from_millis(10));
        if let Some(tick) = cx.tick() {
            beats += 1;
            println!("beat {beats}: {:?} late", cx.now() - tick.due());
        }
        Ok(if beats < 5 { Step::Wait } else { Step::Done })
    })?;
    runtime.run();
    Ok(())
}
