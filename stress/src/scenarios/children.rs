//! A child echoes what it is sent, and is waited for, killed or dropped.

use std::io;
use std::os::unix::process::ExitStatusExt;

use futures_util::future::try_join;
use onbeat::process::{Command, Stdio};

use super::context::{Lane, ensure};
use super::streams::transfer;
use super::transfer::End;
use crate::chaos::{Dice, retry};
use crate::stats::{Event, Op};
use crate::supervisor::anywhere;

pub async fn child(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let mut cat = Command::new("cat");
    cat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    cat.kill_on_drop(dice.one_in(2)).wait_on_thread(dice.one_in(4));
    let start = async || if dice.one_in(2) { cat.spawn() } else { cat.spawn_async().await };
    let mut child = dice.insist(Op::ChildStart, start).await?;
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("they are piped");

    let is_killed = match dice.below(6) {
        0 => {
            Event::EarlyClose.count();
            return Ok(());
        }
        fate => fate == 1,
    };
    if is_killed {
        retry(|| child.kill())?;
    }
    let wait = anywhere(dice, async move |dice: &Dice| {
        let status = dice.insist(Op::ChildWait, async || child.wait().await).await?;
        let is_right =
            if is_killed { status.signal() == Some(libc::SIGKILL) } else { status.success() };
        ensure(is_right, || format!("the child ended with {status}"))
    });
    if is_killed {
        return wait.await;
    }
    let echo = transfer(End::Pipe(stdin.into()), End::Pipe(stdout.into()), false, dice);
    try_join(echo, wait).await.map(drop)
}
