//! A second poller for each class of urgent descriptors.
//!
//! A poller reports in order of arrival, so an urgent descriptor can be behind thousands of others.
//! While the main poller is backlogged, the descriptors above the crowd are registered once more,
//! with a poller for their class, which the loop asks first. Until then, none of this makes a
//! system call.

use std::io;
use std::time::Duration;

use slab::Slab;

use super::scheduled_io::ScheduledIo;
use super::{CLASSES, EVENTS_PER_POLL};
use crate::sys::{Watch, Watched};
use crate::util::{Link, LinkedList};

/// How many descriptors one call registers.
const REGISTRATIONS: usize = EVENTS_PER_POLL / 2;

/// A descriptor's place here.
#[derive(Default)]
pub(super) enum Membership {
    /// Nobody has waited for it.
    #[default]
    None,
    /// In its class's list of those that only the main poller has.
    Listed {
        prev: Option<u32>,
        next: Option<u32>,
    },
    Registered(Option<Watch>),
}

#[derive(Default)]
struct Class {
    len: usize,
    head: Option<u32>,
    tail: Option<u32>,
    poll: Option<mio::Poll>,
}

#[derive(Default)]
pub(super) struct ClassPollers([Class; CLASSES]);

impl ClassPollers {
    /// Adds the descriptor at `index` to its class.
    pub(super) fn add(&mut self, slots: &mut Slab<ScheduledIo>, index: usize) {
        let class = &mut self.0[usize::from(slots[index].class)];
        class.len += 1;
        slots[index].membership = Membership::Listed { prev: None, next: None };
        List { class, slots }.push_back(index as u32);
    }

    pub(super) fn remove(&mut self, slots: &mut Slab<ScheduledIo>, index: usize) {
        let class = &mut self.0[usize::from(slots[index].class)];
        if let Membership::Listed { .. } = slots[index].membership {
            List { class, slots }.remove(index as u32);
        }
        match (std::mem::take(&mut slots[index].membership), &class.poll) {
            (Membership::None, _) => return,
            (Membership::Registered(Some(watch)), Some(poll)) => watch.stop(poll.registry()),
            _ => {}
        }
        class.len -= 1;
    }

    /// The least class that, with those below it, has enough descriptors to backlog a poller. It
    /// and those need no poller of their own.
    pub(super) fn crowd_class(&self) -> u8 {
        let mut total = 0;
        let is_crowd = |class: &Class| {
            total += class.len;
            total >= EVENTS_PER_POLL
        };
        self.0.iter().position(is_crowd).unwrap_or(CLASSES - 1) as u8
    }

    /// The classes above the crowd that have descriptors, most urgent first.
    pub(super) fn urgent_classes(&self) -> impl Iterator<Item = u8> + use<> {
        let has_any = self.0.each_ref().map(|class| class.len > 0);
        (self.crowd_class() + 1..CLASSES as u8).rev().filter(move |&it| has_any[usize::from(it)])
    }

    /// Takes one batch of the events of `class`, and says whether that has heard from all of its
    /// descriptors. After an error, only the main poller can.
    pub(super) fn poll(
        &mut self,
        class: u8,
        slots: &mut Slab<ScheduledIo>,
        events: &mut mio::Events,
    ) -> io::Result<bool> {
        events.clear();
        if !Watch::CAN_BE_DOUBLED {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let class = &mut self.0[usize::from(class)];
        let mut poll = class.poll.take().map_or_else(mio::Poll::new, Ok)?;
        let mut register = || {
            let Some(index) = class.head else { return Ok(()) };
            let slot = &slots[index as usize];
            let start = |interest| {
                Watch::start(poll.registry(), slot.descriptor, slot.key.token(), interest)
            };
            let watch = match slot.watch.as_ref().and(slot.watched_interests()).map(start) {
                Some(Ok(Watched::Yes(watch))) => Some(watch),
                // Other code may have closed a borrowed one.
                Some(Err(error)) if slot.is_owned => return Err(error),
                _ => None,
            };
            List { class, slots }.remove(index);
            slots[index as usize].membership = Membership::Registered(watch);
            Ok(())
        };
        let registered = (0..REGISTRATIONS).try_for_each(|_| register());
        let polled = registered.and_then(|()| poll.poll(events, Some(Duration::ZERO)));
        class.poll = Some(poll);
        polled.map(|()| class.head.is_none() && events.iter().count() < EVENTS_PER_POLL)
    }
}

struct List<'a> {
    class: &'a mut Class,
    slots: &'a mut Slab<ScheduledIo>,
}

impl LinkedList for List<'_> {
    type Node = u32;

    fn link(&self, link: Link<u32>) -> Option<u32> {
        match link {
            Link::Head => self.class.head,
            Link::Tail => self.class.tail,
            Link::Prev(index) | Link::Next(index) => match self.slots[index as usize].membership {
                Membership::Listed { prev, .. } if matches!(link, Link::Prev(_)) => prev,
                Membership::Listed { next, .. } => next,
                _ => None,
            },
        }
    }

    fn set_link(&mut self, link: Link<u32>, to: Option<u32>) {
        match link {
            Link::Head => self.class.head = to,
            Link::Tail => self.class.tail = to,
            Link::Prev(index) | Link::Next(index) => {
                if let Membership::Listed { prev, next } =
                    &mut self.slots[index as usize].membership
                {
                    *if matches!(link, Link::Prev(_)) { prev } else { next } = to;
                }
            }
        }
    }
}
