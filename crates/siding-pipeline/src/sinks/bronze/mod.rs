//! The bronze sink: whole files in a folder or a bucket, one folder for each day.
//!
//! Rows gather in memory. A file that is full or old goes to the [`writer`]'s thread, which encodes it and stores it
//! in one step, so a failed attempt can simply be repeated and no reader meets half a file.

mod folder;
mod jsonl;
#[cfg(feature = "parquet")]
mod parquet;
mod row;
#[cfg(feature = "s3")]
mod s3;
mod settings;
#[cfg(test)]
mod tests;
mod writer;

use std::io;
use std::task::Waker;
use std::time::{Duration, Instant};

use bytes::Bytes;
use jiff::Timestamp;
use siding::sink::{Item, StreamSink, Ticket};
use siding_core::Failure;

use self::row::Row;
pub use self::settings::{Compression, Roll, S3, build};
use self::writer::{Sealed, Writer};

/// Records with scattered timestamps would otherwise hold a buffer for every day that they name.
const MAX_OPEN_FILES: usize = 64;

/// A kind of file.
trait Format: Send {
    fn extension(&self) -> &'static str;
    fn start(&self) -> Box<dyn Rows>;
}

/// The content of one file.
trait Rows: Send {
    /// Adds all of the row or none of it.
    fn push(&mut self, row: &Row<'_>) -> Result<(), Failure>;
    /// Before compression.
    fn bytes(&self) -> usize;
    fn encode(self: Box<Self>) -> io::Result<Vec<u8>>;
}

/// Where files go.
trait Store: Send {
    /// Blocks until the file is durable. It appears whole or not at all, and a second try may replace it.
    fn put(&mut self, name: &str, content: Bytes) -> Result<(), String>;
}

pub struct Bronze {
    format: Box<dyn Format>,
    values_are_json: bool,
    roll_bytes: usize,
    roll_age: Duration,
    /// Oldest first.
    open: Vec<OpenFile>,
    writer: Writer,
    /// Keeps the names of processes that share a folder apart.
    run: u64,
    files: u64,
}

struct OpenFile {
    day: i64,
    since: Instant,
    source_bytes: usize,
    rows: Box<dyn Rows>,
    tickets: Vec<Ticket>,
}

impl Bronze {
    fn new(format: Box<dyn Format>, store: Box<dyn Store>, roll: &Roll, values_are_json: bool) -> Self {
        Self {
            format,
            values_are_json,
            roll_bytes: roll.size.0 as usize,
            roll_age: roll.age.0,
            open: Vec::new(),
            writer: Writer::new(store),
            run: fastrand::u64(..),
            files: 0,
        }
    }

    fn seal(&mut self, index: usize) {
        let OpenFile { day, rows, tickets, .. } = self.open.remove(index);
        if tickets.is_empty() {
            return;
        }
        self.files += 1;
        let (date, now) = (row::date(day), Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
        let name = format!("date={date}/{now}-{:016x}-{:06}.{}", self.run, self.files, self.format.extension());
        self.writer.send(Sealed { name, rows, tickets });
    }
}

impl StreamSink for Bronze {
    fn open(&mut self, waker: Waker) -> io::Result<()> {
        self.writer.start(waker)
    }

    fn write(&mut self, ticket: Ticket, item: &Item<'_>) -> Result<(), Failure> {
        let row = Row::of(item, self.values_are_json);
        let day = row.day();
        let index = self.open.iter().rposition(|file| file.day == day).unwrap_or_else(|| {
            if self.open.len() == MAX_OPEN_FILES {
                self.seal(0);
            }
            let rows = self.format.start();
            self.open.push(OpenFile { day, since: Instant::now(), source_bytes: 0, rows, tickets: Vec::new() });
            self.open.len() - 1
        });
        let file = &mut self.open[index];
        file.rows.push(&row)?;
        file.tickets.push(ticket);
        file.source_bytes += item.record.size();
        if file.source_bytes.max(file.rows.bytes()) >= self.roll_bytes {
            self.seal(index);
        }
        Ok(())
    }

    fn poll(&mut self, durable: &mut Vec<Ticket>) {
        while self.open.first().is_some_and(|file| file.since.elapsed() >= self.roll_age)
            || self.open.iter().map(|file| file.rows.bytes()).sum::<usize>() > self.window_bytes()
        {
            self.seal(0);
        }
        self.writer.take_durable(durable);
    }

    fn flush(&mut self) {
        while !self.open.is_empty() {
            self.seal(0);
        }
    }

    /// One file fills while the one before it is stored.
    fn window_bytes(&self) -> usize {
        2 * self.roll_bytes
    }

    fn is_full(&self) -> bool {
        self.writer.unstored_bytes() >= self.window_bytes()
    }

    fn trouble(&self) -> Option<String> {
        self.writer.trouble()
    }
}
