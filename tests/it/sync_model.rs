//! The semaphore and the channel against simple models, with waiters of every form and priority
//! that are cancelled at random, also between being served and running.

use std::cmp::Reverse;
use std::collections::VecDeque;

use onbeat::sync::{Semaphore, TryRecvError, TrySendError, channel};
use onbeat::{Priority, Runtime};
use proptest::collection::vec;
use proptest::strategy::Strategy;

use crate::support::*;

/// What to do, whom to do it to, a priority level, and whether to cancel a waiter straight after.
fn actions() -> impl Strategy<Value = Vec<(u8, usize, u8, bool)>> {
    vec((0..20_u8, 0..60_usize, 0..8_u8, proptest::bool::weighted(0.4)), 1..80)
}

struct Waiter {
    id: usize,
    amount: usize,
    form: Form,
    priority: Priority,
    handle: Handle,
}

/// Waiters in the order in which they should be served.
#[derive(Default)]
struct Line(VecDeque<Waiter>);

impl Line {
    fn join(&mut self, waiter: Waiter) {
        self.0.push_back(waiter);
        self.0.make_contiguous().sort_by_key(|waiter| Reverse(waiter.priority));
    }

    fn start(
        &mut self,
        runtime: &Runtime,
        (id, amount, form, priority): (usize, usize, Form, Priority),
        work: impl Future<Output = ()> + 'static,
    ) {
        let handle = runtime.enter(|| form.spawn_with(at(priority), work));
        self.join(Waiter { id, amount, form, priority, handle });
    }

    fn pick(&self, pick: usize) -> Option<usize> {
        // Half of the time the first, which is the one that gets served.
        pick.checked_rem(2 * self.0.len()).map(|index| index.saturating_sub(self.0.len()))
    }

    fn reprioritise(&mut self, pick: usize, priority: Priority) {
        if let Some(index) = self.pick(pick).filter(|&index| self.0[index].priority != priority) {
            let waiter = self.0.remove(index).unwrap();
            waiter.handle.task().set_priority(priority).unwrap();
            self.join(Waiter { priority, ..waiter });
        }
    }

    /// A fiber polls once more, so it may still be served: it stays, and its id is returned.
    fn cancel(&mut self, pick: usize) -> Option<usize> {
        let index = self.pick(pick)?;
        self.0[index].handle.cancel();
        if self.0[index].form == Form::Fiber {
            return Some(self.0[index].id);
        }
        self.0.remove(index);
        None
    }

    fn remove(&mut self, id: Option<usize>) {
        self.0.retain(|waiter| Some(waiter.id) != id);
    }
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

#[test]
fn the_semaphore_matches_its_model() {
    for_all(300, actions(), |actions| {
        let (runtime, semaphore, log) = (virtual_runtime(), leak(Semaphore::new(0)), Log::new());
        let (mut line, mut value) = (Line::default(), 0);
        for (id, (action, pick, priority, cancels)) in actions.into_iter().enumerate() {
            let (amount, priority, mut leaving) = (1 + pick % 4, level(priority), None);
            match action {
                0..9 => line.start(&runtime, (id, amount, Form::nth(pick), priority), async move {
                    semaphore.consume(amount).await;
                    log.push(id);
                }),
                9..11 => line.reprioritise(pick, priority),
                11..13 => {
                    let is_first = line.0.front().is_none_or(|it| it.priority < Priority::NORMAL);
                    let may_take = is_first && amount <= value;
                    assert_eq!(semaphore.try_consume(amount), may_take);
                    value -= if may_take { amount } else { 0 };
                }
                _ => {
                    let count = usize::from(action - 13);
                    semaphore.signal(count);
                    value += count;
                    leaving = cancels.then(|| line.cancel(pick)).flatten();
                }
            }
            runtime.run_until_idle();
            let mut served = Vec::new();
            for leaves in [None, leaving] {
                line.remove(leaves);
                while let Some(first) = line.0.pop_front_if(|first| first.amount <= value) {
                    value -= first.amount;
                    served.push(first.id);
                }
            }
            assert_eq!((sorted(log.take()), semaphore.value()), (sorted(served), value));
        }
    });
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Sent(usize),
    Refused(usize),
    Received { by: usize, message: Option<usize> },
}

#[derive(Default)]
struct Channel {
    capacity: usize,
    messages: VecDeque<usize>,
    senders: Line,
    receivers: Line,
    is_closed: bool,
}

impl Channel {
    /// The next thing that happens to a waiter.
    fn serve(&mut self) -> Option<Outcome> {
        let has_room = self.messages.len() < self.capacity;
        if let Some(sender) = self.senders.0.pop_front_if(|_| has_room || self.is_closed) {
            if self.is_closed {
                return Some(Outcome::Refused(sender.id));
            }
            self.messages.push_back(sender.id);
            return Some(Outcome::Sent(sender.id));
        }
        let has_news = self.is_closed || !self.messages.is_empty();
        let receiver = self.receivers.0.pop_front_if(|_| has_news)?;
        Some(Outcome::Received { by: receiver.id, message: self.messages.pop_front() })
    }

    fn try_send(&mut self, message: usize) -> Result<(), TrySendError<usize>> {
        if self.is_closed {
            return Err(TrySendError::Closed(message));
        } else if self.messages.len() == self.capacity {
            return Err(TrySendError::Full(message));
        }
        self.messages.push_back(message);
        Ok(())
    }

    fn try_recv(&mut self) -> Result<usize, TryRecvError> {
        let error = if self.is_closed { TryRecvError::Closed } else { TryRecvError::Empty };
        self.messages.pop_front().ok_or(error)
    }

    /// Only one kind of end ever waits.
    fn waiting(&mut self) -> &mut Line {
        if self.senders.0.is_empty() { &mut self.receivers } else { &mut self.senders }
    }
}

#[test]
fn the_channel_matches_its_model() {
    for_all(300, (1..4_usize, actions()), |(capacity, actions)| {
        let (runtime, (tx, rx), log) = (virtual_runtime(), leak(channel(capacity)), Log::new());
        let mut model = Channel { capacity, ..Channel::default() };
        for (id, (action, pick, priority, cancels)) in actions.into_iter().enumerate() {
            let waiter = (id, 1, Form::nth(pick), level(priority));
            match action {
                0..6 => model.senders.start(&runtime, waiter, async move {
                    let sent = tx.send(id).await;
                    log.push(sent.map_or_else(|it| Outcome::Refused(it.0), |()| Outcome::Sent(id)));
                }),
                6..12 => model.receivers.start(&runtime, waiter, async move {
                    log.push(Outcome::Received { by: id, message: rx.recv().await.ok() });
                }),
                12..15 => assert_eq!(tx.try_send(id), model.try_send(id)),
                15..18 => assert_eq!(rx.try_recv(), model.try_recv()),
                18 if pick < 10 => {
                    rx.close();
                    model.is_closed = true;
                }
                _ => model.waiting().reprioritise(pick, level(priority)),
            }
            let leaving = (action >= 12 && cancels).then(|| model.waiting().cancel(pick)).flatten();
            runtime.run_until_idle();
            let outcomes = std::iter::from_fn(|| model.serve()).collect();
            model.waiting().remove(leaving);
            assert_eq!((sorted(log.take()), rx.len()), (sorted(outcomes), model.messages.len()));
        }
    });
}
