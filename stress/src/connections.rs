//! Many connections are held and served, in flat memory. The clients are a second process, which
//! uses only `std`, so each side needs one descriptor for each connection.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::{self, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};
use std::{env, iter};

use onbeat::net::{TcpListener, TcpStream};
use onbeat::process::{Command, Stdio};
use onbeat::step::{self, Step};
use onbeat::{Runtime, fiber, time};

use crate::failure::{self, Watchdog};
use crate::resources::Resources;
use crate::sys;

/// The command of the second process.
pub const CLIENTS: &str = "clients";
const MESSAGE: usize = 16;
/// In each round, one connection in this many is closed and reopened.
const RECONNECT_ONE_IN: usize = 20;
/// The growth that is allowed after the warm-up. A leak of one byte a request exceeds it.
const HEAP_ALLOWANCE: usize = 16 << 10;
const RESIDENT_ALLOWANCE: usize = 1 << 20;
const WARM_UP: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(60);

pub fn serve(count: usize, rounds: usize) -> io::Result<()> {
    if rounds <= WARM_UP {
        let message = format!("{WARM_UP} rounds only warm up, so it takes more");
        return Err(io::Error::new(ErrorKind::InvalidInput, message));
    }
    sys::raise_descriptor_limit(count + 64)?;
    failure::fail_on_panics();
    let (watchdog, began) = (Watchdog::start(TIMEOUT), Instant::now());
    let start = Resources::now()?;
    let runtime = Runtime::new()?;
    runtime.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let mut command = Command::new(env::current_exe()?);
        command.args([CLIENTS, &listener.local_addr()?.to_string(), &count.to_string()]);
        let mut clients = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (commands, reports) = clients.stdin.take().zip(clients.stdout.take()).expect("piped");
        onbeat::spawn(async move {
            accept(listener).await.unwrap_or_else(|error| failure::fail(error))
        })?;
        let wait_for_connections = async |count| {
            while runtime.counts().live != count + 1 {
                time::sleep(Duration::from_millis(1)).await;
            }
        };

        let mut warm = start;
        for round in 1..=rounds {
            watchdog.begin(format!("in round {round}"));
            commands.write_all(b"\n").await?;
            reports.read_exact(&mut [0]).await?;
            wait_for_connections(count).await;
            let now = Resources::now()?;
            println!("round {round}: {now}");
            if round <= WARM_UP {
                warm = now;
            }
            assert!(now.heap <= warm.heap + HEAP_ALLOWANCE, "the heap grows");
            assert!(now.resident <= warm.resident + RESIDENT_ALLOWANCE, "resident memory grows");
        }
        drop(commands);
        assert!(clients.wait().await?.success());
        wait_for_connections(0).await;
        io::Result::Ok(())
    })?;
    drop(runtime);
    // Task headers stay at their peak.
    Resources { heap: sys::heap::in_use(), ..start }.assert_no_leaks(TIMEOUT / 2)?;
    println!("passed: {count} connections, {rounds} rounds, {} s", began.elapsed().as_secs());
    Ok(())
}

/// Serves each client with the task form that its first byte names, so that the number of tasks of
/// each form stays constant.
async fn accept(listener: TcpListener) -> io::Result<()> {
    loop {
        let ((client, _), mut form) = (listener.accept().await?, [0]);
        client.read_exact(&mut form).await?;
        match form[0] {
            0 => drop(onbeat::spawn(async move { assert_reset(echo(&client).await) })?),
            1 => drop(fiber::spawn(move || assert_reset(echo_in_fiber(&client)))?),
            _ => drop(step::spawn(move |cx| {
                echo_in_step(&client, cx).or_else(|error| {
                    assert_reset(Err(error));
                    Ok(Step::Done)
                })
            })?),
        }
    }
}

/// Clients close with a reset, so that no port stays in TIME_WAIT.
fn assert_reset(served: io::Result<()>) {
    assert_eq!(served.map_err(|error| error.kind()), Err(ErrorKind::ConnectionReset));
}

async fn echo(client: &TcpStream) -> io::Result<()> {
    let mut message = [0; MESSAGE];
    loop {
        time::timeout(10 * TIMEOUT, client.read_exact(&mut message)).await??;
        client.write_all(&message).await?;
    }
}

fn echo_in_fiber(client: &TcpStream) -> io::Result<()> {
    let (mut client, mut message) = (fiber::Io::new(client), [0; MESSAGE]);
    loop {
        client.read_exact(&mut message)?;
        client.write_all(&message)?;
    }
}

fn echo_in_step(client: &TcpStream, cx: &mut step::Context<'_>) -> io::Result<Step> {
    let mut message = [0; MESSAGE];
    match client.try_read(&mut message) {
        Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
        // The client waits for each answer, so there is room.
        Ok(len) => assert_eq!(client.try_write(&message[..len])?, len),
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        Err(error) => return Err(error),
    }
    cx.wait_readable(client).map(|()| Step::Wait)
}

/// The client process. It runs one round for each line of stdin, and then writes a line.
pub fn run_clients(server: SocketAddr, count: usize) -> io::Result<()> {
    let connect = |index: usize| {
        let mut client = net::TcpStream::connect(server)?;
        rustix::net::sockopt::set_socket_linger(&client, Some(Duration::ZERO))?;
        client.set_nodelay(true)?;
        // The round trip keeps the backlog short.
        client.write_all(&[(index % 3) as u8; 1 + MESSAGE])?;
        client.read_exact(&mut [0; MESSAGE]).map(|()| client)
    };
    let mut clients = (0..count).map(connect).collect::<io::Result<Vec<_>>>()?;
    for (round, command) in io::stdin().lock().lines().enumerate() {
        command?;
        for index in (round % RECONNECT_ONE_IN..count).step_by(RECONNECT_ONE_IN) {
            clients[index] = connect(index)?;
        }
        let messages = (0..).map(|index| ((round as u128) << 64 | index).to_le_bytes());
        for (mut client, message) in iter::zip(&clients, messages.clone()) {
            client.write_all(&message)?;
        }
        for (mut client, message) in iter::zip(&clients, messages) {
            let mut answer = [0; MESSAGE];
            client.read_exact(&mut answer)?;
            assert_eq!(answer, message);
        }
        println!();
    }
    Ok(())
}
