//! A parent that starts a child, and later removes it: `cargo run --example remove_child`.

use std::io;
use std::time::Duration;

use onbeat::Runtime;
use onbeat::step::{self, Context, Step};

fn blink(cx: &mut Context<'_>) -> io::Result<Step> {
    println!("child: blink");
    cx.every(Duration::from_millis(10));
    Ok(Step::Wait)
}

fn main() -> io::Result<()> {
    let runtime = Runtime::new()?;
    let mut child = None;
    runtime.spawn_step(move |cx| match child {
        None => {
            child = Some(step::spawn(blink)?.task());
            cx.wait_for(Duration::from_millis(35));
            Ok(Step::Wait)
        }
        Some(child) => {
            // The child is never called again.
            child.cancel()?;
            println!("parent: removed the child");
            Ok(Step::Done)
        }
    })?;
    runtime.run();
    println!("{} tasks are left", runtime.counts().live);
    Ok(())
}
