//! Children, console events and the standard streams on Windows.
#![allow(unsafe_code)]

use std::os::windows::process::CommandExt;
use std::{env, thread};

use futures_lite::future::zip;
use futures_lite::{AsyncBufReadExt, StreamExt, io};
use onbeat::process::{Command, Stdio};
use onbeat::signal::{Listener, Signal};
use onbeat::{stdio, time};
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, GenerateConsoleCtrlEvent,
    SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP;

use crate::support::*;

/// A command that runs the calling test again, where this call runs `body` and exits with 7.
fn again(body: impl Future<Output = ()>) -> Command {
    const IS_CHILD: &str = "ONBEAT_TEST_AGAIN";
    if env::var_os(IS_CHILD).is_some() {
        real_runtime().block_on(body);
        std::process::exit(7);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", thread::current().name().unwrap(), "--nocapture", "--include-ignored"])
        .env(IS_CHILD, "1");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

#[test]
fn bytes_go_through_a_child_whose_wait_was_cancelled() {
    each_form(|form| {
        let mut cat = again(async {
            io::copy(stdio::stdin(), stdio::stderr()).await.unwrap();
        });
        run_as(form, &real_runtime(), async move {
            let mut child = cat.spawn_async().await.unwrap();
            let (input, sent) = (child.stdin.take().unwrap(), &pattern(300_000));
            assert!(time::timeout(MS, child.wait()).await.is_err());
            let send = async move { input.write_all(sent).await.unwrap() };
            let output = zip(send, child.wait_with_output()).await.1.unwrap();
            assert!(output.status.code() == Some(7) && output.stderr == *sent);
        });
    });
}

#[test]
fn a_read_of_a_silent_stdin_times_out_and_the_program_exits() {
    let mut impatient = again(async {
        assert!(time::timeout(MS, stdio::stdin().read(&mut [0])).await.is_err());
    });
    let mut child = impatient.spawn().unwrap();
    real_runtime().block_on(child.exited()).unwrap();
    assert_eq!(child.try_wait().unwrap().unwrap().code(), Some(7));
}

#[test]
fn a_killed_child_ends() {
    let mut child = again(std::future::pending()).spawn().unwrap();
    child.kill().unwrap();
    assert!(!real_runtime().block_on(child.wait()).unwrap().success());
}

#[test]
#[ignore = "needs a console, which a test runner may lack"]
fn a_console_event_is_heard() {
    let mut listening = again(async {
        let listener = Listener::new([Signal::INTERRUPT, Signal::BREAK]).unwrap();
        stdio::stderr().write_all(b"listening\n").await.unwrap();
        assert_eq!(listener.recv().await.unwrap().signal, Signal::BREAK);
    });
    listening.as_std_mut().creation_flags(CREATE_NEW_PROCESS_GROUP);
    real_runtime().block_on(async {
        let mut child = listening.spawn().unwrap();
        let mut lines = io::BufReader::new(child.stderr.take().unwrap()).lines();
        assert_eq!(lines.next().await.unwrap().unwrap(), "listening");
        // SAFETY: this touches no memory. The group is the child's alone.
        let sent = unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, child.id()) };
        assert_ne!(sent, 0, "{}", io::Error::last_os_error());
        assert_eq!(child.wait().await.unwrap().code(), Some(7));
    });
}

/// Calls the console's handlers on a new thread, as the system does.
fn deliver_event(event: u32) -> thread::JoinHandle<u32> {
    // SAFETY: the names end in nulls, and the routine has the type of a thread's start.
    let routine: extern "system" fn(usize) -> u32 = unsafe {
        let library = GetModuleHandleA(c"kernel32.dll".as_ptr().cast());
        std::mem::transmute(GetProcAddress(library, c"CtrlRoutine".as_ptr().cast()).unwrap())
    };
    thread::spawn(move || routine(event as usize))
}

#[test]
fn each_console_event_is_its_signal_and_a_closing_console_leaves_time_to_clean_up() {
    in_child(|| {
        let events = [
            (CTRL_BREAK_EVENT, Signal::BREAK),
            (CTRL_C_EVENT, Signal::INTERRUPT),
            (CTRL_CLOSE_EVENT, Signal::HANGUP),
        ];
        // SAFETY: this touches no memory. It undoes a parent's order to ignore Ctrl-C.
        unsafe { SetConsoleCtrlHandler(None, 0) };
        for (event, signal) in events {
            let listener = Listener::new([signal]).unwrap();
            let handler = deliver_event(event);
            assert_eq!(real_runtime().block_on(listener.recv()).unwrap().signal, signal);
            if signal != Signal::HANGUP {
                handler.join().unwrap();
            } else {
                thread::sleep(10 * MS);
                assert!(!handler.is_finished());
            }
        }
    });
}
