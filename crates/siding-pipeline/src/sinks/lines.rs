//! JSON Lines. A thread writes one chunk while the next fills, so one sync covers all that arrived during the last.

use std::io;
use std::mem;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use siding::sink::{Item, StreamSink, Ticket};
use siding_core::Failure;

use super::target::Target;
use crate::json;

const RETRY_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Chunk {
    lines: Vec<u8>,
    tickets: Vec<Ticket>,
}

enum News {
    Written(Chunk),
    Failing(String),
    Closed,
}

pub struct Lines {
    /// The thread's share, until it starts.
    writer: Option<Writer>,
    chunks: Sender<Chunk>,
    news: Receiver<News>,
    filling: Chunk,
    /// The other chunk, unless the thread has it.
    spare: Option<Chunk>,
    trouble: Option<String>,
    closed: bool,
}

impl Lines {
    pub fn new(target: Target) -> Self {
        let ((chunks, to_write), (tell, news)) = (mpsc::channel(), mpsc::channel());
        let writer = Some(Writer { target, chunks: to_write, news: tell });
        Self {
            writer,
            chunks,
            news,
            filling: Chunk::default(),
            spare: Some(Chunk::default()),
            trouble: None,
            closed: false,
        }
    }
}

impl StreamSink for Lines {
    fn open(&mut self, waker: Waker) -> io::Result<()> {
        let Some(mut writer) = self.writer.take() else { return Ok(()) };
        writer.target.open().map_err(|error| io::Error::new(error.kind(), writer.target.describe(&error)))?;
        thread::Builder::new().name("siding-lines".into()).spawn(move || writer.run(&waker)).map(drop)
    }

    fn write(&mut self, ticket: Ticket, item: &Item<'_>) -> Result<(), Failure> {
        json::write_on_one_line(&mut self.filling.lines, item.value())?;
        self.filling.lines.push(b'\n');
        self.filling.tickets.push(ticket);
        Ok(())
    }

    fn poll(&mut self, durable: &mut Vec<Ticket>) {
        for news in self.news.try_iter() {
            match news {
                News::Failing(why) => self.trouble = Some(why),
                News::Closed => self.closed = true,
                News::Written(mut chunk) => {
                    durable.append(&mut chunk.tickets);
                    chunk.lines.clear();
                    (self.spare, self.trouble) = (Some(chunk), None);
                }
            }
        }
        if !self.filling.tickets.is_empty()
            && let Some(spare) = self.spare.take()
            && self.chunks.send(mem::replace(&mut self.filling, spare)).is_err()
        {
            (self.trouble, self.closed) = (Some("the thread that writes has ended".into()), true);
        }
    }

    fn window_bytes(&self) -> usize {
        8 << 20
    }

    fn trouble(&self) -> Option<String> {
        self.trouble.clone()
    }

    fn is_closed(&self) -> bool {
        self.closed
    }
}

struct Writer {
    target: Target,
    chunks: Receiver<Chunk>,
    news: Sender<News>,
}

impl Writer {
    /// Ends when the sink is dropped.
    fn run(mut self, waker: &Waker) {
        let tell = |news| {
            let _ = self.news.send(news);
            waker.wake_by_ref();
        };
        for chunk in &self.chunks {
            let mut unwritten = &chunk.lines[..];
            while let Err(error) = self.target.append(&mut unwritten) {
                tell(News::Failing(self.target.describe(&error)));
                if error.kind() == io::ErrorKind::BrokenPipe {
                    return tell(News::Closed);
                }
                // No chunk comes while this one is out, so this is a sleep that a drop cuts short.
                if let Err(RecvTimeoutError::Disconnected) = self.chunks.recv_timeout(RETRY_EVERY) {
                    return;
                }
            }
            tell(News::Written(chunk));
        }
    }
}
