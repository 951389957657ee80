//! Reading and writing files.

use std::io::{BufRead, BufReader, ErrorKind, Read, SeekFrom, Write};
use std::rc::Rc;

use futures_lite::AsyncReadExt;
use onbeat::fs::{self, Engine, File};
use onbeat::{Priority, fiber, task, time};

use crate::support::*;

#[test]
fn a_large_file_is_written_synced_and_read_back_cold() {
    with_path(|path| async move {
        let bytes = pattern(2_500_000);
        let mut file = File::create(&path).await.unwrap();
        file.write_all(&bytes).await.and(file.sync_all().await).unwrap();
        assert_eq!(file.metadata().await.unwrap().len(), 2_500_000);
        file.close().await.unwrap();

        evict(&path);
        let (mut file, mut read) = (File::open(&path).await.unwrap(), vec![0; bytes.len()]);
        file.read_exact(&mut read).await.unwrap();
        assert!(read == bytes);
        assert_eq!(file.read(&mut read).await.unwrap(), 0);
    });
}

#[test]
fn an_owned_buffer_is_written_whole_and_comes_back_even_after_a_failure() {
    with_path(|path| async move {
        let (file, bytes) = (file_with(&path, b"abc").await, pattern(2_500_000));
        start_and_drop(file.write_all_at_owned(vec![9; 100_000], 3)).await;
        let (result, bytes) = file.write_all_at_owned(bytes, 3).await;
        result.unwrap();
        let (result, bytes) = File::open(&path).await.unwrap().write_all_at_owned(bytes, 0).await;
        assert!(result.is_err() && bytes == pattern(2_500_000));
        assert!(std::fs::read(&path).unwrap() == [b"abc", &bytes[..]].concat());
    });
}

#[test]
fn long_copies_are_whole_beside_an_urgent_task_that_keeps_interrupting() {
    with_path(|path| async move {
        let urgent = at(Priority::HIGH).spawn(async {
            loop {
                time::sleep(100 * US).await;
            }
        });
        let (mut file, bytes) = (file_with(&path, b"").await, pattern(2_500_000));
        let mut read = vec![0; bytes.len()];
        file.write_all(&bytes).await.and(file.read_exact_at(&mut read, 0).await).unwrap();
        assert!(read == bytes);
        urgent.unwrap().cancel();
    });
}

#[test]
fn an_exact_read_that_meets_the_end_says_how_much_it_got() {
    with_path(|path| async move {
        let mut file = file_with(&path, b"0123456789").await;
        let (mut buf, mut filled) = ([0; 16], 0);
        let error = file.read_exact_at_tracked(&mut buf, 4, &mut filled).await.unwrap_err();
        assert_eq!((error.kind(), &buf[..filled]), (ErrorKind::UnexpectedEof, &b"456789"[..]));
        filled = 0;
        let error = file.read_exact_tracked(&mut buf, &mut filled).await.unwrap_err();
        assert_eq!((error.kind(), filled), (ErrorKind::UnexpectedEof, 10));
    });
}

#[cfg(all(unix, target_pointer_width = "64"))]
#[test]
fn more_than_two_gibibytes_become_short_writes() {
    // Zeroed pages that are never touched cost no memory.
    let huge = Rc::new(vec![0; (2 << 30) + 1]);
    with_path(|path| {
        let huge = huge.clone();
        async move {
            let mut file = file_with(&path, b"").await;
            let first = file.write(&huge).await.unwrap();
            let second = file.write_at(&huge, first as u64).await.unwrap();
            assert!([first, second].iter().all(|count| (1..=1 << 20).contains(count)));
            assert_eq!(file.metadata().await.unwrap().len(), (first + second) as u64);
        }
    });
}

#[test]
fn errors_are_the_systems() {
    with_path(|path| async move {
        let (mut ours, mut theirs) =
            (File::create(&path).await.unwrap(), std::fs::File::create(&path).unwrap());
        let (got, expected) = (ours.read(&mut [0]).await, theirs.read(&mut [0]));
        assert_eq!(got.unwrap_err().raw_os_error(), expected.unwrap_err().raw_os_error());
        let (mut ours, mut theirs) =
            (File::open(&path).await.unwrap(), std::fs::File::open(&path).unwrap());
        let (got, expected) = (ours.write(&[0]).await, theirs.write(&[0]));
        assert_eq!(got.unwrap_err().raw_os_error(), expected.unwrap_err().raw_os_error());
        ours.close().await.expect("an error is reported once");
    });
}

#[test]
fn an_offset_that_would_mean_something_else_is_refused() {
    with_path(|path| async move {
        let file = file_with(&path, b"data").await;
        let read = file.read_at(&mut [0], u64::MAX).await;
        assert_eq!(read.unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(
            file.write_at(b"x", u64::MAX).await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        if cfg!(unix) {
            let log = File::options().append(true).open(&path).await.unwrap();
            assert_mentions(log.write_at(b"x", 0).await.unwrap_err(), "append");
        }
        assert_eq!(std::fs::read(&path).unwrap(), b"data");
    });
}

#[test]
fn the_position_goes_from_std_and_back() {
    with_path(|path| async move {
        std::fs::write(&path, b"abc").unwrap();
        let (mut theirs, mut byte) = (std::fs::File::open(&path).unwrap(), [0]);
        theirs.read_exact(&mut byte).unwrap();
        let mut ours = File::from_std(theirs).await.unwrap();
        ours.read_exact(&mut byte).await.unwrap();
        assert_eq!(&byte, b"b");
        ours.into_std().await.unwrap().read_exact(&mut byte).unwrap();
        assert_eq!(&byte, b"c");
    });
}

#[test]
fn a_fiber_uses_std_traits_and_needs_no_flush() {
    with_path(|path| async move {
        let mut file = file_with(&path, b"").await;
        let lines = fiber::spawn(move || {
            fiber::Io::new(&mut file).write_all(b"one\none\n")?;
            assert_eq!(std::fs::read(&path)?, b"one\none\n");
            fiber::wait(file.seek(SeekFrom::Start(0)))??;
            BufReader::new(fiber::Io::new(file)).lines().collect::<std::io::Result<Vec<_>>>()
        });
        assert_eq!(lines.unwrap().await.unwrap().unwrap(), ["one", "one"]);
    });
}

#[test]
fn thousands_of_operations_pass_through_a_ring_of_four() {
    each_engine(|settings| {
        let dir = scratch();
        settings().ring_entries(4).file_threads(2).build().unwrap().block_on(async {
            let file = Rc::new(file_with(&dir.path().join("file"), b"").await);
            let tasks = (0..2000_u64).map(|index| {
                let file = Rc::clone(&file);
                Form::nth(index as usize).spawn(async move {
                    let mut read = [0; 8];
                    file.write_all_at(&index.to_le_bytes(), index * 8).await.unwrap();
                    start_and_drop(file.read_at(&mut read, 0)).await;
                    file.read_exact_at(&mut read, index * 8).await.unwrap();
                    assert_eq!(u64::from_le_bytes(read), index);
                })
            });
            join_all(Vec::from_iter(tasks)).await;
        });
    });
}

#[test]
fn an_urgent_tasks_completion_is_seen_between_two_polls() {
    each_engine(|settings| {
        let dir = scratch();
        let path = dir.path().join("file");
        settings().starvation_share(0).build().unwrap().block_on(async {
            let (file, is_done, late_polls) =
                (file_with(&path, b"").await, shared(false), shared(0));
            let urgent = at(Priority::HIGH).spawn(async move {
                file.write_all_at(b"x", 0).await.unwrap();
                is_done.set(true);
            });
            // Each turn lasts until the write has landed, and then long enough for it to be told.
            let bulk = Vec::from_iter((0..50).map(|_| {
                let path = path.clone();
                Form::Async.spawn(async move {
                    if !is_done.get() {
                        let is_written = || std::fs::metadata(&path).unwrap().len() > 0;
                        wait_until("the write has happened", is_written);
                        std::thread::sleep(200 * MS);
                        late_polls.set(late_polls.get() + 1);
                    }
                })
            }));
            urgent.unwrap().await.unwrap();
            join_all(bulk).await;
            assert!(late_polls.get() < 10, "{} polls went by", late_polls.get());
        });
    });
}

#[test]
fn reads_that_are_always_ready_do_not_outrun_a_timeout() {
    with_path(|path| async move {
        let file = file_with(&path, b"x").await;
        let other = onbeat::spawn(task::yield_now()).unwrap();
        let reads = async {
            while !other.is_finished() {
                file.read_exact_at(&mut [0], 0).await.unwrap();
            }
            while file.read_at(&mut [0], u64::MAX).await.is_err() {}
        };
        assert!(time::timeout(5 * MS, reads).await.is_err());
    });
}

#[test]
fn the_engine_can_be_asked_for_and_forced() {
    assert_eq!(fs::engine(), None);
    let threads = settings().file_engine(Engine::Threads).build().unwrap();
    assert_eq!(threads.enter(fs::engine), Some(Engine::Threads));
    match settings().file_engine(Engine::IoUring).build() {
        Ok(forced) => {
            assert_eq!([forced, real_runtime()].map(|it| it.file_engine()), [Engine::IoUring; 2])
        }
        Err(error) => assert_mentions(error, "io_uring"),
    }
}

async fn read_all(path: impl AsRef<std::path::Path>) -> Vec<u8> {
    let mut bytes = Vec::new();
    File::open(path).await.unwrap().read_to_end(&mut bytes).await.unwrap();
    bytes
}

#[test]
fn a_regular_file_and_the_null_device_are_read_to_the_end() {
    with_path(|path| async move {
        fs::write(&path, pattern(100_000)).await.unwrap();
        assert!(read_all(path).await == pattern(100_000));
        assert_eq!(read_all(if cfg!(unix) { "/dev/null" } else { "NUL" }).await, b"");
        if cfg!(target_os = "linux") {
            assert_eq!(read_all("/proc/version").await, std::fs::read("/proc/version").unwrap());
        }
    });
}

#[cfg(unix)]
#[test]
fn a_fifo_has_no_offsets_and_is_read_to_the_end_without_losing_a_cancelled_read() {
    with_path(|path| async move {
        let path = fifo_at(path);
        let (reader, writer) =
            futures_lite::future::zip(File::open(&path), File::create(&path)).await;
        let (mut reader, mut writer, mut read) = (reader.unwrap(), writer.unwrap(), Vec::new());
        assert!(time::timeout(MS, reader.read(&mut [0; 8])).await.is_err());
        assert_eq!(reader.read_at(&mut [0], 0).await.unwrap_err().kind(), ErrorKind::NotSeekable);
        let writing =
            Form::Async.spawn(async move { writer.write_all(&pattern(300_000)).await.unwrap() });
        reader.read_to_end(&mut read).await.unwrap();
        join(writing).await;
        assert!(read == pattern(300_000));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_is_read_to_the_end() {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    with_path(|_| async {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let mut keyboard = std::fs::File::from(openpt(flags).unwrap());
        let terminal = unlockpt(&keyboard).and_then(|()| ioctl_tiocgptpeer(&keyboard, flags));
        let (mut terminal, mut read) =
            (File::from_std(terminal.unwrap().into()).await.unwrap(), vec![]);
        assert!(time::timeout(MS, terminal.read(&mut [0; 8])).await.is_err());
        keyboard.write_all(b"typed\n\x04").unwrap();
        terminal.read_to_end(&mut read).await.unwrap();
        assert_eq!(read, b"typed\n");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn direct_io_takes_unaligned_buffers() {
    use std::os::unix::fs::OpenOptionsExt;
    with_path(|path| async move {
        let mut options = std::fs::File::options();
        options.read(true).write(true).create(true).custom_flags(libc::O_DIRECT);
        let file = match fs::OpenOptions::from(options).open(&path).await {
            Err(unsupported) if unsupported.kind() == ErrorKind::InvalidInput => return,
            opened => opened.unwrap(),
        };
        let (bytes, mut read) = (pattern(8193), vec![0; 8193]);
        file.write_all_at(&bytes[1..], 0).await.unwrap();
        file.read_exact_at(&mut read[1..], 0).await.unwrap();
        assert!(read == bytes);
    });
}
