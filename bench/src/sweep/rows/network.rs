//! Sockets, pipes and waits on descriptors.

use std::cell::Cell;
use std::io::{Read, Write};
use std::os::unix::net as std_unix;
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures_lite::future::zip;
use onbeat::fiber;
use onbeat::io::{self, pipe};
use onbeat::net::{self, RecvBatch, TcpListener, TcpStream, UdpSocket, UnixDatagram, UnixStream};
use onbeat::step::Step;

use crate::sweep::c;
use crate::sweep::row::{Row, row};
use crate::sweep::trial::Form::{self, CFiber, Fiber};
use crate::sweep::trial::{FEW, Nanos, Trial, ensure_succeeded, plain, repeat, repeat_now};

const LOOPBACK: &str = "127.0.0.1:0";

/// A workload that writes `size` bytes to one end of a stream while it waits to read them at the
/// other.
macro_rules! stream {
    ($ends:expr) => {
        |t| {
            t.time_single(async |bytes| {
                let ((near, far), sent, mut received) = ($ends, vec![7; bytes], vec![0; bytes]);
                repeat(FEW, async |_| {
                    received[0] = 0;
                    let (read, written) =
                        zip(near.read_exact(&mut received), far.write_all(&sent)).await;
                    Ok(read.and(written).map(|()| received[0] == 7)?)
                })
                .await
            })
        }
    };
}

/// As `stream!`, for datagrams.
macro_rules! datagrams {
    ($ends:expr) => {
        |t| {
            t.time_single(async |bytes| {
                let ((near, far), sent, mut received) = ($ends, vec![7; bytes], vec![0; bytes]);
                repeat(FEW, async |_| {
                    let (read, written) = zip(near.recv_from(&mut received), far.send(&sent)).await;
                    Ok((read?.0, written?) == (bytes, bytes))
                })
                .await
            })
        }
    };
}

pub fn rows() -> Vec<Row> {
    vec![
        row("stream/tcp", 1000, "bytes")
            .rust(stream!(connect(&TcpListener::bind(LOOPBACK)?).await?)),
        row("stream/unix", 1000, "bytes").rust(stream!(UnixStream::pair()?)),
        row("stream/pipe", 1000, "bytes").rust(stream!(pipe::pipe()?)),
        row("stream/unix-ready", 1000, "bytes")
            .rust(|t| t.time_single(ready_stream))
            .on(&[Fiber], |t| t.time_single(fiber_io))
            .c(c::stream),
        row("datagram/udp", 100, "bytes").rust(datagrams!(udp_pair()?)).on(&[CFiber], c::datagram),
        row("datagram/unix", 100, "bytes").rust(datagrams!(UnixDatagram::pair()?)),
        row("datagram/udp-batch", 6, "at once").rust(|t| t.time_single(batches)),
        row("connect/tcp", 10, "open")
            .rust(|t| t.time_single(connections))
            .on(&[CFiber], c::connect),
        row("connect/numeric-lookup", 100, "calls").rust(|t| {
            t.time_single(|calls| {
                repeat(calls, async |_| Ok(net::lookup_host("127.0.0.1:80").await?.count() == 1))
            })
        }),
        row("descriptor/register", 100, "open").rust(|t| t.time_single(registrations)),
        row("descriptor/borrowed-ready", 10, "tasks").rust(borrowed_ready).c(c::ready),
        row("descriptor/one-of-many", 100, "watched")
            .on(&[Form::Async, Form::Fiber], one_of_many_futures)
            .on(&[Form::Step], |t| one_of_many(t, std_unix::UnixStream::pair))
            .c(c::one_of_many),
        row("descriptor/one-of-many-owned", 100, "watched")
            .on(&[Form::Step], |t| one_of_many(t, drained_pair)),
        row("descriptor/one-byte-for-many", 10, "readers").rust(one_byte_for_many),
    ]
}

async fn connect(listener: &TcpListener) -> Result<(TcpStream, TcpStream)> {
    let (accepted, far) = zip(listener.accept(), TcpStream::connect(listener.local_addr()?)).await;
    let ((near, peer), far) = (accepted?, far?);
    ensure!(peer == far.local_addr()?);
    // This leaves no port in TIME_WAIT.
    far.set_reset_on_close(true)?;
    near.set_reset_on_close(true)?;
    Ok((near, far))
}

fn udp_pair() -> Result<(UdpSocket, UdpSocket)> {
    let (near, far) = (UdpSocket::bind(LOOPBACK)?, UdpSocket::bind(LOOPBACK)?);
    far.connect(near.local_addr()?)?;
    Ok((near, far))
}

/// The bytes are there before the read begins.
async fn ready_stream(bytes: usize) -> Nanos {
    let ((near, far), mut buffer) = (UnixStream::pair()?, vec![7; bytes]);
    repeat(FEW, async |_| {
        Ok(far.write(&buffer).await? == bytes && near.read(&mut buffer).await? == bytes)
    })
    .await
}

async fn fiber_io(bytes: usize) -> Nanos {
    let ((near, far), mut buffer) = (UnixStream::pair()?, vec![7; bytes]);
    let (mut near, mut far) = (fiber::Io::new(near), fiber::Io::new(far));
    repeat_now(FEW, |_| Ok(far.write(&buffer)? == bytes && near.read(&mut buffer)? == bytes))
}

/// The operation is one datagram.
async fn batches(count: usize) -> Nanos {
    let ((near, far), mut batch) = (udp_pair()?, RecvBatch::new(count, 128));
    let nanos = repeat(FEW / 10, async |_| {
        far.send_batch(std::iter::repeat_n(&[7_u8; 64][..], count)).await?;
        let mut received = 0;
        while received < count {
            received += near.recv_batch(&mut batch).await?;
        }
        Ok(received == count)
    });
    Ok(nanos.await? / count as f64)
}

async fn connections(count: usize) -> Nanos {
    let (listener, mut open) = (TcpListener::bind(LOOPBACK)?, Vec::new());
    repeat(count, async |_| connect(&listener).await.map(|ends| open.push(ends)).and(Ok(true)))
        .await
}

/// Makes a pair of sockets, and has the runtime watch one.
async fn registrations(count: usize) -> Nanos {
    let mut open = Vec::new();
    repeat(count, async |index| {
        open.push(UnixStream::pair()?);
        Ok(futures_lite::future::poll_once(open[index].0.read(&mut [0])).await.is_none())
    })
    .await
}

fn borrowed_ready(t: &Trial) -> Nanos {
    let turns = 2000 / t.size;
    let tasks = t.spawn_each(plain, |_| async move {
        let (near, _far) = std_unix::UnixStream::pair()?;
        for _ in 0..turns {
            io::writable(&near).await?;
        }
        Ok(())
    })?;
    Ok(t.finish(tasks)? * t.turns() as f64 / turns as f64)
}

/// Makes a socket pair and attempts a read. The read tells the runtime that it owns the descriptor,
/// so nobody else can close it.
fn drained_pair() -> std::io::Result<(UnixStream, UnixStream)> {
    let (near, far) = UnixStream::pair()?;
    assert!(near.try_read(&mut [0]).is_err());
    Ok((near, far))
}

/// One step task waits for all the descriptors. The operation is one byte, on one of them.
fn one_of_many<S: io::AsDescriptor + 'static>(
    t: &Trial,
    pair: fn() -> std::io::Result<(S, S)>,
) -> Nanos {
    const EVENTS: usize = 20;
    let pairs: Rc<[_]> =
        t.runtime.enter(|| (0..t.size).map(|_| pair()).collect::<Result<_, _>>())?;
    let (watched, received) = (Rc::clone(&pairs), Rc::new(Cell::new(0)));
    let count = Rc::clone(&received);
    let task = t.runtime.spawn_step(move |cx| {
        for (near, _) in watched.iter() {
            if cx.is_readable(near) {
                count.set(count.get() + rustix::io::read(near, &mut [0])?);
            }
            cx.wait_readable(near)?;
        }
        Ok(if count.get() == EVENTS { Step::Done } else { Step::Wait })
    })?;
    t.runtime.run_until_idle();
    let nanos = repeat_now(EVENTS - 1, |event| {
        rustix::io::write(&pairs[event % t.size].1, &[1])?;
        t.runtime.run_until_idle();
        Ok(received.get() == event + 1)
    })?;
    rustix::io::write(&pairs[0].1, &[1])?;
    t.runtime.run();
    ensure_succeeded(vec![task]).and(Ok(nanos))
}

/// As [`one_of_many`], where the task keeps a future for each descriptor.
fn one_of_many_futures(t: &Trial) -> Nanos {
    let pairs: Rc<[_]> =
        (0..t.size).map(|_| std_unix::UnixStream::pair()).collect::<Result<_, _>>()?;
    let (watched, received) = (Rc::clone(&pairs), Rc::new(Cell::new(0)));
    let count = Rc::clone(&received);
    let watch = async move {
        let read = async |near: &std_unix::UnixStream| {
            while io::readable(near).await.is_ok() {
                count.set(count.get() + rustix::io::read(near, &mut [0]).unwrap_or(0));
            }
        };
        onbeat::task::scope(async |scope| {
            for (near, _) in watched.iter() {
                scope.spawn(read(near));
            }
        })
        .await;
        Ok(())
    };
    let task = t.runtime.enter(|| t.form.spawn(plain(0), watch))?;
    t.runtime.run_until_idle();
    let nanos = repeat_now(20, |event| {
        rustix::io::write(&pairs[event % t.size].1, &[1])?;
        t.runtime.run_until_idle();
        Ok(received.get() == event + 1)
    });
    task.cancel();
    t.runtime.run();
    nanos
}

/// All the tasks read one socket, on which bytes arrive one at a time.
fn one_byte_for_many(t: &Trial) -> Nanos {
    let ((near, far), received) = (UnixStream::pair()?, Rc::new(Cell::new(0)));
    let near = Rc::new(near);
    let tasks = t.spawn_each(plain, |_| {
        let (near, received) = (Rc::clone(&near), Rc::clone(&received));
        async move {
            while near.read(&mut [0]).await? == 1 {
                received.set(received.get() + 1);
            }
            Ok(())
        }
    })?;
    t.runtime.run_until_idle();
    let nanos = repeat_now(FEW / 4, |byte| {
        rustix::io::write(&far, &[1])?;
        t.runtime.run_until_idle();
        Ok(received.get() == byte + 1)
    })?;
    drop(far);
    t.runtime.run();
    ensure_succeeded(tasks).and(Ok(nanos))
}
