//! A producer that signals a semaphore, and a step task that consumes its units three at a time:
//! `cargo run --example producer_consumer`.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use onbeat::step::Step;
use onbeat::sync::Semaphore;
use onbeat::{Runtime, time};

fn main() -> io::Result<()> {
    let runtime = Runtime::new()?;
    let parts = Rc::new(Semaphore::new(0));

    let (made, mut boxes) = (Rc::clone(&parts), 0);
    let consumer = runtime.spawn_step(move |cx| {
        if let Some(permit) = cx.permit() {
            println!("packed {} parts", permit.count());
            // Without this the units would go back to the semaphore.
            permit.forget();
            boxes += 1;
        }
        if boxes == 2 {
            return Ok(Step::Done);
        }
        // The step is not called again until all three are there.
        cx.wait_semaphore(&made, 3)?;
        Ok(Step::Wait)
    })?;

    runtime.block_on(async {
        for _ in 0..3 {
            time::sleep(Duration::from_millis(5)).await;
            println!("made 2 parts");
            parts.signal(2);
        }
        consumer.await?
    })
}
