//! Pinning, `SCHED_FIFO` and locked memory.

use std::io::ErrorKind;

use crate::support::*;

#[test]
fn a_priority_out_of_range_is_refused() {
    for priority in [0, 100] {
        let error = settings().sched_fifo(priority).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_mentions(error, "from 1 to 99");
    }
}

#[cfg(not(target_os = "linux"))]
#[test]
fn other_systems_say_that_they_cannot() {
    for settings in [settings().pin_to_cpu(0), settings().sched_fifo(1), settings().lock_memory()] {
        assert_eq!(settings.build().unwrap_err().kind(), ErrorKind::Unsupported);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::process::Stdio;

    use onbeat::pool::Pool;
    use onbeat::process::Command;
    use onbeat::runtime::{self, Spawner};
    use onbeat::{blocking, fiber, time};
    use rustix::thread::{CapabilitySet, capabilities, sched_getcpu, set_capabilities};

    use super::*;

    /// How the kernel schedules a thread.
    #[derive(Clone, Debug, PartialEq, Eq)]
    struct Scheduling {
        cpus: String,
        policy: i32,
        priority: i32,
    }

    const NO_LOCKING: &str = "only pretends to lock memory";

    fn status(place: &str, name: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{place}/status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
    }

    fn of(place: &str) -> Scheduling {
        let stat = fs::read_to_string(format!("/proc/{place}/stat")).unwrap();
        let from_third: Vec<_> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
        let [priority, policy] = [40, 41].map(|field| from_third[field - 3].parse().unwrap());
        Scheduling { cpus: status(place, "Cpus_allowed_list:"), policy, priority }
    }

    fn mine() -> Scheduling {
        of("thread-self")
    }

    fn has_locked_memory() -> bool {
        status("self", "VmLck:") != "0 kB"
    }

    fn give_up(capability: CapabilitySet) {
        let mut sets = capabilities(None).unwrap();
        sets.effective.remove(capability);
        set_capabilities(None, sets).unwrap();
    }

    /// Pinned, and under `SCHED_FIFO` if `chrt` shows that the system allows it.
    fn most_allowed(cpu: usize) -> (runtime::Builder, Scheduling) {
        let (pinned, cpus) = (runtime::Builder::new().pin_to_cpu(cpu), cpu.to_string());
        let trial = std::process::Command::new("chrt").args(["--fifo", "3", "true"]).output();
        if trial.is_ok_and(|trial| trial.status.success()) {
            (pinned.sched_fifo(3), Scheduling { cpus, policy: libc::SCHED_FIFO, priority: 3 })
        } else {
            println!("SCHED_FIFO is not allowed here, so only the pin is checked");
            (pinned, Scheduling { cpus, ..mine() })
        }
    }

    #[test]
    fn the_thread_has_the_settings_for_as_long_as_the_runtime_lives() {
        in_child(|| {
            let (before, cpu) = (mine(), sched_getcpu());
            for loses_permission in [false, true] {
                let (settings, expected) = most_allowed(cpu);
                let runtime = settings.build().unwrap();
                assert_eq!(runtime.block_on(async { (time::sleep(MS).await, mine()).1 }), expected);
                let second = runtime::Builder::new().pin_to_cpu(cpu).build();
                assert_eq!(second.unwrap_err().kind(), ErrorKind::ResourceBusy);
                drop(real_runtime());
                assert_eq!(mine(), expected);
                if loses_permission {
                    give_up(CapabilitySet::SYS_NICE);
                }
                drop(runtime);
                assert_eq!(mine(), before);
            }
        });
    }

    #[test]
    fn helpers_workers_and_child_processes_inherit_nothing() {
        skip_under!(Qemu, "cannot report that `posix_spawn` found no program");
        in_child(|| {
            let (ordinary, dir) = (mine(), scratch());
            let cpus = std::thread::available_parallelism().unwrap().get();
            let (settings, expected) = most_allowed(sched_getcpu());
            let runtime = settings.build().unwrap();
            let pool = Pool::builder().build().unwrap();
            assert_eq!(pool.workers().len(), cpus);
            runtime.block_on(async {
                assert_eq!(blocking::run(mine).await.unwrap(), ordinary);
                file_with(&dir.path().join("file"), b"data").await.sync_all().await.unwrap();
                let mut cat = Command::new("cat");
                cat.stdin(Stdio::piped());
                for mut child in [cat.spawn().unwrap(), cat.spawn_async().await.unwrap()] {
                    assert_eq!(of(&child.id().to_string()), ordinary);
                    child.wait().await.unwrap();
                }
                assert!(Command::new("no such program").spawn().is_err());
            });
            assert_eq!(mine(), expected);

            // The kernel's workers for io_uring are among these, and choose their own CPUs.
            let me = rustix::thread::gettid().as_raw_pid().to_string();
            for thread in fs::read_dir("/proc/self/task").unwrap() {
                let id = thread.unwrap().file_name().into_string().unwrap();
                let (name, found) = (status(&id, "Name:"), of(&id));
                let is_kernels = name.starts_with("iou-") && found.policy == ordinary.policy;
                assert!(id == me || is_kernels || found == ordinary, "{name} has {found:?}");
            }
        });
    }

    #[test]
    fn each_worker_of_a_pool_can_have_its_own_settings() {
        in_child(|| {
            let (ordinary, cpu) = (mine(), sched_getcpu());
            let only_second =
                move |index| if index == 1 { most_allowed(cpu).0 } else { settings() };
            let pool = workers(2).runtime(only_second).build().unwrap();
            let found = pool.on_each(mine, Spawner::call).into_iter();
            let found: Vec<_> = found.map(|task| task.unwrap().join().unwrap()).collect();
            assert_eq!(found, [ordinary, most_allowed(cpu).1]);
        });
    }

    #[test]
    fn a_refusal_names_what_is_missing_and_changes_nothing() {
        skip_under!(Sanitizer, NO_LOCKING);
        in_child(|| {
            let (before, cpu) = (mine(), sched_getcpu());
            let assert_refused = |settings: runtime::Builder, kind, words: &[&str]| {
                let error = settings.lock_memory().build().unwrap_err();
                words.iter().for_each(|words| assert_mentions(&error, words));
                assert_eq!((error.kind(), mine()), (kind, before.clone()));
                assert!(!has_locked_memory());
            };
            for absent in [1023, usize::MAX] {
                let words = [&format!("CPU {absent}"), "cpuset"];
                assert_refused(settings().pin_to_cpu(absent), ErrorKind::InvalidInput, &words);
            }
            let bad_setting = most_allowed(cpu).0.blocking_threads(0);
            assert_refused(bad_setting, ErrorKind::InvalidInput, &["blocking_threads"]);

            let (allowed, denied) = (most_allowed(cpu).0, ErrorKind::PermissionDenied);
            let capable = capabilities(None).unwrap();
            give_up(CapabilitySet::IPC_LOCK);
            set_limit(libc::RLIMIT_MEMLOCK as _, 4096);
            assert_refused(allowed, denied, &["CAP_IPC_LOCK", "RLIMIT_MEMLOCK", "4096 bytes"]);

            set_capabilities(None, capable).unwrap();
            give_up(CapabilitySet::SYS_NICE);
            set_limit(libc::RLIMIT_RTPRIO as _, 0);
            let fifo = settings().pin_to_cpu(cpu).sched_fifo(7);
            assert_refused(fifo, denied, &["CAP_SYS_NICE", "RLIMIT_RTPRIO", "of 7, which is 0"]);
        });
    }

    #[test]
    fn fibers_run_in_locked_memory_whether_their_stacks_came_before_or_after() {
        skip_under!(Sanitizer, NO_LOCKING);
        in_child(|| {
            let [fixed, growing] = [settings().capacity(room_for(1)), settings()];
            for settings in [fixed, growing] {
                match settings.lock_memory().build() {
                    Ok(runtime) => {
                        let fiber = runtime.spawn_fiber(|| fiber::wait(time::sleep(MS))).unwrap();
                        runtime.block_on(fiber).unwrap().unwrap();
                        assert!(has_locked_memory());
                    }
                    Err(error) => {
                        assert!(!has_locked_memory());
                        assert_mentions(error, "CAP_IPC_LOCK");
                    }
                }
            }
        });
    }
}
