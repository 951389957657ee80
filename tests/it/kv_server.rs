//! The key-value server example, as a plain client and Redis's own tools see it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Instant;

use crate::examples::serve;
use crate::support::*;

fn connect(addr: &str) -> TcpStream {
    let client = TcpStream::connect(addr).unwrap();
    client.set_read_timeout(Some(60_000 * MS)).unwrap();
    client
}

/// Sends all of `requests` on a connection of its own, and gives all the replies.
fn exchange(addr: &str, requests: &[u8]) -> Vec<u8> {
    let (mut client, mut replies) = (&connect(addr), Vec::new());
    thread::scope(|scope| {
        scope.spawn(move || client.write_all(requests).and(client.shutdown(Shutdown::Write)));
        client.read_to_end(&mut replies).unwrap();
    });
    replies
}

fn talk(addr: &str, requests: &str) -> String {
    String::from_utf8(exchange(addr, requests.as_bytes())).unwrap()
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

#[test]
fn it_answers_a_pipeline_in_order() {
    let (addr, _stop) = serve("kv_server", &[]);
    let not_a_number = "-ERR value is not an integer or out of range";
    let dialogue = [
        ("PING", "+PONG"),
        ("\r\n*0\r\n*2\r\n$4\r\npInG\r\n$3\r\na b", "$3\r\na b"),
        ("get a", "$-1"),
        ("  Set \t a  41", "+OK"),
        ("INCR a", ":42"),
        ("INCR b", ":1"),
        ("SET b 9223372036854775807\nINCR b", &format!("+OK\r\n{not_a_number}")),
        ("SET b text\nINCR b", &format!("+OK\r\n{not_a_number}")),
        ("GET b", "$4\r\ntext"),
        ("DEL a b a c", ":2"),
        ("GET a", "$-1"),
        ("DEL", "-ERR wrong number of arguments for 'del'"),
        ("*1\r\n$4\r\na\r\nb", "-ERR unknown command 'a\\r\\nb'"),
    ];
    let lines = dialogue.iter().map(|(ask, reply)| (format!("{ask}\r\n"), format!("{reply}\r\n")));
    let (requests, replies): (String, String) = lines.unzip();
    assert_eq!(talk(&addr, &requests), replies);
}

#[test]
fn keys_and_values_are_any_bytes() {
    let (addr, _stop) = serve("kv_server", &[]);
    let key = &string(b"\0\xff\r\n")[..];
    for value in [&b""[..], b"\r\n$-1\r\n", &pattern(3_000_000)].map(string) {
        let requests = [b"*3\r\n$3\r\nSET\r\n", key, &value, b"*2\r\n$3\r\nGET\r\n", key];
        assert!(exchange(&addr, &requests.concat()) == [b"+OK\r\n", &value[..]].concat());
    }
}

#[test]
fn a_reply_does_not_wait_for_the_rest_of_the_next_command() {
    let (addr, _stop) = serve("kv_server", &[]);
    let (mut client, mut reply) = (connect(&addr), [0; 7]);
    for piece in ["PING\r\n*1\r\n$4\r\nPI", "NG\r\n"] {
        client.write_all(piece.as_bytes()).unwrap();
        client.read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"+PONG\r\n");
    }
}

#[test]
fn clients_side_by_side_lose_no_increment() {
    let (addr, _stop) = serve("kv_server", &[]);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                assert_eq!(talk(&addr, &"INCR n\r\n".repeat(2000)).lines().count(), 2000)
            });
        }
    });
    assert_eq!(talk(&addr, "GET n\r\n"), "$5\r\n16000\r\n");
}

#[test]
fn bad_input_is_named_and_ends_only_its_connection() {
    let (addr, _stop) = serve("kv_server", &[]);
    let cases = [
        ("*1025\r\n", "the number of words must be from 0 to 1024"),
        ("*x\r\n", "the number of words must be from 0 to 1024"),
        ("*1\r\n$-1\r\n", "the length must be from 0 to 16777216"),
        ("*2\r\n$1\r\na\r\n$16777216\r\n", "the length must be from 0 to 16777215"),
        ("*1\r\n:1\r\n", "expected '$'"),
        ("*1\r\n$1\r\nab\r\n", "a string is longer than its length"),
        ("SET a \"b\"\r\n", "an inline command cannot have quotes"),
        (&"a".repeat(200_000), "a line is longer than 65536 bytes"),
    ];
    for (bad, why) in cases {
        let replies = talk(&addr, &format!("PING\r\n{bad}PING\r\n"));
        assert_eq!(replies, format!("+PONG\r\n-ERR Protocol error: {why}\r\n"));
    }
    for cut_short in ["SET a b", "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$2\r\nb"] {
        assert_eq!(talk(&addr, cut_short), "");
    }
    assert_eq!(talk(&addr, "GET a\r\n"), "$-1\r\n");
}

#[test]
fn an_idle_client_is_dropped() {
    let (addr, _stop) = serve("kv_server", &["0.05"]);
    let start = Instant::now();
    assert_eq!(connect(&addr).read(&mut [0]).unwrap(), 0);
    assert!(start.elapsed() >= 50 * MS);
}

#[cfg(unix)]
#[test]
#[ignore = "needs the package redis-tools; `.ci/run` installs it and runs this"]
fn redis_cli_and_redis_benchmark_work_against_it() {
    let (addr, _stop) = serve("kv_server", &[]);
    let (host, port) = addr.split_once(':').unwrap();
    guard_against_hang();
    let run = |tool, args: &str| {
        let mut tool = std::process::Command::new(tool);
        tool.env_remove("REDISCLI_AUTH").args(["-h", host, "-p", port]).args(args.split(' '));
        let output = tool.output().expect("this test needs the package redis-tools");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let session = ["ping", "set a 1", "incr a", "get a", "del a b", "get a"];
    let replies = session.map(|command| run("redis-cli", command));
    assert_eq!(replies, ["PONG\n", "OK\n", "2\n", "2\n", "1\n", "\n"]);

    for pipeline in [1, 16] {
        let args = format!("-t ping,set,get,incr -n 1600 -c 10 -P {pipeline} --csv");
        let table = run("redis-benchmark", &args);
        let tests = table.lines().skip(1).filter_map(|row| row.split('"').nth(1));
        assert!(tests.eq(["PING_INLINE", "PING_MBULK", "SET", "GET", "INCR"]), "{table}");
    }
    assert_eq!(run("redis-cli", "get counter:__rand_int__"), "3200\n");
}
