//! Reads the records that wait on partitions which seem stuck.
//!
//! Every partition is read a little way first, and then ever further, so that a long search cannot hold up the others.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use siding_core::health::groups::Wanted;
use siding_core::health::suspect::{Found, NEIGHBOURS, Search};
use siding_core::{Offset, Record};
use siding_kafka::{Connection, Isolation, Reader};

/// How far beyond a commit the first step reads.
const FIRST_STEP: Offset = 1000;
const GROWTH: Offset = 8;
/// Commits this near one another share a pass over their partition.
const NEAR: Offset = 2000;

/// Says why a record cannot be decoded, if it cannot.
pub type DecodeCheck = Box<dyn Fn(&Record) -> Option<String> + Send>;

pub(super) struct Searcher {
    pub check: Option<DecodeCheck>,
    connection: Connection,
    /// Made when first needed.
    readers: BTreeMap<Isolation, Reader>,
}

/// One stretch of one partition.
struct Pass<'a> {
    wanted: &'a [Wanted],
    search: Search,
    check: Option<&'a DecodeCheck>,
    next: Offset,
    end: Offset,
    step: Offset,
    ending: Option<Result<(), String>>,
}

impl<'a> Pass<'a> {
    fn new(wanted: &'a [Wanted], check: Option<&'a DecodeCheck>) -> Self {
        let mut commits: Vec<_> = wanted.iter().map(|it| it.from).collect();
        commits.dedup();
        let next = (wanted[0].from - NEIGHBOURS).max(wanted[0].start);
        let end = wanted.iter().map(|it| it.end).max().unwrap_or(next);
        Self { wanted, search: Search::new(&commits), check, next, end, step: FIRST_STEP, ending: None }
    }

    fn step_end(&self) -> Offset {
        self.wanted[self.wanted.len() - 1].from.saturating_add(self.step).min(self.end)
    }

    fn finish(self) -> impl Iterator<Item = (Wanted, Found)> {
        let found: BTreeMap<_, _> =
            self.search.finish(self.ending.unwrap_or(Ok(())).map(|()| self.next)).into_iter().collect();
        self.wanted.iter().filter_map(move |wanted| Some((wanted.clone(), found.get(&wanted.from)?.clone())))
    }
}

impl Searcher {
    pub fn new(connection: &Connection) -> Self {
        Self { check: None, connection: connection.clone(), readers: BTreeMap::new() }
    }

    /// `wanted` is in ascending order. Once `budget` is spent, each search ends with what it has read.
    pub fn find(&mut self, wanted: &[Wanted], budget: Duration) -> BTreeMap<Wanted, Found> {
        let deadline = Instant::now() + budget;
        let (mut found, check) = (BTreeMap::new(), self.check.take());
        for alike in wanted.chunk_by(|a, b| a.uncommitted == b.uncommitted) {
            let isolation = if alike[0].uncommitted { Isolation::Uncommitted } else { Isolation::Committed };
            let together = |a: &Wanted, b: &Wanted| a.partition == b.partition && b.from - a.from <= NEAR;
            let mut passes: Vec<_> = alike.chunk_by(together).map(|it| Pass::new(it, check.as_ref())).collect();
            if let Err(error) = self.reader(isolation).and_then(|reader| read_all(reader, &mut passes, deadline)) {
                passes.iter_mut().for_each(|pass| _ = pass.ending.get_or_insert_with(|| Err(error.to_string())));
                // It may be stuck on a broker that hangs.
                self.readers.remove(&isolation);
            }
            found.extend(passes.into_iter().flat_map(Pass::finish));
        }
        self.check = check;
        found
    }

    fn reader(&mut self, isolation: Isolation) -> siding_kafka::Result<&mut Reader> {
        use std::collections::btree_map::Entry;
        Ok(match self.readers.entry(isolation) {
            Entry::Occupied(reader) => reader.into_mut(),
            Entry::Vacant(place) => place.insert(Reader::frugal(&self.connection, isolation)?),
        })
    }
}

fn read_all(reader: &mut Reader, passes: &mut [Pass<'_>], deadline: Instant) -> siding_kafka::Result<()> {
    while let Some(step) = passes.iter().filter(|pass| pass.ending.is_none()).map(|pass| pass.step).min() {
        let deadline = (step > FIRST_STEP).then_some(deadline);
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            break;
        }
        let mut wave: Vec<_> = passes.iter_mut().filter(|pass| pass.ending.is_none() && pass.step == step).collect();
        wave.dedup_by(|a, b| a.wanted[0].partition == b.wanted[0].partition);
        read_step(reader, &mut wave, deadline)?;
    }
    Ok(())
}

/// Takes passes over different partitions a step further. It fails only if the whole cluster does.
fn read_step(reader: &mut Reader, wave: &mut [&mut Pass<'_>], deadline: Option<Instant>) -> siding_kafka::Result<()> {
    let ranges: Vec<_> = wave.iter().map(|it| (it.wanted[0].partition.clone(), it.next..it.step_end())).collect();
    let places: HashMap<_, _> = ranges.iter().map(|(partition, _)| partition).zip(0_usize..).collect();
    let (mut unfinished, mut records, mut cut_short) = (wave.len(), 0_u64, false);
    let scanned = reader.scan(&ranges, |partition, record| {
        let pass = &mut *wave[places[partition]];
        if pass.ending.is_none() {
            pass.next = record.offset + 1;
            if pass.search.push_decoded(&record, pass.check.and_then(|check| check(&record))).is_break() {
                (pass.ending, unfinished) = (Some(Ok(())), unfinished - 1);
            }
        }
        records += 1;
        cut_short = unfinished == 0 || (records % 64 == 0 && deadline.is_some_and(|at| Instant::now() >= at));
        if cut_short { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let same_topic = |a: &&mut Pass<'_>, b: &&mut Pass<'_>| a.wanted[0].partition.topic == b.wanted[0].partition.topic;
    match scanned {
        Ok(scanned) => {
            for (pass, scanned) in wave.iter_mut().zip(scanned).filter(|(pass, _)| pass.ending.is_none()) {
                pass.next = scanned.next;
                if cut_short || scanned.next < pass.step_end() || scanned.next >= pass.end {
                    pass.ending = Some(Ok(()));
                }
                pass.step = pass.step.saturating_mul(GROWTH);
            }
        }
        Err(error) => match error.position().and_then(|(partition, _)| places.get(partition)) {
            Some(&place) if !error.is_transient() => wave[place].ending = Some(Err(error.to_string())),
            _ if error.is_transient() => return Err(error),
            _ if same_topic(&wave[0], &wave[wave.len() - 1]) => {
                wave.iter_mut().for_each(|pass| pass.ending = Some(Err(error.to_string())));
            }
            _ => wave.chunk_by_mut(same_topic).try_for_each(|topic| read_step(reader, topic, deadline))?,
        },
    }
    Ok(())
}
