//! What happens to the dead-letter topic and its ledger while a replay runs.

use std::time::{Duration, Instant};

use siding_core::Offset;
use siding_core::letter::plan::Returns;
use siding_core::letter::{Extents, Hints, LetterSet, Parser};
use siding_kafka::{ErrorKind, Reader};

use crate::letters::topic::{self, GO_ON};
use crate::letters::{Control, Error, Ledger, LetterTopic, Result};

pub(super) struct Lookout<'a> {
    /// The letters that others have resolved since the plan was made.
    pub taken: LetterSet,
    pub returns: Returns,
    pub ledger: Ledger,
    reader: Reader,
    run: &'a str,
    topic: &'a str,
    /// Where letters that come back will be.
    unread: Extents,
    parser: Parser,
    looked_at: Instant,
}

impl<'a> Lookout<'a> {
    /// Reads the ledger to its end, which must come after fencing: only then can no other replay add to it.
    pub fn start(
        mut reader: Reader,
        topic: &'a str,
        mut ledger: Ledger,
        run: &'a str,
        hints: Hints,
        control: &Control,
    ) -> Result<Self> {
        let mut taken = LetterSet::default();
        ledger.read_to_end(&mut reader, control, |_, entry| {
            if entry.action.resolves() {
                taken.add(&entry.letters);
            }
        })?;
        let unread = match LetterTopic::describe(reader.admin(), topic) {
            // An archive can outlive its topic.
            Err(Error::Kafka(error)) if error.kind() == ErrorKind::UnknownTopic => Extents::new(),
            now => now?.extents.into_iter().map(|(partition, extent)| (partition, extent.end..Offset::MAX)).collect(),
        };
        let (returns, parser) = (Returns::default(), Parser::new(hints));
        Ok(Self { taken, returns, reader, ledger, run, topic, unread, parser, looked_at: Instant::now() })
    }

    /// Reads what is new, unless it did so within `recently`.
    pub fn look(&mut self, recently: Duration) -> Result<()> {
        if self.looked_at.elapsed() < recently {
            return Ok(());
        }
        self.ledger.resolutions = Default::default();
        self.ledger.read(&mut self.reader, |_, entry| {
            if entry.action.resolves() && entry.signature.run != self.run {
                self.taken.add(&entry.letters);
            }
        })?;
        let ends = topic::scan(&mut self.reader, &topic::ranges(self.topic, &self.unread), |at, record| {
            self.returns.observe(&self.parser.read(at.partition, &record));
            GO_ON
        })?;
        self.unread.values_mut().zip(ends).for_each(|(unread, end)| unread.start = end);
        self.looked_at = Instant::now();
        Ok(())
    }
}
