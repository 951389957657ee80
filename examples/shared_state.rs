//! Tasks of all three forms that share state: `cargo run --example shared_state`.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use onbeat::step::{self, Step};
use onbeat::sync::Mutex;
use onbeat::task::Group;
use onbeat::{Runtime, fiber, time};

#[derive(Default)]
struct State {
    /// Tasks never run at once, so what changes between two waits needs no lock.
    visits: Cell<u32>,
    /// This is held across a wait.
    journal: Mutex<Vec<String>>,
}

impl State {
    fn visit(&self) {
        self.visits.set(self.visits.get() + 1);
    }

    async fn record(&self, name: &str) {
        self.visit();
        let mut journal = self.journal.lock().await;
        journal.push(format!("{name} begins"));
        time::sleep(Duration::from_millis(5)).await;
        journal.push(format!("{name} ends"));
    }
}

fn main() -> io::Result<()> {
    let state = Rc::new(State::default());
    Runtime::new()?.block_on(async {
        let [for_future, for_fiber, for_step] = [(); 3].map(|()| Rc::clone(&state));
        let mut tasks = Group::<io::Result<()>>::new();
        tasks.spawn(async move {
            for_future.record("future").await;
            Ok(())
        })?;
        tasks.spawn_fiber(move || Ok(fiber::wait(for_fiber.record("fiber"))?))?;
        tasks.spawn_with(|| {
            step::spawn(move |_| {
                for_step.visit();
                Ok(Step::Done)
            })
        })?;
        tasks.try_join_all().await?;
        println!("{} visits: {}", state.visits.get(), state.journal.lock().await.join(", "));
        Ok(())
    })
}
