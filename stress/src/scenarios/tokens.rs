//! Cancelling a token wakes every task that waits on it or on a descendant, on any worker,
//! including a task that is just beginning to wait.

use std::io;

use futures_util::future::{try_join, try_join_all};
use onbeat::task::CancelToken;
use onbeat::time;

use super::context::Runner;
use crate::chaos::Chaos;
use crate::stats::{Op, Stat};
use crate::supervisor::run_on_any_worker;

pub async fn tokens(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let root = CancelToken::new();
    let waiters = try_join_all((0..chaos.size(6)).map(|_| {
        let root = root.clone();
        run_on_any_worker(chaos, async move |chaos: &Chaos| {
            let descendant = || (0..chaos.below(4)).fold(root.clone(), |token, _| token.child());
            while chaos.try_op(Op::TokenWait, descendant().cancelled()).await.is_none() {}
            assert!(root.is_cancelled(), "a wait ended before the cancel");
            Ok(())
        })
    }));
    let cancel = async move |chaos: &Chaos| {
        time::sleep(chaos.short_delay()).await;
        Stat::TokenCancel.count();
        root.cancel();
        Ok(())
    };
    try_join(waiters, run_on_any_worker(chaos, cancel)).await.map(drop)
}
