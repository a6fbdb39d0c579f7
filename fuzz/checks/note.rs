use std::time::Instant;

use siding_core::engine::note::Note;
use siding_core::engine::{Capacity, CommitResult, Engine, Memory, Order, Retry, Settings, Verdict};
use siding_core::{Record, TopicPartition};

/// A note without its checksum. One that is accepted reads back the same, and an engine can start from it.
pub fn note(data: &[u8]) -> bool {
    let text = [data, format!(" {:08x}", crc32fast::hash(data)).as_bytes()].concat();
    let committed = String::from_utf8_lossy(data).split(' ').nth(1).and_then(|offset| offset.parse().ok()).unwrap_or(0);
    let Some(note) = Note::decode(&text, committed, None) else { return false };
    let again = Note::decode(note.encode(None).as_bytes(), committed, None).expect("our own note is read");
    assert!(again == note || note.open.len() > 200);

    let settings = Settings {
        order: Order::Key,
        capacity: Capacity::Calls(1),
        retry: Retry::default(),
        if_unavailable: Default::default(),
        hold_key: false,
        memory: Memory::default(),
        seed: 0,
    };
    let now = Instant::now();
    let mut engine = Engine::new(settings, now);
    let assignment = engine.assigned(TopicPartition::new("source", 0), None, &note, now);
    engine.fetched(assignment, Record::new(note.resume_offset(), None, None, None, &[]), now);
    while let Some(commits) = engine.next_commit(now) {
        assert!(commits[0].offset >= committed);
        engine.committed([(assignment, CommitResult::Stored)], now);
        while let Some(ticket) = engine.next_attempt(now) {
            engine.attempted(ticket, Verdict::Delivered, now);
        }
    }
    engine.log_begins_at(assignment, 100);
    engine.status(now);
    true
}
