//! The examples, as a user runs them.

use std::env;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Command, Stdio};

use crate::support::*;

/// A plain `cargo test` builds the examples beside the tests, but one with a filter does not.
/// `ONBEAT_EXAMPLES` names a directory of others to run instead, such as with `panic=abort`.
pub fn example(name: &str) -> Command {
    if let Some(directory) = env::var_os("ONBEAT_EXAMPLES") {
        return built_program(std::path::Path::new(&directory).join(name));
    }
    let mut path = env::current_exe().unwrap();
    path.pop();
    path.set_file_name(format!("examples/{name}{}", env::consts::EXE_SUFFIX));
    if !path.exists() {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let build = ["build", "--quiet", "--profile", profile, "--example", name];
        assert!(Command::new(env!("CARGO")).args(build).status().unwrap().success());
    }
    built_program(path)
}

/// Starts a server, and gives its address and a guard that stops it.
pub fn serve(name: &str, args: &[&str]) -> (String, impl Sized + use<>) {
    let mut server = example(name).arg(ANY_PORT).args(args).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap());
    let stop = on_drop(move || drop(server.kill().and_then(|()| server.wait())));
    let mut banner = String::new();
    output.read_line(&mut banner).unwrap();
    (banner.trim().strip_prefix("listening on ").unwrap().to_owned(), stop)
}

/// What an example prints before it ends, which it must do with success.
fn lines_of(name: &str) -> Vec<String> {
    let mut example = example(name);
    guard_against_hang();
    let output = example.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    output.stdout.lines().map(Result::unwrap).collect()
}

#[test]
fn echo_serves_ordinary_clients_side_by_side() {
    let (addr, _stop) = serve("echo", &[]);
    let addr = addr.as_str();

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

#[test]
fn fixed_server_serves_a_fifth_client_once_one_of_four_has_left() {
    let (addr, _stop) = serve("fixed_server", &[]);
    let hears_echo = |mut client: &TcpStream, patience| {
        client.set_read_timeout(Some(patience)).unwrap();
        client.read_exact(&mut [0]).is_ok()
    };
    let [served @ .., fifth] = [(); 5].map(|()| {
        let mut client = TcpStream::connect(&addr).unwrap();
        client.write_all(&[7]).unwrap();
        client
    });
    assert!(served.iter().all(|client| hears_echo(client, 60_000 * MS)));
    assert!(!hears_echo(&fifth, 50 * MS));
    served[0].shutdown(Shutdown::Write).unwrap();
    assert!(hears_echo(&fifth, 60_000 * MS));
}

#[test]
fn step_once_fires_once() {
    assert_eq!(lines_of("step_once"), ["armed", "fired"]);
}

#[test]
fn step_periodic_beats_five_times() {
    let lines = lines_of("step_periodic");
    let beats = lines.iter().map(|line| line.split_once(':').unwrap().0);
    assert!(beats.eq((1..=5).map(|beat| format!("beat {beat}"))), "{lines:?}");
}

#[test]
fn step_descriptors_hears_each_socket() {
    let mut lines = lines_of("step_descriptors");
    lines.sort();
    assert_eq!(lines, ["heat: 40 C", "pressure: 3 bar", "speed: 12 m/s"]);
}

#[test]
fn remove_child_ends_the_child() {
    let mut lines = lines_of("remove_child");
    lines.dedup();
    assert_eq!(lines, ["child: blink", "parent: removed the child", "0 tasks are left"]);
}

#[test]
fn shared_state_keeps_each_entry_whole() {
    let journal = "3 visits: future begins, future ends, fiber begins, fiber ends";
    assert_eq!(lines_of("shared_state"), [journal]);
}

#[test]
fn producer_consumer_packs_as_soon_as_there_are_enough_parts() {
    let (made, packed) = ("made 2 parts", "packed 3 parts");
    let lines = lines_of("producer_consumer");
    // A producer that is held up finds its next sleep over, and goes on first.
    let orders = [[made, made, packed, made, packed], [made, made, made, packed, packed]];
    assert!(orders.iter().any(|order| lines == order), "{lines:?}");
}

#[test]
fn the_control_loop_ends_by_itself_with_two_histograms_and_work_done_in_both_runs() {
    let lines = lines_of("control_loop");
    let counts_of = |label: &str| -> Vec<u64> {
        let row = lines.iter().find_map(|line| line.trim().strip_prefix(label)).unwrap();
        row.split_whitespace().filter_map(|word| word.parse().ok()).collect()
    };
    assert!(
        lines
            .iter()
            .any(|line| line.contains("without priorities  ") && line.ends_with("with priorities"))
    );
    assert_eq!(counts_of("median").len(), 2);
    assert!(matches!(counts_of("requests served")[..], [(1..), (1..)]));
}

#[test]
fn game_loop_hears_all_input_beside_a_search_that_never_ends() {
    skip_under!(Qemu, "is too slow for a budget of 2 ms a frame");
    skip_under!(Wine, "is too slow for a budget of 2 ms a frame");
    let lines = lines_of("game_loop");
    assert_eq!(lines[0], "the player took 10 steps");
    let counts = lines[1..].iter().map(|line| line.split_once(' ').unwrap().0.parse::<u64>());
    let [nodes, frames] = counts.map(Result::unwrap).collect::<Vec<_>>()[..] else { panic!() };
    assert!(nodes > 0 && frames > 1, "{lines:?}");
}

#[cfg(unix)]
#[test]
fn inside_tokio_passes_work_both_ways() {
    let readings = (1..=3).map(|reading| format!("tokio heard reading {reading}"));
    let expected: Vec<_> = readings.chain(["onbeat answered 42".to_owned()]).collect();
    assert_eq!(lines_of("inside_tokio"), expected);
}
