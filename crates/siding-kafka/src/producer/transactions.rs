//! Transactions. Every call blocks, for a bounded time.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use super::{LOOK_EVERY, Producer, writing_to};
use crate::admin::Operation;
use crate::ffi::{Client, Code, Step};
use crate::{Admin, Error, ErrorKind, Result};

const PATIENCE: Duration = Duration::from_secs(30);

impl Producer {
    /// Fences every earlier producer with this transactional id, and aborts its open transaction.
    pub fn init_transactions(&mut self) -> Result<()> {
        self.transact("start transactions", Client::init_transactions)
    }

    pub fn begin(&mut self) -> Result<()> {
        // An abort leaves the sequence numbers as they are, so the broker would refuse the next transaction too.
        if self.has_gap && self.fatal_error().is_none() {
            self.renew()?;
        }
        self.denial = OnceCell::new();
        self.transact("begin a transaction", |client, _| client.begin_transaction())
    }

    /// Waits for the transaction's records, and commits unless one failed. Their reports are kept for `poll`.
    /// After an error, `abort`. After a timeout, the transaction may have been committed.
    pub fn commit(&mut self) -> Result<()> {
        self.hold_reports()?;
        self.transact("commit a transaction", Client::commit_transaction).map_err(|error| {
            let mut failures = self.held.iter().filter_map(|delivery| delivery.result.as_ref().err());
            let cause = failures.find(|cause| cause.kind() != ErrorKind::NotSent);
            cause.filter(|_| error.kind() != ErrorKind::Fenced).cloned().unwrap_or(error)
        })
    }

    pub fn abort(&mut self) -> Result<()> {
        // What is withdrawn here needs no other explanation.
        self.denial.get_or_init(|| None);
        self.client.purge_unsent();
        self.hold_reports()?;
        self.transact("abort a transaction", Client::abort_transaction)
    }

    /// When a transaction may not write to one of its topics, librdkafka withdraws its records and names no topic.
    pub(super) fn denial(&self) -> Option<Error> {
        self.options.transactional_id.as_ref()?;
        let look_up = || {
            let names: Vec<&str> = self.topics.iter().map(|topic| &*topic.name).collect();
            let answers = Admin::new(&self.connection).and_then(|admin| admin.topics(&names)).ok()?;
            let (name, _) = names.iter().zip(answers).find(|(_, answer)| match answer {
                Ok(topic) => topic.allows(Operation::Write) == Some(false),
                Err(error) => error.kind() == ErrorKind::Denied,
            })?;
            Some(writing_to(name, Error::from_code(Code::TOPIC_DENIED, "")))
        };
        self.denial.get_or_init(look_up).clone()
    }

    fn renew(&mut self) -> Result<()> {
        let mut fresh = Self::new(&self.connection, &self.options)?;
        fresh.init_transactions()?;
        fresh.held = std::mem::take(&mut self.held);
        if let Some(waker) = self.client.observer().waker() {
            fresh.set_waker(waker);
        }
        *self = fresh;
        Ok(())
    }

    /// librdkafka ends a transaction only once its reports have been taken.
    fn hold_reports(&mut self) -> Result<()> {
        let mut reports = Vec::new();
        let flushed = self.flush(&mut reports);
        self.held = reports;
        flushed
    }

    fn transact(&self, action: &str, call: impl Fn(&Client, Duration) -> Step) -> Result<()> {
        let started = Instant::now();
        let result = loop {
            let holdup = match call(&self.client, LOOK_EVERY) {
                Step::Ended(result) => break result,
                Step::Pending(holdup) => holdup,
            };
            if let Err(error) = self.client.check_reachable(started) {
                break Err(error);
            } else if started.elapsed() >= PATIENCE {
                break Err(if holdup.kind() == ErrorKind::Timeout { self.client.timed_out(PATIENCE) } else { holdup });
            }
        };
        result.map_err(|error| {
            if error.kind() == ErrorKind::Denied
                && let Some(denial) = self.denial()
            {
                return denial;
            }
            let id = self.options.transactional_id.as_deref().unwrap_or_default();
            let error = self.fatal_error().unwrap_or(error);
            error.during(format_args!("{action} as `{id}`")).needing(format_args!("Write on transactional id `{id}`"))
        })
    }
}
