//! What the registry has said of each schema id, within a fixed budget.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use siding_core::{Failure, Fault};

use super::frame::SchemaId;
use super::schema::Schema;

const MAX_ENTRIES: usize = 1000;
const MAX_TEXT_BYTES: usize = 32 << 20;
const MAX_REQUESTS: usize = 16;
/// A schema may be registered later, as when a registry is being restored.
const REFUSAL_LASTS: Duration = Duration::from_secs(10);
const OUTAGE_LASTS: Duration = Duration::from_millis(500);

pub type Answer = Result<Arc<Schema>, Failure>;

pub enum Lookup {
    Known(Answer),
    /// The caller is to ask the registry, and [`Cache::fill`] in what it says.
    Ask,
    Wait,
}

#[derive(Default)]
pub struct Cache {
    entries: HashMap<SchemaId, Entry>,
    asked: Vec<SchemaId>,
    lookups: u64,
}

struct Entry {
    answer: Answer,
    text_bytes: usize,
    last_lookup: u64,
    /// A failure's time runs from when it is first handed out, so that a caller who comes back late still sees it.
    first_seen: Option<Instant>,
}

impl Cache {
    /// `now` is only called for a failure.
    pub fn look_up(&mut self, id: SchemaId, now: impl FnOnce() -> Instant) -> Lookup {
        self.lookups += 1;
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.last_lookup = self.lookups;
            let is_current = entry.answer.as_ref().err().is_none_or(|failure| {
                let lasts = if matches!(failure.fault(), Fault::Record(_)) { REFUSAL_LASTS } else { OUTAGE_LASTS };
                let now = now();
                now - *entry.first_seen.get_or_insert(now) < lasts
            });
            if is_current {
                return Lookup::Known(entry.answer.clone());
            }
            self.entries.remove(&id);
        }
        if self.asked.contains(&id) || self.asked.len() >= MAX_REQUESTS {
            return Lookup::Wait;
        }
        self.asked.push(id);
        Lookup::Ask
    }

    pub fn fill(&mut self, id: SchemaId, answer: Answer, text_bytes: usize) {
        self.asked.retain(|&asked| asked != id);
        while self.entries.len() >= MAX_ENTRIES || self.text_bytes() + text_bytes > MAX_TEXT_BYTES {
            // Failures that have been told go first, so that garbage with random ids cannot push schemas out.
            let least = self.entries.iter().min_by_key(|(_, entry)| (entry.first_seen.is_none(), entry.last_lookup));
            let Some((&least, _)) = least else { break };
            self.entries.remove(&least);
        }
        self.entries.insert(id, Entry { answer, text_bytes, last_lookup: self.lookups, first_seen: None });
    }

    fn text_bytes(&self) -> usize {
        self.entries.values().map(|entry| entry.text_bytes).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look_up(cache: &mut Cache, id: i32, now: Instant) -> &'static str {
        match cache.look_up(SchemaId::Number(id), || now) {
            Lookup::Known(Ok(_)) => "schema",
            Lookup::Known(Err(_)) => "failure",
            Lookup::Ask => "ask",
            Lookup::Wait => "wait",
        }
    }

    #[test]
    fn an_outage_is_told_once_however_late_and_then_asked_about_again() {
        let (mut cache, start) = (Cache::default(), Instant::now());
        assert_eq!([look_up(&mut cache, 1, start), look_up(&mut cache, 1, start)], ["ask", "wait"]);
        cache.fill(SchemaId::Number(1), Err(Failure::unreachable("down")), 0);
        let late = start + Duration::from_secs(60);
        assert_eq!([look_up(&mut cache, 1, late), look_up(&mut cache, 1, late + OUTAGE_LASTS)], ["failure", "ask"]);
    }

    #[test]
    fn garbage_ids_neither_grow_the_cache_nor_push_schemas_out() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        cache.fill(SchemaId::Number(0), Ok(Arc::new(Schema::Json(None))), 10);
        for id in 1..MAX_ENTRIES as i32 + 50 {
            cache.fill(SchemaId::Number(id), Err(Failure::bad_record("unknown")), 0);
            assert_eq!(look_up(&mut cache, id, now), "failure");
        }
        assert_eq!((cache.entries.len(), look_up(&mut cache, 0, now)), (MAX_ENTRIES, "schema"));

        cache.fill(SchemaId::Number(-1), Ok(Arc::new(Schema::Json(None))), MAX_TEXT_BYTES);
        assert_eq!(cache.text_bytes(), MAX_TEXT_BYTES);
    }
}
