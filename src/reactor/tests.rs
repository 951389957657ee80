//! The table, on real sockets, against a list of who waits for what.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use fastrand::Rng;

use super::Interest;
use super::scheduled_io::IoKey;
use super::table::Table;
use crate::util::WaitKey;

struct Distinct;

impl Wake for Distinct {
    fn wake(self: Arc<Self>) {
        unreachable!("the table only queues wakers");
    }
}

struct Socket {
    ours: UnixStream,
    peer: UnixStream,
    key: Option<IoKey>,
    /// Oldest first.
    waiters: Vec<(Option<WaitKey>, Waker)>,
}

impl Socket {
    fn new() -> Self {
        let (ours, peer) = UnixStream::pair().unwrap();
        Self { ours, peer, key: None, waiters: Vec::new() }
    }
}

#[test]
fn each_waiter_fires_once_in_order_and_only_for_its_own_descriptor() {
    for seed in 0..30 {
        let (mut rng, mut poll) = (Rng::with_seed(seed), mio::Poll::new().unwrap());
        let mut table = Table::new(Arc::new(poll.registry().try_clone().unwrap()));
        let (mut sockets, mut events) =
            ([(); 4].map(|()| Socket::new()), mio::Events::with_capacity(8));
        let mut stale_keys = Vec::new();
        for _ in 0..300 {
            let socket = &mut sockets[rng.usize(..4)];
            let key = table.watch(socket.ours.as_raw_fd(), Interest::Read).unwrap();
            assert!(*socket.key.get_or_insert(key) == key, "seed {seed}");
            let waker = Waker::from(Arc::new(Distinct));
            let mut expected = Vec::new();
            match (rng.u8(..9), socket.waiters.len()) {
                (0..2, _) | (_, 0) => {
                    let wait = table.add_waiter(key, Interest::Read, 0, waker.clone());
                    socket.waiters.push((Some(wait), waker));
                }
                (2..5, len) => {
                    let known = &socket.waiters[rng.usize(..len)];
                    let is_repeat = known.0.is_none() && rng.bool();
                    let waker = if is_repeat { known.1.clone() } else { waker };
                    let is_task = if seed % 2 == 0 { |_: &_| true } else { |_: &_| false };
                    let unused =
                        table.add_keyless_waiter(key, Interest::Read, 0, waker.clone(), is_task);
                    assert_eq!(unused.is_some(), is_repeat, "seed {seed}");
                    socket.waiters.extend((!is_repeat).then_some((None, waker)));
                }
                (5..7, len) => {
                    let index = rng.usize(..len);
                    if let Some(wait) = socket.waiters[index].0 {
                        let cancelled = table.cancel(key, Interest::Read, wait).unwrap();
                        assert!(
                            cancelled.will_wake(&socket.waiters.remove(index).1),
                            "seed {seed}"
                        );
                        stale_keys.push((key, wait));
                    }
                }
                (action, _) => {
                    socket.peer.write_all(b"x").unwrap();
                    poll.poll(&mut events, Some(Duration::from_secs(10))).unwrap();
                    socket.ours.read_exact(&mut [0]).unwrap();
                    expected = std::mem::take(&mut socket.waiters);
                    stale_keys
                        .extend(expected.iter().filter_map(|(wait, _)| Some((key, (*wait)?))));
                    if action == 8 {
                        // Its event is then stale, and must not reach the slot's next descriptor.
                        table.remove(key);
                        *socket = Socket::new();
                        let key = table.watch(socket.ours.as_raw_fd(), Interest::Read).unwrap();
                        let wait = table.add_waiter(key, Interest::Read, 0, waker.clone());
                        (socket.key, socket.waiters) = (Some(key), vec![(Some(wait), waker)]);
                    }
                    for event in &events {
                        table.dispatch(event);
                    }
                    while table.unwoken_class().is_some() {
                        table.fire_more();
                    }
                }
            }

            for (_, waker) in expected {
                assert!(table.waiters.pop_fired().unwrap().will_wake(&waker), "seed {seed}");
            }
            assert!(!table.waiters.has_fired(), "seed {seed}");
            assert_eq!(table.waiters.len(), sockets.iter().map(|it| it.waiters.len()).sum());
            assert_eq!(table.len(), sockets.iter().filter(|it| it.key.is_some()).count());
            if let Some(&(key, wait)) = rng.choice(&stale_keys) {
                assert!(table.cancel(key, Interest::Read, wait).is_none(), "seed {seed}");
            }
        }
    }
}
