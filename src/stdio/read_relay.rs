//! Relayed reads. The thread reads only when asked, and what it gets waits for the next call.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::task::{Context, Poll};

use super::relay::{CAPACITY, Relay, Shared};
use crate::io::Monitor;

pub(super) struct ReadRelay(Relay<ReadState>);

#[derive(Default)]
struct ReadState {
    /// The size of the read that the thread is asked for, until it has made it.
    wanted: Option<usize>,
    bytes: VecDeque<u8>,
    /// The end of the stream or an error. It is reported once, as a terminal can be read again.
    end: Option<io::Result<usize>>,
}

impl ReadRelay {
    pub(super) fn new(
        read: impl Fn(&mut [u8]) -> io::Result<usize> + Send + Sync + 'static,
    ) -> Self {
        Self(Relay::new("onbeat-read", move |shared| thread_main(shared, &read)))
    }

    /// Whether a read is under way, or its outcome has not been taken.
    pub(super) fn is_busy(&self) -> bool {
        self.0.has(|work| work.wanted.is_some() || !work.bytes.is_empty() || work.end.is_some())
    }

    /// `buf` must not be empty.
    pub(super) fn poll_read(&self, cx: &Context<'_>, buf: &mut [u8]) -> Poll<io::Result<usize>> {
        self.0.start()?.poll(cx, |Shared { work, .. }| {
            if !work.bytes.is_empty() {
                return Poll::Ready(work.bytes.read(buf));
            }
            if let Some(end) = work.end.take() {
                return Poll::Ready(end);
            }
            work.wanted.get_or_insert(buf.len().min(CAPACITY));
            Poll::Pending
        })
    }
}

fn thread_main(shared: &Monitor<Shared<ReadState>>, read: impl Fn(&mut [u8]) -> io::Result<usize>) {
    let mut buf = vec![0; CAPACITY];
    while let Some(wanted) =
        shared.block_until(
            |shared| if shared.is_closed { Some(None) } else { shared.work.wanted.map(Some) },
        )
    {
        let result = read(&mut buf[..wanted]);
        shared.update(|Shared { work, .. }| {
            work.wanted = None;
            match result {
                Ok(count @ 1..) => work.bytes.extend(&buf[..count]),
                end => work.end = Some(end),
            }
        });
    }
}
