//! A child echoes what it is sent, and is waited for, killed or dropped.

use std::io;
use std::os::unix::process::ExitStatusExt;

use futures_util::future::try_join;
use onbeat::process::{Command, Stdio};

use super::context::{Runner, ensure};
use super::streams::transfer;
use super::transfer::End;
use crate::chaos::{Chaos, retry};
use crate::stats::{Op, Stat};
use crate::supervisor::run_on_any_worker;

pub async fn child(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let mut cat = Command::new("cat");
    cat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    cat.kill_on_drop(chaos.one_in(2)).wait_on_thread(chaos.one_in(4));
    let start = async || if chaos.one_in(2) { cat.spawn() } else { cat.spawn_async().await };
    let mut child = chaos.retry_io(Op::ChildStart, start).await?;
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("they are piped");

    let is_killed = match chaos.below(6) {
        0 => {
            Stat::EarlyClose.count();
            return Ok(());
        }
        choice => choice == 1,
    };
    if is_killed {
        retry(|| child.kill())?;
    }
    let wait = run_on_any_worker(chaos, async move |chaos: &Chaos| {
        let status = chaos.retry_io(Op::ChildWait, async || child.wait().await).await?;
        let is_right =
            if is_killed { status.signal() == Some(libc::SIGKILL) } else { status.success() };
        ensure(is_right, || format!("the child ended with {status}"))
    });
    if is_killed {
        return wait.await;
    }
    let echo = transfer(End::Pipe(stdin.into()), End::Pipe(stdout.into()), false, chaos);
    try_join(echo, wait).await.map(drop)
}
