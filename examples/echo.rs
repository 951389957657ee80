//! An echo server: `cargo run --release --example echo -- 127.0.0.1:7000`.

use std::{env, io};

use onbeat::Runtime;
use onbeat::net::{TcpListener, TcpStream};

fn main() -> io::Result<()> {
    let addr = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:7000".to_owned());
    let listener = TcpListener::bind(addr)?;
    println!("listening on {}", listener.local_addr()?);

    Runtime::new()?.block_on(async {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    onbeat::spawn(async move {
                        if let Err(error) = echo(&stream).await {
                            eprintln!("{peer}: {error}");
                        }
                    })?;
                }
                Err(error) => eprintln!("accept: {error}"),
            }
        }
    })
}

async fn echo(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut buf = vec![0; 16 * 1024];
    loop {
        match stream.read(&mut buf).await? {
            0 => return Ok(()),
            count => stream.write_all(&buf[..count]).await?,
        }
    }
}
