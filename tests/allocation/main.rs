//! A warm runtime allocates nothing. This is a binary of its own, as it replaces the allocator.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod burst;
#[cfg(unix)]
mod mixed;
mod observed;
mod remote;
mod streams;
#[path = "../it/support/emulation.rs"]
#[allow(unused, reason = "the other tests use more of it")]
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::future::pending;
use std::io::{Read, SeekFrom, Write};
use std::time::Duration;

use futures_lite::future::zip;
use onbeat::fs::{Engine, File};
use onbeat::net::{TcpListener, TcpStream};
use onbeat::step::{self, Step};
use onbeat::{Priority, Runtime, fiber, task, time};

const MOMENT: Duration = Duration::from_micros(20);

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes to `System`, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise. Unlike the default, this leaves new pages untouched.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn assert_warms_up(round: impl AsyncFnMut()) {
    assert_warms_up_on(&Runtime::new().unwrap(), round);
}

fn assert_warms_up_on(runtime: &Runtime, mut round: impl AsyncFnMut()) {
    let mut allocations_in = |rounds| {
        let before = ALLOCATIONS.get();
        (0..rounds).for_each(|_| runtime.block_on(round()));
        ALLOCATIONS.get() - before
    };
    assert!(allocations_in(20) > 0, "the counter does not count");
    assert_eq!(allocations_in(200), 0);
}

#[test]
fn spawning_waking_cancelling_and_joining() {
    assert_warms_up(async || {
        let options = || task::Builder::new().name("named").priority(Priority::HIGH);
        let future = options().deadline(MOMENT).spawn(task::yield_now()).unwrap();
        let fiber = options().at_front().spawn_fiber(fiber::checkpoint).unwrap();
        let step =
            step::spawn(|cx| Ok(if cx.was_woken() { Step::Done } else { Step::Wait })).unwrap();
        let endless = fiber::spawn(|| std::io::Result::Ok(fiber::wait(pending::<()>())?)).unwrap();
        drop(onbeat::spawn(async {}));
        task::yield_now().await;
        step.task().wake().unwrap();
        endless.cancel();
        assert!(future.await.is_ok() && fiber.await.is_ok() && step.await.is_ok());
        assert!(endless.await.unwrap().is_err());
    });
}

#[test]
fn sleeping_ticking_and_timing_out() {
    assert_warms_up(async || {
        let fiber = fiber::spawn(|| fiber::wait(time::sleep(MOMENT))).unwrap();
        let step = step::spawn(|cx| {
            cx.every(MOMENT);
            Ok(if cx.tick().is_some() { Step::Done } else { Step::Wait })
        });
        let mut beat = time::interval(MOMENT);
        assert!(beat.tick().await.due() < beat.tick().await.due());
        let elapsed = time::timeout(MOMENT, pending::<()>()).await;
        assert!(elapsed.map_err(std::io::Error::from).is_err());
        assert!(fiber.await.is_ok() && step.unwrap().await.is_ok());
    });
}

#[cfg_attr(windows, ignore = "mio allocates each time it watches a socket on Windows")]
#[test]
fn reading_and_writing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = zip(TcpStream::connect(listener.local_addr().unwrap()), listener.accept());
    let (near, far) = Runtime::new().unwrap().block_on(connect);
    let (near, far): &(_, _) = Box::leak(Box::new((near.unwrap(), far.unwrap().0)));

    assert_warms_up(async || {
        assert!(time::timeout(MOMENT, near.read(&mut [0])).await.is_err());
        let fiber = fiber::spawn(move || {
            let mut io = fiber::Io::new(far);
            io.read_exact(&mut [0]).and_then(|()| io.write_all(&[2]))
        });
        let step = step::spawn(move |cx| match cx.is_readable(near) {
            true => near.try_read(&mut [0]).map(|_| Step::Done),
            false => cx.wait_readable(near).map(|()| Step::Wait),
        });
        task::yield_now().await;
        near.writable().await.and(near.write_all(&[1]).await).unwrap();
        fiber.unwrap().await.unwrap().and(step.unwrap().await.unwrap()).unwrap();
    });
}

#[test]
fn reading_writing_syncing_and_sending_files() {
    for engine in [None, Some(Engine::Threads)] {
        // One thread, so that no other starts later. No cache, so that reads reach the engine.
        let mut builder = Runtime::builder().file_threads(1).inline_cached_reads(false);
        if let Some(engine) = engine {
            builder = builder.file_engine(engine);
        }
        let runtime = builder.build().unwrap();
        let mut file = runtime.block_on(File::from_std(tempfile::tempfile().unwrap())).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut far = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (near, _) = runtime.block_on(listener.accept()).unwrap();
        near.set_nodelay(true).unwrap();
        let mut buf = [7; 4096];
        assert_warms_up_on(&runtime, async || {
            file.seek(SeekFrom::Start(0)).await.and(file.write_all(&buf).await).unwrap();
            file.write_all_at(&buf, 4096).await.and(file.sync_data().await).unwrap();
            file.read_exact(&mut buf).await.and(file.read_exact_at(&mut buf, 0).await).unwrap();
            near.send_file(&file, 4096..).await.and(far.read_exact(&mut buf)).unwrap();
        });
    }
}
