//! The loop that owns the engine.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use siding_core::engine::{Action, Engine, Memory, Settings, Spell};
use tokio::sync::oneshot;
use tokio::task::{coop, yield_now};

use super::finish_line::FinishLine;
use super::inbox::Inbox;
use super::journal::Journal;
use super::letter_writer::LetterWriter;
use super::membership::Membership;
use super::metrics::Vitals;
use super::outlet::{self, Outlet};
use super::preflight::Facts;
use super::steps::Stepper;
use super::worker::discard;
use super::{Error, Report, Until};
use crate::Builder;
use crate::sink::Sink;

const RETRY_UNREADABLE: Duration = Duration::from_secs(10);
/// With the brokers down, leaving the group never ends. They then find out by timeout.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Draining,
    Closing { deadline: Instant },
}

enum Next {
    Again,
    Wait(Instant),
    Done,
}

pub(super) struct Driver {
    engine: Engine,
    membership: Membership,
    stepper: Stepper,
    outlet: Box<dyn Outlet>,
    outlet_trouble: Spell,
    letters: LetterWriter,
    letter_topic: String,
    inbox: Inbox,
    finish_line: Option<FinishLine>,
    vitals: Arc<Vitals>,
    journal: Journal,
    stop: oneshot::Receiver<()>,
    phase: Phase,
    retry_unreadable_at: Instant,
    /// Of the partitions released at the end: their owed records, and how many of them could not be committed.
    owed: u64,
    uncommitted: usize,
}

impl Driver {
    pub async fn run(
        settings: Builder,
        sink: Sink,
        facts: Facts,
        until: Until,
        vitals: Arc<Vitals>,
        stop: oneshot::Receiver<()>,
    ) -> Result<Report, Error> {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let mut driver = Self::new(settings, sink, facts, until, vitals, stop, &waker)?;
        // A turn bounds its own work, and tokio's budget would only make it poll its calls twice.
        let result = coop::unconstrained(driver.turn_until_done()).await.and_then(|()| driver.report());
        driver.publish(Instant::now());
        discard(driver.membership);
        result
    }

    fn new(
        mut settings: Builder,
        sink: Sink,
        facts: Facts,
        until: Until,
        vitals: Arc<Vitals>,
        stop: oneshot::Receiver<()>,
        waker: &Waker,
    ) -> Result<Self, Error> {
        let outlet = outlet::open(sink, &settings.connection, waker)?;
        let engine = Settings {
            order: settings.order,
            capacity: outlet.capacity(),
            retry: settings.retry,
            if_unavailable: settings.dead_letters.if_unavailable,
            hold_key: settings.dead_letters.hold_key,
            memory: Memory::default(),
            seed: fastrand::u64(..),
        };
        let finish_line = (until == Until::Idle).then(|| FinishLine::new(&settings.group, &facts.extents));
        Ok(Self {
            engine: Engine::new(engine, Instant::now()),
            finish_line: finish_line.transpose()?,
            letters: LetterWriter::new(&settings, waker)?,
            inbox: Inbox::open(&settings, waker)?,
            letter_topic: settings.dead_letter_topic(),
            membership: Membership::join(&settings, facts.admin, facts.extents.into_keys(), waker)?,
            stepper: Stepper(settings.steps.take()),
            outlet,
            outlet_trouble: Spell::default(),
            vitals,
            journal: Journal::default(),
            stop,
            phase: Phase::Running,
            retry_unreadable_at: Instant::now() + RETRY_UNREADABLE,
            owed: 0,
            uncommitted: 0,
        })
    }

    async fn turn_until_done(&mut self) -> Result<(), Error> {
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            let next = poll_fn(|context| match self.turn(context, Instant::now()) {
                Ok(Next::Wait(deadline)) => {
                    if timer.deadline() != deadline.into() {
                        timer.as_mut().reset(deadline.into());
                    }
                    timer.as_mut().poll(context).map(|()| Ok(Next::Again))
                }
                next => Poll::Ready(next),
            });
            match next.await? {
                Next::Done => return Ok(()),
                // This lets the sink's own tasks and sockets have their turn.
                _ => yield_now().await,
            }
        }
    }

    fn turn(&mut self, context: &mut Context<'_>, now: Instant) -> Result<Next, Error> {
        let engine = &mut self.engine;
        self.membership.take_events(engine, now)?;
        self.membership.taken.drain(..).for_each(|(assignment, source)| self.inbox.assigned(assignment, source));
        self.inbox.collect(engine, now);
        self.outlet.collect(engine, context, now);
        self.letters.collect(engine, now);
        self.carry_out_actions(now)?;

        let engine = &mut self.engine;
        let records_wait = !engine.wants_records(now) || self.membership.fetch(engine, now);
        let mut again = self.outlet.feed(engine, &mut self.stepper, now);
        // A new call begins only when it is first polled.
        again |= self.outlet.collect(engine, context, now);
        again |= self.letters.feed(engine, &mut self.stepper, now);
        again |= self.advance_phase(context, now);
        if self.engine.tick(now) {
            self.look_around(now);
            again = true;
        }
        self.membership.commit(&mut self.engine, now);
        again |= self.carry_out_actions(now)?;

        Ok(match self.phase {
            Phase::Closing { deadline } if self.membership.is_closed || now >= deadline => Next::Done,
            _ if again || (records_wait && self.engine.wants_records(now)) => Next::Again,
            _ => {
                let deadline = self.engine.next_deadline(now);
                Next::Wait(self.outlet.next_deadline(now).map_or(deadline, |paced| paced.min(deadline)))
            }
        })
    }

    /// True if there were any.
    fn carry_out_actions(&mut self, now: Instant) -> Result<bool, Error> {
        let mut any = false;
        while let Some(action) = self.engine.next_action() {
            any = true;
            match action {
                Action::Pause(partition) => self.membership.pause(&partition),
                Action::FetchFrom(partition, offset) => self.membership.fetch_from(&partition, offset),
                Action::Refetch { assignment, source, offsets } => self.letters.refetch(assignment, source, offsets),
                Action::Dropped { source, offset, reason, problem } => {
                    tracing::error!(%reason, "dropped {source}:{offset}, whose dead letter was not written: {problem}");
                }
                Action::Record { assignment, letter, outcome } => self.inbox.ended(assignment, letter, outcome),
                Action::Abort(assignment) => self.outlet.abort(assignment),
                Action::Released { assignment, source, committed, owed } => {
                    if self.phase != Phase::Running {
                        self.owed += owed;
                        self.uncommitted += usize::from(!committed);
                    }
                    self.inbox.released(assignment);
                    self.membership.released(assignment, &source, now)?;
                }
            }
        }
        Ok(any)
    }

    /// True if the phase has changed.
    fn advance_phase(&mut self, context: &mut Context<'_>, now: Instant) -> bool {
        let stops = self.phase == Phase::Running && (self.is_told_to_stop(context) || self.is_idle(now));
        self.phase = match self.phase {
            Phase::Running if self.outlet.is_closed() => {
                self.membership.leave_at_once(&mut self.engine, now);
                Phase::Draining
            }
            Phase::Running if stops => {
                self.membership.leave(&mut self.engine, now);
                Phase::Draining
            }
            Phase::Draining if self.membership.is_empty() => {
                self.membership.close();
                Phase::Closing { deadline: now + CLOSE_PATIENCE }
            }
            _ => return false,
        };
        true
    }

    fn is_told_to_stop(&mut self, context: &mut Context<'_>) -> bool {
        let told = Pin::new(&mut self.stop).poll(context).is_ready();
        if told {
            tracing::info!("stopping: finishing what is in flight, and committing");
        }
        told
    }

    fn is_idle(&mut self, now: Instant) -> bool {
        let crossed = |line: &mut FinishLine| line.is_crossed(&self.engine, &self.membership, now);
        self.finish_line.as_mut().is_some_and(crossed) && self.letters.has_looked() && self.inbox.is_idle()
    }

    fn look_around(&mut self, now: Instant) {
        self.membership.notice_loss(&mut self.engine);
        if self.finish_line.as_ref().is_some_and(|line| line.is_in_sight(&self.engine, &self.membership)) {
            self.outlet.flush();
        }
        if now >= self.retry_unreadable_at {
            self.retry_unreadable_at = now + RETRY_UNREADABLE;
            self.engine.retry_unreadable();
        }
        self.publish(now);
    }

    fn publish(&mut self, now: Instant) {
        match self.outlet.trouble(now) {
            Some(problem) => self.outlet_trouble.fail(&problem, now),
            None => self.outlet_trouble.end(),
        };
        let mut status = self.engine.status(now);
        status.sink = status.sink.or_else(|| self.outlet_trouble.trouble(now));
        self.journal.note_status(&status, now);
        let last = matches!(self.phase, Phase::Closing { .. });
        self.journal.note_letters(self.engine.tallies(), &self.letter_topic, last, now);
        let readiness = match self.phase {
            Phase::Running if self.membership.has_joined => Ok(()),
            Phase::Running => Err("joining the group"),
            _ => Err("stopping"),
        };
        self.vitals.publish(status, self.engine.tallies(), readiness, now);
    }

    fn report(&self) -> Result<Report, Error> {
        if self.outlet.is_closed() {
            return Err(Error::Failed(self.outlet.trouble(Instant::now()).unwrap_or_default()));
        }
        if self.uncommitted > 0 {
            return Err(Error::Failed(format!(
                "the last commit of {} partitions did not go through; nothing is lost, but their next owner repeats some records",
                self.uncommitted
            )));
        }
        let lost = self.engine.status(Instant::now()).lost.iter().map(|(_, records)| records).sum();
        let mut report = Report { owed: self.owed, lost, ..Report::default() };
        for (_, tally) in self.engine.tallies() {
            report.delivered += tally.delivered;
            report.filtered += tally.filtered;
            report.dead_lettered += tally.dead_lettered.iter().sum::<u64>();
            report.dropped += tally.dropped;
        }
        Ok(report)
    }
}
