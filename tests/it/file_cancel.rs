//! File operations that are cancelled, forgotten, or outlive their file or their runtime.

use std::io::SeekFrom;
use std::mem;

use futures_lite::future::poll_once;
use onbeat::fs::File;
use onbeat::time;

use crate::support::*;

#[test]
fn cancelled_reads_lose_and_repeat_nothing() {
    with_path(|path| async move {
        let bytes = pattern(200_000);
        let (mut file, mut read) = (file_with(&path, &bytes).await, Vec::<u8>::new());
        evict(&path);
        for round in 0.. {
            let mut buf = vec![0; 1 + round * 701 % 5000];
            match time::timeout(round as u32 % 40 * US, file.read(&mut buf)).await {
                Ok(Ok(0)) => break,
                Ok(count) => read.extend(&buf[..count.unwrap()]),
                Err(_) => {}
            }
        }
        assert!(read == bytes);
    });
}

#[test]
fn a_cancelled_read_does_not_bring_back_old_bytes() {
    with_path(|path| async move {
        let (mut file, mut buf) = (file_with(&path, b"old").await, [0; 3]);
        if start_and_drop(file.read(&mut buf)).await.is_some() {
            file.seek(SeekFrom::Start(0)).await.unwrap();
        }
        file.write_all_at(b"new", 0).await.and(file.read_exact(&mut buf).await).unwrap();
        assert_eq!(&buf, b"new");
    });
}

#[test]
fn a_cancelled_append_that_is_resumed_writes_each_byte_once() {
    with_path(|path| async move {
        let mut log = File::options().append(true).create(true).open(&path).await.unwrap();
        let bytes = pattern(50_000);
        for (round, record) in bytes.chunks(1004).enumerate() {
            let mut written = 0;
            start_and_drop(log.write_all_tracked(record, &mut written)).await;
            if round % 2 == 0 {
                log.flush().await.unwrap();
            }
            log.write_all_tracked(record, &mut written).await.unwrap();
        }
        assert!(std::fs::read(&path).unwrap() == bytes);
    });
}

#[test]
fn the_position_tells_whether_a_cancelled_write_happened() {
    with_path(|path| async move {
        let (mut file, mut expected) = (file_with(&path, b"").await, Vec::<u8>::new());
        for _ in 0..20 {
            start_and_drop(file.write(b"maybe")).await;
            if file.stream_position().await.unwrap() > expected.len() as u64 {
                expected.extend(b"maybe");
            }
            file.write_all(b"surely").await.unwrap();
            expected.extend(b"surely");
        }
        assert_eq!(std::fs::read(&path).unwrap(), expected);
    });
}

#[test]
fn a_cancelled_write_never_lands_on_top_of_a_later_one() {
    with_path(|path| async move {
        let (file, old) = (file_with(&path, b"").await, vec![1; 1 << 20]);
        let last = old.len() as u64 - 1;
        for _ in 0..5 {
            start_and_drop(file.write_at(&old, 0)).await;
            file.write_all_at(&[2], last).await.unwrap();
        }
        file.close().await.unwrap();
        assert_eq!(std::fs::read(&path).unwrap().last(), Some(&2));
    });
}

/// Starts a write that will fail, and gives it up once it is sure to run. False if it has already
/// failed, and so told its caller.
async fn abandon_failing_write(read_only: &File) -> bool {
    let mut write = Box::pin(read_only.write_at(b"x", 0));
    let is_pending = start_and_drop(&mut write).await.is_none();
    // With one file thread, whatever was queued before has now started.
    read_only.metadata().await.unwrap();
    is_pending
}

#[test]
fn the_error_of_a_cancelled_write_goes_to_the_next_call_once() {
    each_engine(|settings| {
        settings().file_threads(1).build().unwrap().block_on(async {
            let file = File::open("Cargo.toml").await.unwrap();
            while !abandon_failing_write(&file).await {}
            file.read_exact_at(&mut [0], 0).await.expect("a read leaves the error alone");
            assert!(file.flush().await.unwrap_err().raw_os_error().is_some());
            file.flush().await.unwrap();
            while !abandon_failing_write(&file).await {}
            assert!(file.close().await.is_err());
        });
    });
}

#[test]
fn an_error_that_has_no_caller_left_is_written_to_stderr() {
    let stderr = in_child(|| {
        each_engine(|settings| {
            eprint!("engine: ");
            settings().file_threads(1).build().unwrap().block_on(async {
                let file = File::open("Cargo.toml").await.unwrap();
                while !abandon_failing_write(&file).await {}
            });
        });
    });
    assert_mentions(&stderr, "engine");
    stderr.lines().for_each(|line| assert_mentions(line, "Cargo.toml was dropped"));
}

#[test]
fn cancels_arrive_and_every_wait_ends_while_the_ring_is_full() {
    each_engine(|settings| {
        let dir = scratch();
        settings().ring_entries(4).file_threads(1).build().unwrap().block_on(async {
            let file = std::rc::Rc::new(file_with(&dir.path().join("file"), b"").await);
            let (started, must_stop) = (shared(0), shared(false));
            let write = |index: usize| {
                let file = file.clone();
                Form::nth(index).spawn(async move {
                    started.update(|count| count + 1);
                    while !must_stop.get() {
                        file.write_all_at(&[1; 100], 100 * index as u64).await.unwrap();
                    }
                })
            };
            let [victims, others] =
                [0..30, 30..60].map(|indices| Vec::from_iter(indices.map(write)));
            while started.get() < 60 {
                onbeat::task::yield_now().await;
            }
            victims.iter().for_each(Handle::cancel);
            for victim in victims {
                join_cancelled(victim).await;
            }
            must_stop.set(true);
            join_all(others).await;
            file.flush().await.unwrap();
        });
    });
}

#[test]
fn a_runtime_is_dropped_with_operations_in_every_state() {
    each_engine(|settings| {
        let dir = scratch();
        let path = dir.path().join("file");
        let runtime = settings().ring_entries(4).file_threads(1).build().unwrap();
        let file = std::rc::Rc::new(runtime.block_on(file_with(&path, &pattern(1 << 20))));
        evict(&path);
        let dropped = Log::new();
        for index in 0..60 {
            let (file, guard) = (file.clone(), dropped.on_drop(()));
            Form::nth(index).spawn_on(&runtime, async move {
                let (_guard, mut buf, at) = (guard, vec![0; 100_000], index as u64 * 9000);
                while file.read_exact_at(&mut buf, at).await.is_ok() {
                    _ = file.write_all_at(&buf, at).await.and(file.sync_data().await);
                }
            });
        }
        (0..3).for_each(|_| _ = runtime.turn(None));
        drop(runtime);
        assert_eq!(dropped.take().len(), 60);

        // The file lives on, and another runtime takes it over.
        let mut read = vec![0; 1 << 20];
        real_runtime().block_on(file.read_exact_at(&mut read, 0)).unwrap();
        assert!(read == pattern(1 << 20));
    });
}

#[test]
fn a_forgotten_read_never_touches_the_callers_buffer() {
    with_path(|path| async move {
        let file = file_with(&path, &[1; 4096]).await;
        evict(&path);
        let mut buf = [0; 4096];
        let mut read = Box::pin(file.read_at(&mut buf, 0));
        poll_once(&mut read).await;
        mem::forget(read);
        buf.fill(2);
        file.read_exact_at(&mut [0; 4096], 0).await.unwrap();
        time::sleep(MS).await;
        assert_eq!(std::hint::black_box(buf), [2; 4096]);
    });
}

#[cfg(unix)]
#[test]
fn queued_file_jobs_start_by_urgency_and_can_be_withdrawn() {
    use onbeat::Priority;
    use onbeat::fs::Engine;

    let dir = scratch();
    let (path, fifo) = (dir.path().join("file"), fifo_at(dir.path().join("fifo")));
    settings().file_engine(Engine::Threads).file_threads(1).build().unwrap().block_on(async {
        let mut options = File::options();
        options.append(true).create(true);
        let mut logs = Vec::new();
        for _ in 0..3 {
            logs.push(options.open(&path).await.unwrap());
        }
        // This holds the one thread until the FIFO has a writer.
        let gate = at(Priority::HIGHEST).spawn(File::open(fifo.clone())).unwrap();
        let mut writers = Vec::new();
        for (mut log, level) in logs.into_iter().zip([1, 3, 5]) {
            let write = async move { log.write_all(&[level]).await.unwrap() };
            writers.push(Form::Async.spawn_with(at(Priority::new(level).unwrap()), write));
            at(Priority::LOWEST).spawn(async {}).unwrap().await.unwrap();
        }
        let withdrawn = writers.remove(1);
        withdrawn.cancel();
        join_cancelled(withdrawn).await;
        let _writer = std::fs::File::create(&fifo).unwrap();
        gate.await.unwrap().unwrap();
        join_all(writers).await;
    });
    assert_eq!(std::fs::read(&path).unwrap(), [5, 1]);
}
