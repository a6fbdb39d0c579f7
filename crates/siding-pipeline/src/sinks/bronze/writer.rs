//! The thread that encodes and stores full files, one after another, for as long as each takes.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;
use siding::sink::Ticket;

use super::{Rows, Store};

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Sealed {
    pub name: String,
    pub rows: Box<dyn Rows>,
    pub tickets: Vec<Ticket>,
}

pub struct Writer {
    files: Sender<Sealed>,
    progress: Arc<Mutex<Progress>>,
    /// Of the files that were sent, until their tickets are taken.
    unstored_bytes: usize,
    unstarted: Option<(Box<dyn Store>, Receiver<Sealed>)>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Progress {
    durable: Vec<Ticket>,
    stored_bytes: usize,
    trouble: Option<String>,
}

impl Writer {
    pub fn new(store: Box<dyn Store>) -> Self {
        let (files, queue) = channel();
        Self { files, progress: Arc::default(), unstored_bytes: 0, unstarted: Some((store, queue)), thread: None }
    }

    pub fn start(&mut self, waker: Waker) -> io::Result<()> {
        if let Some((store, queue)) = self.unstarted.take() {
            let reporter = Reporter { progress: Arc::downgrade(&self.progress), waker };
            let work = move || store_all(store, queue, &reporter).unwrap_or_default();
            self.thread = Some(thread::Builder::new().name("bronze".into()).spawn(work)?);
        }
        Ok(())
    }

    pub fn send(&mut self, file: Sealed) {
        self.unstored_bytes += file.rows.bytes();
        // If the thread has ended, the tickets never become durable, and `trouble` says so.
        let _ = self.files.send(file);
    }

    pub fn unstored_bytes(&self) -> usize {
        self.unstored_bytes
    }

    pub fn take_durable(&mut self, durable: &mut Vec<Ticket>) {
        let mut progress = lock(&self.progress);
        durable.append(&mut progress.durable);
        self.unstored_bytes -= std::mem::take(&mut progress.stored_bytes);
    }

    pub fn trouble(&self) -> Option<String> {
        let has_ended = self.thread.as_ref().is_some_and(JoinHandle::is_finished);
        let trouble = lock(&self.progress).trouble.clone();
        trouble.or_else(|| has_ended.then(|| "the thread that writes files has died; restart the pipeline".to_owned()))
    }
}

struct Reporter {
    progress: Weak<Mutex<Progress>>,
    waker: Waker,
}

impl Reporter {
    /// `None` once the sink is gone.
    fn report(&self, change: impl FnOnce(&mut Progress)) -> Option<()> {
        let shared = self.progress.upgrade()?;
        change(&mut lock(&shared));
        self.waker.wake_by_ref();
        Some(())
    }

    fn trouble(&self, trouble: String) -> Option<()> {
        self.report(|progress| progress.trouble = Some(trouble))
    }
}

fn store_all(mut store: Box<dyn Store>, queue: Receiver<Sealed>, reporter: &Reporter) -> Option<()> {
    for Sealed { name, rows, tickets } in queue {
        let row_bytes = rows.bytes();
        let content = match rows.encode() {
            Ok(content) => Bytes::from(content),
            Err(error) => return reporter.trouble(format!("cannot encode {name}: {error}")),
        };
        let mut wait = FIRST_WAIT;
        while let Err(trouble) = store.put(&name, content.clone()) {
            reporter.trouble(trouble)?;
            thread::sleep(wait);
            wait = LONGEST_WAIT.min(wait * 2);
        }
        tracing::debug!(file = name, rows = tickets.len(), bytes = content.len(), "stored a file");
        reporter.report(|progress| {
            progress.durable.extend(tickets);
            progress.stored_bytes += row_bytes;
            progress.trouble = None;
        })?;
    }
    Some(())
}

fn lock(progress: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    progress.lock().unwrap_or_else(PoisonError::into_inner)
}
