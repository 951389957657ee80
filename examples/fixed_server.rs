//! An echo server in fixed memory: `cargo run --release --example fixed_server -- 127.0.0.1:7000`.
//!
//! It serves four clients at once, and the next waits for its turn. Serving allocates nothing.

use std::{env, io};

use onbeat::net::{TcpListener, TcpStream};
use onbeat::runtime::Capacity;
use onbeat::{Runtime, task};

const CLIENTS: usize = 4;

fn main() -> io::Result<()> {
    // The two more descriptors are the listener and the client that waits for room.
    let capacity = Capacity::new().tasks(CLIENTS, 2048).descriptors(CLIENTS + 2);
    let bytes = capacity.footprint()?.total();
    let runtime = Runtime::builder().capacity(capacity).build()?;

    let addr = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:7000".to_owned());
    let listener = TcpListener::bind(addr)?;
    println!("listening on {}", listener.local_addr()?);
    eprintln!("{CLIENTS} clients at once, in {bytes} bytes");

    runtime.block_on(async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(task::Builder::new().spawn_when_room(echo(stream)).await?),
                Err(error) => eprintln!("accept: {error}"),
            }
        }
    })
}

async fn echo(stream: TcpStream) -> io::Result<()> {
    // The buffer is part of the future, and so of the task's place.
    let mut buf = [0; 1024];
    loop {
        match stream.read(&mut buf).await? {
            0 => return Ok(()),
            count => stream.write_all(&buf[..count]).await?,
        }
    }
}
