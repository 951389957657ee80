//! A step task that runs once, after a delay: `cargo run --example step_once`.

use std::io;
use std::time::Duration;

use onbeat::Runtime;
use onbeat::step::Step;

fn main() -> io::Result<()> {
    let runtime = Runtime::new()?;
    runtime.spawn_step(|cx| {
        if cx.timed_out() {
            println!("fired");
            return Ok(Step::Done);
        }
        println!("armed");
        cx.wait_for(Duration::from_millis(20));
        Ok(Step::Wait)
    })?;
    // Returns once no task is left.
    runtime.run();
    Ok(())
}
