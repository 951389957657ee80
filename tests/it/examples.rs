//! The examples, as a user runs them.

use std::env;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Command, Stdio};

use crate::support::*;

/// A plain `cargo test` builds the examples beside the tests, but one with a filter does not.
pub fn example(name: &str) -> Command {
    let mut path = env::current_exe().unwrap();
    path.pop();
    path.set_file_name(format!("examples/{name}{}", env::consts::EXE_SUFFIX));
    if !path.exists() {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let build = ["build", "--quiet", "--profile", profile, "--example", name];
        assert!(Command::new(env!("CARGO")).args(build).status().unwrap().success());
    }
    Command::new(path)
}

#[test]
fn echo_serves_ordinary_clients_side_by_side() {
    let mut server = example("echo").arg(ANY_PORT).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap());
    let _stop = on_drop(move || drop(server.kill().and_then(|()| server.wait())));
    let mut banner = String::new();
    output.read_line(&mut banner).unwrap();
    let addr = banner.trim().strip_prefix("listening on ").unwrap();

    // The last to connect is served first, while the others stay silent.
    let clients = [1, 1 << 20, 0].map(|len| (TcpStream::connect(addr).unwrap(), pattern(len)));
    for (client, sent) in clients.iter().rev() {
        let (mut client, mut echoed) = (client, Vec::new());
        client.set_read_timeout(Some(60_000 * MS)).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                client.write_all(sent).and(client.shutdown(Shutdown::Write)).unwrap()
            });
            client.read_to_end(&mut echoed).unwrap();
        });
        assert!(echoed == *sent);
    }
}
