//! What Android and older Linux lack, taken away one thing at a time. `file_limits` has io_uring.

use onbeat::process::Command;
use onbeat::{fiber, time};

use crate::support::sandbox::*;
use crate::support::*;

const MADV_GUARD_INSTALL: libc::c_int = 102;

/// Runs other tests of this binary, in a process that inherits the refusals.
fn pass_again(filters: &[&str]) {
    let output = this_binary().args(filters).args(["--skip", "old_kernel"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !report.contains("running 0 tests"), "{report}");
}

fn inaccessible_mappings() -> usize {
    std::fs::read_to_string("/proc/self/maps").unwrap().matches(" ---p ").count()
}

#[test]
fn without_guard_regions_each_stack_gets_a_protected_guard() {
    skip_under!(Qemu, NO_SECCOMP);
    in_child(|| {
        refuse_advice(MADV_GUARD_INSTALL);
        let (runtime, before) = (real_runtime(), inaccessible_mappings());
        for _ in 0..100 {
            runtime.spawn_fiber(|| fiber::wait(hold(()))).unwrap();
        }
        assert!(inaccessible_mappings() >= before + 100);
        pass_again(&["fiber::", "overflow", "region"]);
    });
}

#[test]
fn without_pidfd_a_thread_waits_for_each_child() {
    skip_under!(Qemu, NO_SECCOMP);
    in_child(|| {
        refuse(libc::SYS_pidfd_open, libc::ENOSYS);
        real_runtime().block_on(async {
            let mut cat = Command::new("cat");
            let mut child = cat.stdin(onbeat::process::Stdio::piped()).spawn().unwrap();
            let input = child.stdin.take();
            assert!(time::timeout(MS, child.wait()).await.is_err());
            while threads_named("onbeat-").is_empty() {
                time::sleep(MS).await;
            }
            drop(input);
            assert!(child.wait().await.unwrap().success());
        });
        pass_again(&["child_process::", "--skip", "a_thread_waits_only_if_there_is_no_descriptor"]);
    });
}

#[test]
fn without_reads_that_do_not_wait_the_engine_reads_everything() {
    skip_under!(Qemu, NO_SECCOMP);
    in_child(|| {
        // Before Linux 4.14 the flag is unknown, and before 4.6 the call is.
        for code in [libc::EOPNOTSUPP, libc::ENOSYS] {
            refuse(libc::SYS_preadv2, code);
            with_path(|path| async move {
                let (bytes, mut read) = (pattern(100_000), vec![0; 100_000]);
                file_with(&path, &bytes).await.read_exact(&mut read).await.unwrap();
                assert!(read == bytes);
            });
        }
        refuse(libc::SYS_io_uring_setup, libc::ENOSYS);
        pass_again(&["file_oracle::", "file_send::"]);
    });
}
