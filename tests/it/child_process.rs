//! Starting children, talking to them and waiting for them.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process;

use futures_lite::AsyncReadExt;
use futures_lite::future::{poll_once, zip};
use onbeat::process::{Child, Command, Stdio};
use onbeat::signal::Signal;
use onbeat::step::Step;
use onbeat::{fiber, time};

use crate::support::*;

fn sh(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

/// It runs until its input is closed.
fn cat() -> Command {
    let mut command = Command::new("cat");
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// Runs `test` in each task form, with each way to wait.
fn each_way<F: Future<Output = ()> + 'static>(test: impl Fn(bool) -> F) {
    for on_thread in [false, true] {
        on_real_clock(|_| test(on_thread));
    }
}

/// Returns once the process has been reaped by someone else.
fn await_reaping(id: u32) {
    use rustix::process::{Pid, WaitId, WaitIdOptions as Options, waitid};
    let pid = Pid::from_raw(id as i32).unwrap();
    let options = Options::EXITED | Options::NOHANG | Options::NOWAIT;
    wait_until("the child is reaped", || waitid(WaitId::Pid(pid), options).is_err());
}

#[test]
fn output_is_what_std_gives() {
    let script = r#"cat; head -c "$1" /dev/zero >&2; yes "$WORD" | head -c "$2"; pwd; exit "$3""#;
    let cases = (0..200_000_usize, 0..200_000_usize, 0..=255_u8, "[a-z ]{1,9}");
    for_all(12, cases, |(err, out, code, word)| {
        let args = ["-c", script, "sh", &err.to_string(), &out.to_string(), &code.to_string()];
        let mut oracle = process::Command::new("sh");
        let expected = oracle.args(args).env("WORD", &word).current_dir("/").output().unwrap();
        let mut command = Command::new("sh");
        command.args(args).env("WORD", &word).current_dir("/").wait_on_thread(code % 2 == 0);
        run_as(Form::nth(out), &real_runtime(), async move {
            assert!(command.output().await.unwrap() == expected);
        });
    });
}

#[test]
fn a_command_keeps_its_settings_between_runs() {
    on_real_clock(|_| async {
        let mut command = sh(r#"printf "$0$1"; printf oops >&2; exit 3"#);
        command.arg("").stderr(Stdio::null());
        assert_eq!(command.output().await.unwrap().status.code(), Some(3));
        assert!(command.spawn().unwrap().stdout.is_none());
        let output = command.arg("again").output().await.unwrap();
        assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"again"[..], &b""[..]));
        assert_mentions(format!("{command:?}"), "again");
    });
}

#[test]
fn status_does_not_hang_on_pipes_that_nobody_can_read() {
    each_way(|on_thread| async move {
        let mut command = sh("cat; exec head -c 1000000 /dev/zero");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).wait_on_thread(on_thread);
        assert_eq!(command.status().await.unwrap().signal(), Some(libc::SIGPIPE));
    });
}

#[test]
fn more_than_a_pipe_holds_goes_through_a_child() {
    each_way(|on_thread| async move {
        let mut child = cat().wait_on_thread(on_thread).spawn_async().await.unwrap();
        let (input, sent) = (child.stdin.take().unwrap(), &pattern(1 << 20));
        let send = async move { input.write_all(sent).await.unwrap() };
        let output = zip(send, child.wait_with_output()).await.1.unwrap();
        assert!(output.status.success() && output.stdout == *sent);
    });
}

#[test]
fn a_fiber_talks_to_a_child_in_lines() {
    let runtime = real_runtime();
    let talk = runtime.spawn_fiber(|| {
        let mut child = cat().spawn()?;
        let mut lines = BufReader::new(fiber::Io::new(child.stdout.take().unwrap())).lines();
        for word in ["one", "two"] {
            writeln!(fiber::Io::new(child.stdin.as_ref().unwrap()), "{word}")?;
            assert_eq!(lines.next().unwrap()?, word);
        }
        fiber::wait(child.wait())?
    });
    assert!(runtime.block_on(talk.unwrap()).unwrap().unwrap().success());
}

#[test]
fn a_step_waits_for_a_child_that_it_can_still_kill() {
    for on_thread in [false, true] {
        let (runtime, status) = (real_runtime(), shared(None));
        let mut child = cat().wait_on_thread(on_thread).spawn().unwrap();
        let step = runtime.spawn_step(move |cx| {
            if cx.output::<std::io::Result<()>>().transpose()?.is_some() {
                status.set(child.try_wait()?);
                return Ok(Step::Done);
            }
            if cx.timed_out() {
                assert_eq!(child.try_wait()?, None);
                child.kill()?;
            } else {
                cx.wait_for(MS);
            }
            cx.wait_on(child.exited())?;
            Ok(Step::Wait)
        });
        runtime.block_on(join(step.unwrap()));
        assert_eq!(status.get().unwrap().signal(), Some(libc::SIGKILL));
    }
}

#[test]
fn a_cancelled_wait_leaves_the_child_to_be_waited_for_again() {
    each_way(|on_thread| async move {
        let mut command = sh("read code; exit $code");
        let mut child = command.stdin(Stdio::piped()).wait_on_thread(on_thread).spawn().unwrap();
        let input = child.stdin.take().unwrap();
        for _ in 0..3 {
            assert!(time::timeout(MS, child.wait()).await.is_err());
        }
        input.write_all(b"7\n").await.unwrap();
        assert_eq!(child.wait().await.unwrap().code(), Some(7));
        assert_eq!(child.wait().await.unwrap().code(), Some(7));
        child.exited().await.unwrap();
    });
}

#[test]
fn a_child_lives_on_when_the_task_that_waits_for_it_is_cancelled() {
    each_way(|on_thread| async move {
        let mut child = cat().wait_on_thread(on_thread).spawn().unwrap();
        let (input, child) =
            (child.stdin.take(), std::rc::Rc::new(onbeat::sync::Mutex::new(child)));
        for form in Form::ALL {
            let shared = child.clone();
            let waiter = form.spawn(async move { _ = shared.lock().await.wait().await });
            while child.try_lock().is_some() {
                onbeat::task::yield_now().await;
            }
            waiter.cancel();
            join_cancelled(waiter).await;
        }
        let mut child = child.lock().await;
        assert!(child.try_wait().unwrap().is_none());
        drop(input);
        assert!(child.wait().await.unwrap().success());
    });
}

#[test]
fn a_signal_reaches_a_running_child_and_nothing_after_it() {
    each_way(|on_thread| async move {
        let mut child = cat().wait_on_thread(on_thread).spawn().unwrap();
        assert_eq!(child.signal(Signal::from_raw(-1)).unwrap_err().kind(), ErrorKind::InvalidInput);
        let exited = child.exited();
        child.signal(Signal::TERMINATE).unwrap();
        assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGTERM));
        exited.await.unwrap();
        child.kill().unwrap();
        assert_eq!(child.try_wait().unwrap().unwrap().signal(), Some(libc::SIGTERM));
    });
}

#[test]
fn many_children_each_give_their_own_status() {
    real_runtime().block_on(async {
        join_all(Vec::from_iter((0..60).map(|code| {
            Form::nth(code as usize).spawn(async move {
                let mut command = sh(&format!("exit {code}"));
                let status = command.wait_on_thread(code % 2 == 0).status().await.unwrap();
                assert_eq!(status.code(), Some(code));
            })
        })))
        .await
    });
}

#[test]
fn a_failed_start_names_the_program_and_the_directory() {
    skip_under!(Qemu, "cannot report that `posix_spawn` found no program");
    on_real_clock(|_| async {
        let error = Command::new("/no/such/program").spawn().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert_mentions(error, "/no/such/program");
        assert_mentions(sh("").current_dir("/no/dir").status().await.unwrap_err(), "/no/dir");
        assert_eq!(sh("\0").output().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    });
}

#[test]
#[allow(clippy::zombie_processes)]
fn a_child_that_other_code_started_can_be_waited_for() {
    on_real_clock(|_| async {
        let start = || {
            let mut command = process::Command::new("sh");
            command.args(["-c", "echo hi; exit 5"]).stdout(Stdio::piped()).spawn().unwrap()
        };
        let output = Child::from_std(start()).unwrap().wait_with_output().await.unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(5), &b"hi\n"[..]));

        let mut waited_for = start();
        let status = waited_for.wait().unwrap();
        assert_eq!(Child::from_std(waited_for).unwrap().wait().await.unwrap(), status);

        let by_number = start();
        assert_eq!(Child::from_id(by_number.id()).unwrap().wait().await.unwrap(), status);
        for id in [0, process::id(), u32::MAX] {
            assert_eq!(Child::from_id(id).unwrap_err().raw_os_error(), Some(libc::ECHILD));
        }
    });
}

#[test]
fn a_child_that_other_code_reaped_is_an_error_and_not_a_hang() {
    each_way(|on_thread| async move {
        let mut child = cat().wait_on_thread(on_thread).spawn().unwrap();
        let exited = child.exited();
        child.stdin = None;
        assert!(unix::reap(child.id()).success());
        exited.await.unwrap();
        assert_eq!(child.wait().await.unwrap_err().raw_os_error(), Some(libc::ECHILD));
    });
}

#[test]
fn a_child_outlives_its_handle_and_its_runtime_and_is_reaped() {
    for on_thread in [false, true] {
        each_form(|form| {
            let runtime = real_runtime();
            let mut child = cat().wait_on_thread(on_thread).spawn().unwrap();
            let (id, input, output) = (child.id(), child.stdin.take(), child.stdout.take());
            form.spawn_on(&runtime, async move { _ = child.wait().await });
            runtime.run_until_idle();
            drop(runtime);

            real_runtime().block_on(async {
                input.unwrap().write_all(b"alive").await.unwrap();
                let mut echo = String::new();
                output.unwrap().read_to_string(&mut echo).await.unwrap();
                assert_eq!(echo, "alive");
            });
            await_reaping(id);
        });
    }
}

#[test]
fn kill_on_drop_ends_the_child_of_a_cancelled_task() {
    each_form(|form| {
        let runtime = real_runtime();
        let mut child = cat().kill_on_drop(true).spawn().unwrap();
        let (id, _open_input) = (child.id(), child.stdin.take());
        let waiter = form.spawn_on(&runtime, async move { _ = child.wait().await });
        runtime.run_until_idle();
        waiter.cancel();
        runtime.block_on(join_cancelled(waiter));
        await_reaping(id);
    });
}

#[test]
fn a_cancelled_start_leaves_no_child_and_a_usable_command() {
    on_real_clock(|_| async {
        let (mut held, holder) = onbeat::io::pipe::pipe().unwrap();
        let mut command = sh("exec sleep ${1:-1000}");
        command.stdout(holder.into_std().unwrap());
        for delay in 0..20 {
            let mut start = Box::pin(command.spawn_async());
            let mut child = poll_once(&mut start).await;
            time::sleep(delay * 50 * US).await;
            child.iter_mut().flatten().for_each(|child| child.kill().unwrap());
        }
        assert!(command.args(["sh", "0"]).status().await.unwrap().success());
        drop(command);
        // The pipe ends only when every child that had it has gone.
        assert_eq!(held.read_to_end(&mut Vec::new()).await.unwrap(), 0);
    });
}

#[test]
#[allow(unsafe_code)]
fn other_tasks_run_while_a_child_is_slow_to_start() {
    on_real_clock(|form| async move {
        let (gate, mut opener) = std::io::pipe().unwrap();
        let mut command = sh("");
        let pass_gate = move || Ok(rustix::io::read(&gate, &mut [0]).map(drop)?);
        // SAFETY: the closure makes one system call.
        unsafe { command.as_std_mut().pre_exec(pass_gate) };
        form.spawn(async move { opener.write_all(&[0]).unwrap() });
        assert!(command.status().await.unwrap().success());
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_inherits_no_descriptor_mask_or_ignored_signal() {
    const PROBES: [&[&str]; 2] =
        [&["ls", "/proc/self/fd"], &["grep", "^Sig[BI]", "/proc/self/status"]];
    in_child(|| {
        // A shell starts its background jobs with Ctrl-C ignored.
        crate::signal::set_handler(Signal::INTERRUPT, libc::SIG_DFL);
        let probe = |words: &[&str]| {
            let mut command = process::Command::new(words[0]);
            command.args(&words[1..]).stdout(Stdio::piped());
            command
        };
        let pristine = PROBES.map(|words| probe(words).output().unwrap().stdout);
        real_runtime().block_on(async {
            let _signals =
                onbeat::signal::Listener::new([Signal::INTERRUPT, Signal::PIPE]).unwrap();
            let _io = (pair(), listen(), onbeat::stdio::stdout(), onbeat::stdio::stdin());
            let mut other = cat().spawn().unwrap();
            assert!(time::timeout(MS, other.exited()).await.is_err());
            for (words, pristine) in PROBES.into_iter().zip(pristine) {
                let mut command = Command::from(probe(words));
                assert_eq!(command.output().await.unwrap().stdout, pristine);
                let child = command.stdout(Stdio::piped()).spawn().unwrap();
                assert_eq!(child.wait_with_output().await.unwrap().stdout, pristine);
            }
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_thread_waits_only_if_there_is_no_descriptor() {
    in_child(|| {
        let runtime = real_runtime();
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let mut children = [false, true, false].map(|it| cat().wait_on_thread(it).spawn().unwrap());
        let before = threads();
        drop(children[0].exited());
        assert_eq!(threads(), before);
        drop(children[1].exited());
        assert_eq!(threads(), before + 1);
        limit_descriptors(3);
        drop(children[2].exited());
        limit_descriptors(1024);
        assert_eq!(threads(), before + 2);
        for child in &mut children {
            assert!(runtime.block_on(child.wait()).unwrap().success());
        }
    });
}

const _: fn(&mut Command, Child) = |command, mut child| {
    fn crosses_threads(_: impl Send + Sync) {}
    crosses_threads(command.output());
    crosses_threads(command.status());
    crosses_threads(child.wait());
    crosses_threads(child.wait_with_output());
};
