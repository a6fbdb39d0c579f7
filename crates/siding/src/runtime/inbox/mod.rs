//! What people ask of a running pipeline through the ledger, and the keys that its letters hold.
//!
//! The `clerk` reads and writes the dead-letter topic and its ledger on a thread of its own. This is the driver's end.

mod books;
mod clerk;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::Waker;
use std::thread;
use std::time::Instant;

use siding_core::engine::{Assignment, Engine, KeyHash, LetterId, Replay, ReplayOutcome, Skip};
use siding_core::{Offset, TopicPartition};

use self::clerk::Clerk;
use super::{Error, no_thread};
use crate::Builder;

/// To the clerk.
enum News {
    Assigned(Assignment, TopicPartition),
    Released(Assignment),
    Ended(Assignment, LetterId, ReplayOutcome),
}

/// From the clerk.
enum Order {
    Hold(Assignment, Vec<(KeyHash, Offset)>),
    HoldsKnown(Assignment),
    Free(Assignment, Vec<(KeyHash, Offset)>),
    /// In source order. They enter their lanes together, so that a failure holds back all that follow it.
    Run(Assignment, Vec<Replay>),
    Skip(Assignment, Skip),
    Recorded(Assignment, usize),
    /// Having heard this much news, the clerk has nothing to run. `None` while it has.
    Idle(Option<u64>),
}

pub(super) struct Inbox {
    news: Sender<News>,
    told: u64,
    orders: Receiver<Order>,
    idle_after: Option<u64>,
    /// Behind records that an earlier owner left undelivered.
    early: VecDeque<(Assignment, Vec<Replay>)>,
}

impl Inbox {
    pub fn open(settings: &Builder, waker: &Waker) -> Result<Self, Error> {
        let ((news, heard), (sender, orders), waker) = (channel(), channel(), waker.clone());
        let send = move |order| {
            let _ = sender.send(order);
            waker.wake_by_ref();
        };
        let clerk = Clerk::new(settings, Box::new(send))?;
        thread::Builder::new().name("siding-clerk".into()).spawn(move || clerk.run(&heard)).map_err(no_thread)?;
        Ok(Self { news, told: 0, orders, idle_after: None, early: VecDeque::new() })
    }

    pub fn assigned(&mut self, assignment: Assignment, partition: TopicPartition) {
        self.tell(News::Assigned(assignment, partition));
    }

    pub fn released(&mut self, assignment: Assignment) {
        self.early.retain(|(own, _)| *own != assignment);
        self.tell(News::Released(assignment));
    }

    pub fn ended(&mut self, assignment: Assignment, letter: LetterId, outcome: ReplayOutcome) {
        self.tell(News::Ended(assignment, letter, outcome));
    }

    fn tell(&mut self, news: News) {
        self.told += 1;
        self.news.send(news).expect("the clerk outlives the inbox");
    }

    /// Whether no letter of this process's partitions is due or running.
    pub fn is_idle(&self) -> bool {
        self.idle_after == Some(self.told)
    }

    pub fn collect(&mut self, engine: &mut Engine, now: Instant) {
        for order in self.orders.try_iter() {
            match order {
                Order::Hold(at, keys) => keys.into_iter().for_each(|(key, offset)| engine.hold(at, key, offset)),
                Order::HoldsKnown(at) => engine.holds_known(at),
                Order::Free(at, keys) => keys.into_iter().for_each(|(key, last)| engine.free(at, key, last, now)),
                Order::Run(at, replays) if engine.position(at).is_some() => self.early.push_back((at, replays)),
                Order::Run(..) => {}
                Order::Skip(at, skip) => engine.skip(at, skip),
                Order::Recorded(at, outcomes) => engine.recorded(at, outcomes),
                Order::Idle(after) => self.idle_after = after,
            }
        }
        self.early.retain_mut(|(at, replays)| {
            let waits = replays.last().is_some_and(|last| !engine.may_replay(*at, last.record.offset));
            if !waits {
                replays.drain(..).for_each(|replay| engine.replay(*at, replay, now));
            }
            waits
        });
    }
}
