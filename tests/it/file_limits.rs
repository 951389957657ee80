//! Files when the system says no.

use std::io::ErrorKind;
use std::path::Path;

use onbeat::fs::{self, Engine, File};
use onbeat::task::SpawnError;
use onbeat::{blocking, time};

use crate::support::sandbox::{NO_SECCOMP, refuse, refuse_threads};
use crate::support::*;

fn descriptors() -> Vec<String> {
    let target = |entry: std::fs::DirEntry| std::fs::read_link(entry.path()).ok();
    let all = std::fs::read_dir("/proc/self/fd").unwrap().flatten().filter_map(target);
    all.map(|path| path.display().to_string()).collect()
}

async fn assert_round_trip(path: &Path) {
    let (file, mut read) = (file_with(path, b"").await, [0; 4]);
    file.write_all_at(b"data", 0).await.and(file.sync_all().await).unwrap();
    file.read_exact_at(&mut read, 0).await.unwrap();
    assert_eq!(&read, b"data");
}

#[test]
fn without_io_uring_threads_take_over_and_forcing_it_fails() {
    skip_under!(Qemu, NO_SECCOMP);
    in_child(|| {
        let dir = scratch();
        refuse(libc::SYS_preadv2, libc::ENOSYS);
        let setup =
            [libc::EPERM, libc::ENOSYS, libc::ENOMEM].map(|code| (libc::SYS_io_uring_setup, code));
        for (call, code) in [(libc::SYS_io_uring_enter, libc::EPERM)].into_iter().chain(setup) {
            refuse(call, code);
            let before = descriptors().len();
            assert_mentions(
                settings().file_engine(Engine::IoUring).build().unwrap_err(),
                "io_uring",
            );
            assert_eq!(descriptors().len(), before);
            let runtime = real_runtime();
            each_form(|form| {
                let path = dir.path().join("file");
                run_as(form, &runtime, async move { assert_round_trip(&path).await });
            });
            assert_eq!(runtime.file_engine(), Engine::Threads);
        }
    });
}

#[test]
fn a_sandbox_that_comes_after_the_ring_sends_its_work_to_threads() {
    skip_under!(Qemu, NO_SECCOMP);
    in_child(|| {
        let (dir, runtime) = (scratch(), real_runtime());
        runtime.block_on(assert_round_trip(&dir.path().join("before")));
        refuse(libc::SYS_io_uring_enter, libc::EPERM);
        runtime.block_on(assert_round_trip(&dir.path().join("after")));
        assert_eq!(runtime.file_engine(), Engine::Threads);
    });
}

#[test]
fn a_thread_that_cannot_start_is_an_error_unless_another_can_do_the_job() {
    skip_under!(Qemu, NO_SECCOMP);
    in_child(|| {
        let (cold, warm) = (real_runtime(), real_runtime());
        let (release, _) = warm.enter(occupy_blocking_thread);
        refuse_threads();

        let before = descriptors().len();
        assert_mentions(settings().start_helpers_up_front().build().unwrap_err(), "helper thread");
        assert_eq!(descriptors().len(), before);
        assert!(matches!(cold.enter(|| blocking::spawn(|| ())), Err(SpawnError::Thread(_))));
        assert_mentions(cold.block_on(File::open("Cargo.toml")).unwrap_err(), "helper thread");

        let second = warm.enter(|| blocking::spawn(|| 2)).unwrap();
        drop(release);
        assert_eq!(warm.block_on(second).unwrap(), 2);
    });
}

#[test]
fn a_runtime_makes_no_ring_until_a_file_needs_one() {
    in_child(|| {
        let has_ring = || descriptors().iter().any(|target| target.contains("io_uring"));
        let (dir, runtime) = (scratch(), real_runtime());
        runtime.block_on(time::sleep(MS));
        assert!(!has_ring());
        runtime.block_on(assert_round_trip(&dir.path().join("file")));
        assert_eq!(has_ring(), runtime.file_engine() == Engine::IoUring);
        drop(runtime);
        assert!(!has_ring());
    });
}

#[test]
fn opens_and_sends_that_are_dropped_leak_no_descriptor() {
    in_child(|| {
        each_engine(|settings| {
            let before = descriptors().len();
            let runtime = settings().build().unwrap();
            each_form(|form| {
                run_as(form, &runtime, async {
                    let ((socket, _peer), file) = (pair(), File::open("Cargo.toml").await.unwrap());
                    for round in 0..700 {
                        _ = time::timeout(round % 50 * US, File::open("Cargo.toml")).await;
                        start_and_drop(fs::read_dir("src")).await;
                        start_and_drop(socket.send_file(&file, ..)).await;
                    }
                });
            });
            drop(runtime);
            wait_until("the descriptors are closed", || descriptors().len() == before);
        });
    });
}

#[test]
fn a_full_disk_is_an_error_that_says_how_much_was_written() {
    const LIMIT: usize = 100_000;
    in_child(|| {
        // `SIGXFSZ` keeps its default action, which is to kill.
        set_limit(libc::RLIMIT_FSIZE as _, LIMIT as _);
        with_path(|path| async move {
            let (mut file, bytes) = (File::create(&path).await.unwrap(), pattern(3 * LIMIT));
            let (mut at_position, mut at_offset) = (0, 0);
            let results = [
                file.write_all_tracked(&bytes, &mut at_position).await,
                file.write_all_at_tracked(&bytes, 0, &mut at_offset).await,
                file.set_len(2 * LIMIT as u64).await,
                fs::write(&path, &bytes).await,
            ];
            assert_eq!(
                results.map(|result| result.unwrap_err().kind()),
                [ErrorKind::FileTooLarge; 4]
            );
            assert_eq!((at_position, at_offset), (LIMIT, LIMIT));
            assert!(std::fs::read(&path).unwrap() == bytes[..LIMIT]);
        });
    });
}

#[test]
fn a_stuck_open_does_not_keep_the_runtime_from_being_dropped() {
    let (dir, runtime) = (scratch(), real_runtime());
    let fifo = fifo_at(dir.path().join("fifo"));
    let mut open = Box::pin(File::open(&fifo));
    assert!(runtime.block_on(start_and_drop(&mut open)).is_none());
    drop(runtime);
    let _writer = std::fs::File::create(&fifo).unwrap();
    real_runtime().block_on(open).unwrap();
}
