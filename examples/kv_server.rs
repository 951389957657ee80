//! A small server for the Redis protocol, in blocking style: a fiber for each client, on a pool.
//!
//! ```sh
//! cargo run --release --example kv_server -- 127.0.0.1:6380 [IDLE_SECONDS]
//! redis-cli -p 6380 set greeting hello
//! redis-benchmark -p 6380 -t ping,set,get,incr -P 16 -q
//! ```
//!
//! It knows `PING`, `GET`, `SET`, `INCR` and `DEL`. A client that neither sends nor takes its replies
//! for the idle time, by default a minute, is dropped.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, mem};

use onbeat::net::{TcpListener, TcpStream};
use onbeat::pool::Pool;
use onbeat::runtime::Spawner;
use onbeat::{Runtime, fiber};

const MAX_LINE: usize = 64 << 10;
const MAX_WORDS: usize = 1024;
/// For all the words of one command together.
const MAX_BYTES: usize = 16 << 20;

type Word = Vec<u8>;
/// Values are shared, so that a reply is written after the lock is released.
type Store = Mutex<HashMap<Word, Arc<[u8]>>>;

fn main() -> io::Result<()> {
    let mut args = env::args().skip(1);
    let listener = TcpListener::bind(args.next().as_deref().unwrap_or("127.0.0.1:6380"))?;
    let idle = args.next().map_or(Some(Duration::from_secs(60)), |text| seconds(&text));
    let idle =
        idle.ok_or_else(|| io::Error::other("the idle time is a positive number of seconds"))?;
    let (pool, store) = (Pool::builder().build()?, Arc::<Store>::default());
    println!("listening on {}", listener.local_addr()?);

    Runtime::new()?.block_on(async {
        loop {
            let Ok((stream, peer)) = listener.accept().await else { continue };
            let store = Arc::clone(&store);
            let client = move || {
                if let Err(error) = serve(&stream, &store, idle) {
                    eprintln!("{peer}: {error}");
                }
            };
            pool.when_room(client, Spawner::spawn_fiber).await?;
        }
    })
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|span| !span.is_zero())
}

/// Holds replies back until it has to read, so a whole pipeline is answered with one write.
struct Client<'a> {
    replies: BufWriter<fiber::Io<&'a TcpStream>>,
}

impl Read for Client<'_> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.replies.flush()?;
        self.replies.get_mut().read(buf)
    }
}

fn serve(stream: &TcpStream, store: &Store, idle: Duration) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut io = fiber::Io::new(stream);
    io.set_read_timeout(Some(idle));
    io.set_write_timeout(Some(idle));
    let mut client = BufReader::new(Client { replies: BufWriter::new(io) });
    let error = loop {
        match read_command(&mut client) {
            Ok(Some(mut words)) => {
                if let [name, args @ ..] = &mut words[..] {
                    execute(store, name, args).write(&mut client.get_mut().replies)?;
                }
            }
            Ok(None) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::InvalidData => break error,
            Err(error) => return Err(error),
        }
    };
    // There is no telling where the next command starts.
    let replies = &mut client.get_mut().replies;
    Reply::Error(error.to_string()).write(replies)?;
    replies.flush()?;
    // Closing with unread bytes would reset the connection, and could lose that reply.
    stream.shutdown(Shutdown::Write)?;
    let _ = fiber::timeout(idle, || io::copy(&mut client, &mut io::sink()));
    Err(error)
}

/// Reads an array of strings, or a line of words. `None` if the client has finished.
fn read_command(input: &mut impl BufRead) -> io::Result<Option<Vec<Word>>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut buf = Vec::new();
    let line = read_line(input, &mut buf)?;
    let Some(count) = line.strip_prefix(b"*") else { return split_inline(line).map(Some) };
    let count = length(count, MAX_WORDS, "the number of words")?;
    let mut room = MAX_BYTES;
    let words = (0..count).map(|_| {
        let len = read_line(input, &mut buf)?.strip_prefix(b"$");
        let len = length(len.ok_or_else(|| invalid("expected '$'"))?, room, "the length")?;
        room -= len;
        read_word(input, len)
    });
    words.collect::<io::Result<_>>().map(Some)
}

fn read_line<'a>(input: &mut impl BufRead, buf: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    buf.clear();
    input.take(MAX_LINE as u64).read_until(b'\n', buf)?;
    match &buf[..] {
        [line @ .., b'\r', b'\n'] | [line @ .., b'\n'] => Ok(line),
        cut if cut.len() < MAX_LINE => Err(ErrorKind::UnexpectedEof.into()),
        _ => Err(invalid(&format!("a line is longer than {MAX_LINE} bytes"))),
    }
}

fn read_word(input: &mut impl BufRead, len: usize) -> io::Result<Word> {
    // Memory is taken as the bytes come, and not on the client's word.
    let (mut word, mut end) = (Vec::with_capacity(len.min(MAX_LINE)), [0; 2]);
    input.take(len as u64).read_to_end(&mut word)?;
    input.read_exact(&mut end)?;
    if end == *b"\r\n" { Ok(word) } else { Err(invalid("a string is longer than its length")) }
}

fn split_inline(line: &[u8]) -> io::Result<Vec<Word>> {
    if line.contains(&b'"') || line.contains(&b'\'') {
        return Err(invalid("an inline command cannot have quotes"));
    }
    let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    Ok(words.map(Vec::from).collect())
}

fn length(digits: &[u8], max: usize, what: &str) -> io::Result<usize> {
    let len = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    len.filter(|&len| len <= max).ok_or_else(|| invalid(&format!("{what} must be from 0 to {max}")))
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("Protocol error: {why}"))
}

fn execute(store: &Store, name: &mut [u8], args: &mut [Word]) -> Reply {
    // A thread's mutex is right for a fiber that does not wait while it holds it.
    let lock = || store.lock().expect("nothing panics under the lock");
    name.make_ascii_lowercase();
    match (&*name, args) {
        (b"ping", []) => Reply::Status("PONG"),
        (b"ping", [message]) => Reply::Value(Some(message[..].into())),
        (b"get", [key]) => Reply::Value(lock().get(key).cloned()),
        (b"set", [key, value]) => {
            let value = value[..].into();
            lock().insert(mem::take(key), value);
            Reply::Status("OK")
        }
        (b"incr", [key]) => {
            increment(lock().entry(mem::take(key)).or_insert_with(|| Arc::new(*b"0")))
        }
        (b"del", keys @ [_, ..]) => {
            let mut store = lock();
            Reply::Integer(keys.iter().filter_map(|key| store.remove(key)).count() as i64)
        }
        (b"ping" | b"get" | b"set" | b"incr" | b"del", _) => {
            Reply::Error(format!("wrong number of arguments for '{}'", name.escape_ascii()))
        }
        _ => {
            Reply::Error(format!("unknown command '{}'", name[..name.len().min(64)].escape_ascii()))
        }
    }
}

fn increment(value: &mut Arc<[u8]>) -> Reply {
    let number = str::from_utf8(value).ok().and_then(|text| text.parse::<i64>().ok());
    let Some(number) = number.and_then(|number| number.checked_add(1)) else {
        return Reply::Error("value is not an integer or out of range".to_owned());
    };
    *value = number.to_string().as_bytes().into();
    Reply::Integer(number)
}

enum Reply {
    Status(&'static str),
    Error(String),
    Integer(i64),
    Value(Option<Arc<[u8]>>),
}

impl Reply {
    fn write(&self, output: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Status(status) => write!(output, "+{status}"),
            Self::Error(why) => write!(output, "-ERR {why}"),
            Self::Integer(number) => write!(output, ":{number}"),
            Self::Value(None) => write!(output, "$-1"),
            Self::Value(Some(bytes)) => {
                write!(output, "${}\r\n", bytes.len()).and_then(|()| output.write_all(bytes))
            }
        }?;
        output.write_all(b"\r\n")
    }
}
