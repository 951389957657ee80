//! Which types may cross threads. The compiler makes these assertions.

use std::error::Error;
use std::io;

use onbeat::blocking;
use onbeat::fs::{self, File};
use onbeat::net::{TcpListener, TcpOptions, TcpStream};
use onbeat::task::{self, JoinError, JoinHandle, SpawnError, TaskError, TaskRef};
use onbeat::time::{self, Elapsed, Interval, Sleep, Tick, Timeout};
use onbeat::{Priority, Runtime, fiber, step};

const fn crosses_threads<T: Send + Sync>() {}
const fn is_error<E: Error + Into<io::Error> + Send + Sync + 'static>() {}
fn value_crosses_threads(_: impl Send + Sync) {}

/// Naming `CHECK` is ambiguous, and so an error, for a type that is `Send` or `Sync`.
trait StaysOnItsThread<Why> {
    const CHECK: () = ();
}
impl<T> StaysOnItsThread<()> for T {}
impl<T: Send> StaysOnItsThread<u8> for T {}
impl<T: Sync> StaysOnItsThread<u16> for T {}

const _: () = {
    let () = <Runtime as StaysOnItsThread<_>>::CHECK;
    let () = <JoinHandle<()> as StaysOnItsThread<_>>::CHECK;
    let () = <step::Context<'static> as StaysOnItsThread<_>>::CHECK;
};

const _: () = {
    crosses_threads::<(TcpStream, TcpListener, TcpOptions, fiber::Io<TcpStream>)>();
    crosses_threads::<(Sleep, Timeout<Sleep>, Interval, Tick)>();
    crosses_threads::<(TaskRef, Priority, task::Builder)>();
};

const _: () = {
    is_error::<JoinError>();
    is_error::<SpawnError>();
    is_error::<TaskError>();
    is_error::<Elapsed>();
    is_error::<fiber::WaitError>();
};

const _: fn(&TcpStream, &TcpListener, &mut Interval) = |stream, listener, interval| {
    let addr = listener.local_addr().unwrap();
    value_crosses_threads((TcpStream::connect(addr), TcpOptions::new().connect(addr)));
    value_crosses_threads((listener.accept(), listener.readable()));
    value_crosses_threads((stream.readable(), stream.writable(), stream.peek(&mut [])));
    value_crosses_threads((stream.read(&mut []), stream.read_vectored(&mut [])));
    value_crosses_threads((stream.read_exact(&mut []), stream.read_exact_tracked(&mut [], &mut 0)));
    value_crosses_threads((stream.write(&[]), stream.write_vectored(&[])));
    value_crosses_threads((stream.write_all(&[]), stream.write_all_tracked(&[], &mut 0)));
    value_crosses_threads(stream.write_all_vectored(&mut &mut [][..]));
    value_crosses_threads(time::timeout(interval.period(), interval.tick()));
    value_crosses_threads((task::yield_now(), task::checkpoint()));
};

const _: fn(&mut File, &TcpStream, &mut fs::ReadDir) = |file, stream, entries| {
    crosses_threads::<(File, fs::ReadDir, fs::DirEntry, blocking::JoinHandle<u8>)>();
    value_crosses_threads((File::open(""), fs::write("", ""), fs::rename("", ""), fs::read("")));
    value_crosses_threads((file.read_exact_at(&mut [], 0), file.write_all_at(&[], 0)));
    value_crosses_threads((file.sync_all(), file.metadata(), stream.send_file(file, ..)));
    value_crosses_threads((file.read_exact(&mut []), entries.next_entry()));
    value_crosses_threads((file.write_all(&[]), blocking::run(|| ())));
    value_crosses_threads((TcpStream::connect("localhost:1"), onbeat::net::lookup_host("")));
};

const _: () = {
    use onbeat::sync::{self, Counter, Event, Mutex, OwnedPermit, Semaphore, oneshot, watch};

    let () = <task::Group<()> as StaysOnItsThread<_>>::CHECK;
    let () = <fiber::Scope<'static, 'static> as StaysOnItsThread<_>>::CHECK;
    let () = <fiber::NoSuspend as StaysOnItsThread<_>>::CHECK;
    let () = <Mutex<()> as StaysOnItsThread<_>>::CHECK;
    let () = <Semaphore as StaysOnItsThread<_>>::CHECK;
    let () = <OwnedPermit as StaysOnItsThread<_>>::CHECK;
    let () = <Event as StaysOnItsThread<_>>::CHECK;
    let () = <Counter as StaysOnItsThread<_>>::CHECK;
    let () = <sync::Sender<()> as StaysOnItsThread<_>>::CHECK;
    let () = <oneshot::Sender<()> as StaysOnItsThread<_>>::CHECK;
    let () = <watch::Sender<()> as StaysOnItsThread<_>>::CHECK;

    is_error::<sync::SendError<()>>();
    is_error::<sync::TrySendError<()>>();
    is_error::<sync::RecvError>();
    is_error::<sync::TryRecvError>();
    is_error::<task::AccessError>();
    is_error::<task::Failure<io::Error>>();
    is_error::<task::Failures<io::Error>>();
    is_error::<fiber::TimedOut<()>>();
    is_error::<onbeat::runtime::Exhausted>();
};

const _: fn(&task::CancelToken) = |token| {
    value_crosses_threads((token.child(), token.cancelled(), token.run_until_cancelled(async {})));
};

const _: fn(&onbeat::runtime::Spawner, &onbeat::sync::remote::Receiver<u8>) = |spawner, rx| {
    use onbeat::sync::remote;
    use onbeat::{pool, runtime};

    crosses_threads::<(runtime::Handle, runtime::RemoteJoinHandle<u8>, pool::Pool, pool::Handle)>();
    crosses_threads::<(remote::Sender<u8>, remote::Receiver<u8>, remote::RealtimeSender<u8>)>();
    is_error::<runtime::Refused<fn()>>();
    value_crosses_threads((rx.recv(), remote::channel(1).0.send(0)));
    value_crosses_threads(spawner.when_room(|| (), runtime::Spawner::post));
};
