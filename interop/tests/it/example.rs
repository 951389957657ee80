//! `examples/http_server.rs`, as curl, wrk and h2load see it.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

struct Example {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    address: String,
}

impl Example {
    fn start() -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_interop-http-server"));
        let mut process = command.arg("127.0.0.1:0").stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap()).lines();
        let address = output.next().unwrap().unwrap().replace("listening on ", "");
        Self { process, output, address }
    }

    /// What a client prints when it is pointed at `path`. It must succeed.
    fn ask(&self, command: &str, path: &str) -> String {
        let mut words = command.split(' ');
        let mut client = Command::new(words.next().unwrap());
        let output = client.args(words).arg(format!("http://{}{path}", self.address)).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run `{command}`: {error}"));
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

const CURL: &str = "curl --silent --show-error --fail --noproxy * --max-time 60";

#[test]
fn curl_gets_answers_over_both_versions() {
    let example = Example::start();
    for (flag, status) in [("--http1.1", "HTTP/1.1 200"), ("--http2-prior-knowledge", "HTTP/2 200")]
    {
        let reply = example.ask(&format!("{CURL} --include {flag}"), "/");
        assert!(reply.starts_with(status) && reply.ends_with("Hello, world!\n"), "{reply}");
    }
    assert_eq!(example.ask(CURL, "/primes/1000"), "168\n");
}

#[test]
fn the_metrics_show_the_control_loop_beating() {
    let example = Example::start();
    let polls = || -> u64 {
        let metrics = example.ask(CURL, "/metrics");
        let row = metrics.lines().find_map(|line| line.strip_prefix("\"control\""));
        let column = metrics.split_whitespace().position(|heading| heading == "polls");
        let cell = row.zip(column).and_then(|(row, column)| row.split_whitespace().nth(column));
        cell.and_then(|cell| cell.parse().ok()).unwrap_or_else(|| panic!("{metrics}"))
    };
    let before = polls();
    std::thread::sleep(std::time::Duration::from_millis(5));
    assert!(polls() > before);
}

#[test]
fn ctrl_c_lets_a_request_finish() {
    let mut example = Example::start();
    let mut slow = TcpStream::connect(&example.address).unwrap();
    slow.write_all(b"GET /primes/200000 HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    // Connections are accepted in order, so the first has been once the second is answered.
    example.ask(CURL, "/");
    kill_process(Pid::from_child(&example.process), Signal::INT).unwrap();
    assert_eq!(example.output.next().unwrap().unwrap(), "draining");

    let mut reply = String::new();
    slow.read_to_string(&mut reply).unwrap();
    assert!(reply.ends_with("17984\n"), "{reply}");
    assert!(example.process.wait().unwrap().success());
}

#[test]
#[ignore = "needs wrk and h2load"]
fn load_generators_meet_no_error() {
    let example = Example::start();
    let report = example.ask("wrk --threads 1 --connections 32 --duration 2s --timeout 60s", "/");
    let requests = report.lines().find_map(|line| line.trim().split_once(" requests in"));
    assert!(requests.is_some_and(|(count, _)| count != "0"), "{report}");
    assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");

    for h2load in ["h2load -n 2000 -c 8 -m 16", "h2load -n 2000 -c 8 -m 16 --h1"] {
        let report = example.ask(h2load, "/");
        assert!(report.contains("2000 succeeded, 0 failed, 0 errored"), "{report}");
        assert!(report.contains("status codes: 2000 2xx"), "{report}");
    }
}
