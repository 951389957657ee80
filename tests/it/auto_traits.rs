//! Which types may cross threads. The compiler makes these assertions. `tests/promises` has the
//! code that it must refuse.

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
    let () = <sync::Receiver<()> as StaysOnItsThread<_>>::CHECK;
    let () = <oneshot::Receiver<()> as StaysOnItsThread<_>>::CHECK;
    let () = <watch::Receiver<()> as StaysOnItsThread<_>>::CHECK;
    let () = <sync::MutexGuard<'static, ()> as StaysOnItsThread<_>>::CHECK;
    let () = <sync::Permit<'static> as StaysOnItsThread<_>>::CHECK;
    let () = <sync::SendPermit<'static, ()> as StaysOnItsThread<_>>::CHECK;
    let () = <sync::CounterGuard as StaysOnItsThread<_>>::CHECK;
    let () = <sync::OwnedMutexGuard<()> as StaysOnItsThread<_>>::CHECK;
    let () = <task::Scope<'static> as StaysOnItsThread<_>>::CHECK;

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

#[cfg(unix)]
const _: () = {
    use onbeat::io::{Async, pipe};
    use onbeat::net::{UnixDatagram, UnixListener, UnixStream};

    crosses_threads::<(UnixListener, UnixStream, UnixDatagram)>();
    crosses_threads::<(pipe::Reader, pipe::Writer, Async<std::fs::File>)>();
};

/// What stays on its thread need not be `Send`, also if it is asked for from another.
const _: fn(&onbeat::runtime::Spawner) = |there| {
    use std::rc::Rc;

    let local = || {
        let value = Rc::new(());
        async move {
            task::yield_now().await;
            value
        }
    };
    let _ = (onbeat::spawn(local()), task::Group::new().spawn(local()));
    let (for_fiber, for_step) = (Rc::new(()), Rc::new(step::Step::Done));
    let _ = (fiber::spawn(|| for_fiber), step::spawn(move |_| Ok(*for_step)));
    let _ = there.spawn_local(move || async move { drop(local().await) });
    let _ = there.spawn_fiber(move || fiber::wait(local()).is_ok());
    let _ = onbeat::pool::Pool::builder().build_with(|_| Ok(Rc::new(())), |_| ());
};

const _: fn(&onbeat::sync::Semaphore, &mut onbeat::process::Child) = |semaphore, child| {
    fn borrows_nothing(_: impl Sized + 'static) {}

    borrows_nothing((semaphore.acquire_owned(), semaphore.acquire_many_owned(2)));
    borrows_nothing((semaphore.try_acquire_owned(), child.exited()));
};
