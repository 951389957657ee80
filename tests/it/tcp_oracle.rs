//! For the same traffic, a stream gives what a blocking `std` one gives.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::{self, Shutdown};
use std::thread;

use onbeat::net::TcpStream;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use socket2::Socket;

use crate::support::*;

/// A call is repeated until it has moved its size, as TCP may cut it anywhere.
#[derive(Clone, Copy, Debug)]
enum Call {
    Read(usize),
    ReadVectored(usize),
    ReadExact(usize),
    Peek,
    Write(usize),
    WriteVectored(usize),
    WriteAll(usize),
    CloseWrites,
}

/// The bytes that a call read, or how it failed.
type Outcome = Result<Vec<u8>, ErrorKind>;

fn size() -> impl Strategy<Value = usize> + Clone {
    prop_oneof![4 => 0..20_usize, 2 => 0..5000_usize, 1 => 0..300_000_usize]
}

fn call() -> impl Strategy<Value = Call> {
    use Call::*;
    let sized: Vec<fn(usize) -> Call> =
        vec![Read, ReadVectored, ReadExact, Write, WriteVectored, WriteAll];
    let sized = (select(sized), size()).prop_map(|(call, size)| call(size));
    prop_oneof![12 => sized, 2 => Just(Peek), 1 => Just(CloseWrites)]
}

/// Makes the calls on either kind of stream, whose methods have the same names.
macro_rules! perform {
    ($calls:expr, $stream:ident $(. $wait:tt)?) => {{
        let mut outcomes = Vec::new();
        for call in $calls {
            let mut buf = match call {
                Call::Read(size) | Call::ReadVectored(size) | Call::ReadExact(size) => vec![0; size],
                Call::Write(size) | Call::WriteVectored(size) | Call::WriteAll(size) => pattern(size),
                Call::Peek | Call::CloseWrites => vec![0],
            };
            let mut moved = 0;
            outcomes.push(loop {
                let rest = &mut buf[moved..];
                let len = rest.len();
                let result: io::Result<usize> = match call {
                    _ if len == 0 => Ok(0),
                    Call::Read(_) => $stream.read(rest)$(.$wait)?,
                    Call::ReadExact(_) => $stream.read_exact(rest)$(.$wait)?.map(|()| len),
                    Call::Peek => $stream.peek(rest)$(.$wait)?,
                    Call::Write(_) => $stream.write(rest)$(.$wait)?,
                    Call::WriteAll(_) => $stream.write_all(rest)$(.$wait)?.map(|()| len),
                    Call::ReadVectored(_) => {
                        let mut slices: Vec<_> = rest.chunks_mut(97).take(1024).map(IoSliceMut::new).collect();
                        $stream.read_vectored(&mut slices)$(.$wait)?
                    }
                    Call::WriteVectored(_) => {
                        let slices: Vec<_> = rest.chunks(97).take(1024).map(IoSlice::new).collect();
                        $stream.write_vectored(&slices)$(.$wait)?
                    }
                    // A second one fails or not, by whether the peer's close has arrived.
                    Call::CloseWrites => $stream.shutdown(Shutdown::Write).map_or(Ok(0), |()| Ok(0)),
                };
                match result {
                    Ok(0) => break Ok(buf[..moved].to_vec()),
                    Ok(count) => moved += count,
                    Err(error) => break Err(error.kind()),
                }
            });
        }
        // Closing with bytes unread would reset the connection.
        let mut rest = vec![0; 1 << 16];
        while $stream.read(&mut rest)$(.$wait)?.unwrap() > 0 {}
        outcomes
    }};
}

/// Gives `subject` a peer that sends `chunks` and closes. Returns also what the peer received.
fn against_peer(
    (ours, peer): (impl Into<Socket>, impl Into<Socket>),
    chunks: &[usize],
    subject: impl FnOnce(Socket) -> Vec<Outcome>,
) -> (Vec<Outcome>, Vec<u8>) {
    let (ours, peer) = (ours.into(), peer.into());
    ours.set_send_buffer_size(1 << 16).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            chunks.iter().for_each(|&size| (&peer).write_all(&pattern(size)).unwrap());
            peer.shutdown(Shutdown::Write).unwrap();
        });
        let receiver = scope.spawn(|| {
            let mut bytes = Vec::new();
            (&peer).read_to_end(&mut bytes).map(|_| bytes).unwrap()
        });
        (subject(ours), receiver.join().unwrap())
    })
}

/// `std`'s `TcpStream` makes the plain calls on any stream socket, and only it has a stable `peek`.
macro_rules! assert_agrees_with_std {
    ($stream:ty, $pair:expr) => {
        for_all(60, (vec(call(), 1..12), vec(size(), 0..8)), |(calls, chunks)| {
            let expected = against_peer($pair, &chunks, |socket| {
                let mut stream = net::TcpStream::from(socket);
                perform!(calls.clone(), stream)
            });
            for form in Form::ALL {
                let actual = against_peer($pair, &chunks, |socket| {
                    let stream = <$stream>::from_std(socket.into()).unwrap();
                    let (calls, outcomes) = (calls.clone(), Log::new());
                    run_as(form, &real_runtime(), async move {
                        outcomes.push(perform!(calls, stream.await));
                    });
                    outcomes.take().concat()
                });
                assert!(actual == expected, "as {form:?}");
            }
        })
    };
}

#[test]
fn any_calls_give_the_same_bytes_end_and_errors_as_std() {
    assert_agrees_with_std!(TcpStream, std_pair());
}

#[cfg(unix)]
#[test]
fn any_calls_on_a_unix_stream_give_the_same_as_std() {
    assert_agrees_with_std!(
        onbeat::net::UnixStream,
        std::os::unix::net::UnixStream::pair().unwrap()
    );
}

/// Only on Linux does a reset stream fail once and then read as ended.
#[cfg(target_os = "linux")]
#[test]
fn calls_after_a_reset_fail_as_with_std() {
    use Call::*;
    let reset_stream = || {
        let (ours, peer) = std_pair();
        socket2::SockRef::from(&peer).set_linger(Some(std::time::Duration::ZERO)).unwrap();
        drop(peer);
        // Waits for the reset without taking its error.
        wait_until("the reset has arrived", || ours.peer_addr().is_err());
        ours
    };
    let calls =
        select(vec![Read(9), ReadVectored(9), ReadExact(9), Peek, Write(9), WriteVectored(9)]);
    for_all(40, vec(calls, 1..5), |calls| {
        let (mut blocking, stream) = (reset_stream(), TcpStream::from_std(reset_stream()).unwrap());
        let actual = real_runtime().block_on(async { perform!(calls.clone(), stream.await) });
        assert_eq!(actual, perform!(calls, blocking));
    });
}
