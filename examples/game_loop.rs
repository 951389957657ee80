//! Inside a 60 Hz game loop, with a budget for each frame: `cargo run --example game_loop`.
//!
//! A path search would take all the time there is. It gets what the budget leaves, and the player's
//! input goes before it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{hint, io, net, thread};

use onbeat::net::UdpSocket;
use onbeat::{Priority, Runtime, fiber, task};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);
const BUDGET: Duration = Duration::from_millis(2);
const GOAL: u32 = 10;

#[derive(Default)]
struct World {
    position: Cell<u32>,
    nodes_searched: Cell<u64>,
}

async fn follow_input(socket: UdpSocket, world: Rc<World>) -> io::Result<()> {
    loop {
        socket.recv(&mut [0; 16]).await?;
        world.position.update(|position| position + 1);
    }
}

fn search_paths(world: &World) -> io::Result<()> {
    loop {
        world.nodes_searched.update(|nodes| hint::black_box(nodes + 1));
        fiber::checkpoint()?;
    }
}

fn play(gamepad: &net::UdpSocket) -> io::Result<()> {
    for _ in 0..GOAL {
        thread::sleep(2 * FRAME);
        gamepad.send(b"step")?;
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let (socket, gamepad) = (UdpSocket::bind("127.0.0.1:0")?, net::UdpSocket::bind("127.0.0.1:0")?);
    gamepad.connect(socket.local_addr()?)?;
    thread::spawn(move || play(&gamepad));

    // A turn can overrun its budget by one poll, and for the search that is one time slice.
    let runtime = Runtime::builder().time_slice(BUDGET / 10).build()?;
    let world = Rc::new(World::default());
    runtime.enter(|| {
        let at = |priority| task::Builder::new().priority(priority);
        at(Priority::HIGH).spawn(follow_input(socket, Rc::clone(&world)))?;
        let world = Rc::clone(&world);
        at(Priority::LOW).spawn_fiber(move || search_paths(&world))
    })?;

    let (start, mut frames, mut in_tasks) = (Instant::now(), 0, Duration::ZERO);
    while world.position.get() < GOAL {
        let began = Instant::now();
        runtime.turn_within(BUDGET);
        in_tasks += began.elapsed();
        frames += 1;
        // Here a game draws, and waits for the display.
        thread::sleep((start + frames * FRAME).saturating_duration_since(Instant::now()));
    }
    println!("the player took {} steps", world.position.get());
    println!("{} nodes were searched", world.nodes_searched.get());
    println!("{frames} frames gave tasks {:.2?} each", in_tasks / frames);
    Ok(())
}
