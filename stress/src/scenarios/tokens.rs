//! A token's cancel reaches all who wait under it, on any worker, also while they are setting out.

use std::io;

use futures_util::future::{try_join, try_join_all};
use onbeat::task::CancelToken;
use onbeat::time;

use super::context::Lane;
use crate::chaos::Dice;
use crate::stats::{Event, Op};
use crate::supervisor::anywhere;

pub async fn tokens(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let root = CancelToken::new();
    let waiters = try_join_all((0..dice.size(6)).map(|_| {
        let root = root.clone();
        anywhere(dice, async move |dice: &Dice| {
            let descendant = || (0..dice.below(4)).fold(root.clone(), |token, _| token.child());
            while dice.race(Op::TokenWait, descendant().cancelled()).await.is_none() {}
            assert!(root.is_cancelled(), "a wait ended before the cancel");
            Ok(())
        })
    }));
    let cancel = async move |dice: &Dice| {
        time::sleep(dice.moment()).await;
        Event::TokenCancel.count();
        root.cancel();
        Ok(())
    };
    try_join(waiters, anywhere(dice, cancel)).await.map(drop)
}
