//! One step task that watches several sockets: `cargo run --example step_descriptors`.

use std::{io, net, thread};

use onbeat::Runtime;
use onbeat::net::UdpSocket;
use onbeat::step::Step;

fn main() -> io::Result<()> {
    let mut sensors = Vec::new();
    for (name, reading) in [("pressure", "3 bar"), ("speed", "12 m/s"), ("heat", "40 C")] {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        let (device, addr) = (net::UdpSocket::bind("127.0.0.1:0")?, socket.local_addr()?);
        socket.connect(device.local_addr()?)?;
        thread::spawn(move || device.send_to(reading.as_bytes(), addr));
        sensors.push((name, socket));
    }

    let runtime = Runtime::new()?;
    let watcher = runtime.spawn_step(move |cx| {
        let mut buf = [0; 64];
        for (name, socket) in sensors.extract_if(.., |(_, socket)| cx.is_readable(socket)) {
            let len = socket.try_recv(&mut buf)?;
            println!("{name}: {}", String::from_utf8_lossy(&buf[..len]));
        }
        // Waits hold for one call, and the first that is met ends them all.
        for (_, socket) in &sensors {
            cx.wait_readable(socket)?;
        }
        Ok(if sensors.is_empty() { Step::Done } else { Step::Wait })
    })?;
    runtime.block_on(watcher)?
}
