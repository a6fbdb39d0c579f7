//! The steps and the sink of one process. A call takes effect some time after it begins, and is answered later still.

use std::collections::VecDeque;

use siding_core::engine::{Assignment, Capacity, Engine, Ticket, Verdict};
use siding_core::{Failure, Fault, Reason};

use crate::owned::{Owned, find};
use crate::plan::{Fate, Id, REPLAYED, SinkKind};
use crate::process::Death;
use crate::world::World;

#[derive(Clone, Copy)]
pub struct Item {
    ticket: Ticket,
    assignment: Assignment,
    pub id: Id,
    pub replayed: bool,
}

struct Call {
    items: Vec<Item>,
    verdict: Option<Verdict>,
}

#[derive(Default)]
pub struct Sink {
    calls: VecDeque<Call>,
}

impl Sink {
    pub fn is_busy(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn has_calls_of(&self, assignment: Assignment) -> bool {
        self.calls.iter().any(|call| call.items[0].assignment == assignment)
    }

    pub fn abort(&mut self, assignment: Assignment) {
        self.calls.retain(|call| call.items[0].assignment != assignment);
    }

    pub fn start_calls(&mut self, engine: &mut Engine, owned: &mut [Owned], world: &mut World) -> Result<(), Death> {
        while let Some(ticket) = engine.next_attempt(world.now) {
            let Some(first) = run_steps(ticket, engine, owned, world)? else { continue };
            let mut call = Call { items: vec![first], verdict: None };
            match world.plan.sink {
                SinkKind::Service { batch } => {
                    while call.items.len() < batch
                        && let Some(ticket) = engine.extend_attempt(call.items[call.items.len() - 1].ticket, world.now)
                    {
                        call.items.extend(run_steps(ticket, engine, owned, world)?);
                    }
                }
                SinkKind::Topic => {
                    call.verdict = self.has_unheard_failure(first.assignment).then_some(Verdict::Untried)
                }
                SinkKind::File => engine.taken_over(ticket, world.now),
            }
            let is_named = world.logs[first.id.0].note.running == Some(world.offset(first.id));
            let is_alone = (self.calls.is_empty() || world.plan.sink == SinkKind::File) && call.items.len() == 1;
            assert!(is_alone || !is_named || find(owned, first.assignment).evicted, "a suspect has company");
            world.calls += 1;
            self.calls.push_back(call);
        }
        if let Capacity::Calls(limit) = world.plan.settings.capacity {
            assert!(self.calls.len() <= limit, "{} calls at once", self.calls.len());
        }
        Ok(())
    }

    fn has_unheard_failure(&self, assignment: Assignment) -> bool {
        let has_failed = |call: &Call| matches!(call.verdict, Some(Verdict::Failed(_)));
        self.calls.iter().any(|call| call.items[0].assignment == assignment && has_failed(call))
    }

    pub fn answer_calls(&mut self, engine: &mut Engine, owned: &mut [Owned], world: &mut World) -> Result<(), Death> {
        let keeps_order = world.plan.sink.keeps_order();
        let is_file = world.plan.sink == SinkKind::File;
        if is_file && (world.weather.sink.is_some() || !(engine.wants_flush(world.now) || world.chance(0.05))) {
            return Ok(());
        }
        let pace = if keeps_order { 0.95 } else { 0.7 };
        for place in 0..self.calls.len() {
            if self.calls[place].verdict.is_none() {
                if world.chance(pace) {
                    self.take_effect(place, owned, world)?;
                } else if keeps_order {
                    break;
                }
            }
        }
        let mut place = 0;
        while let Some(call) = self.calls.get(place) {
            if call.verdict.is_some() && world.chance(pace) {
                let Some(Call { items, verdict: Some(verdict) }) = self.calls.remove(place) else { unreachable!() };
                if let ([alone], Verdict::Failed(failure)) = (&items[..], &verdict) {
                    world.model.failed(alone.id, failure.fault(), world.now);
                }
                items.into_iter().for_each(|item| report(item, verdict.clone(), engine, owned, world));
            } else if keeps_order {
                break;
            } else {
                place += 1;
            }
        }
        Ok(())
    }

    fn take_effect(&mut self, place: usize, owned: &mut [Owned], world: &mut World) -> Result<(), Death> {
        let items = self.calls[place].items.clone();
        let assignment = items[0].assignment;
        let is_topic = world.plan.sink == SinkKind::Topic;
        let behind = self.calls.iter_mut().skip(place + 1);
        let behind: Vec<_> = behind
            .take(if is_topic { usize::MAX } else { 0 })
            .filter(|call| call.items[0].assignment == assignment)
            .collect();
        let spoiled = behind.iter().any(|call| world.fate(call.items[0].id) == Fate::Spoiler);
        let fault = match world.plan.sink {
            SinkKind::File => None,
            _ => fault_of(&items, world)?.or(spoiled.then_some(Fault::Shared(Reason::Rejected))),
        };
        let verdict = fault.map_or(Verdict::Delivered, |fault| Verdict::Failed(Failure::new(fault, "it failed")));
        match fault {
            Some(Fault::Shared(_)) => behind.into_iter().for_each(|call| call.verdict = Some(verdict.clone())),
            Some(_) => behind.into_iter().for_each(|call| call.verdict = Some(Verdict::Untried)),
            None => items.iter().for_each(|item| find(owned, assignment).delivered(item, world)),
        }
        self.calls[place].verdict = Some(verdict);
        Ok(())
    }
}

/// `None` if the record has had its verdict already.
fn run_steps(
    ticket: Ticket,
    engine: &mut Engine,
    owned: &mut [Owned],
    world: &mut World,
) -> Result<Option<Item>, Death> {
    let (assignment, source, record) = engine.attempt(ticket);
    let id = world.plan.find(source.partition as usize, record.offset);
    let item = Item { ticket, assignment, id, replayed: record.timestamp == REPLAYED };
    find(owned, assignment).trying(&item);
    let keeps_order = world.plan.sink.keeps_order();
    let verdict = match world.fate(id) {
        _ if world.weather.registry_down => Verdict::Unfit(Failure::outage("the registry is down")),
        _ if world.chance(0.01) => Verdict::NotYet,
        Fate::Filtered => Verdict::Filtered,
        Fate::Invalid => Verdict::Unfit(Failure::because(Reason::ValidationError, "invalid")),
        Fate::Rejected if keeps_order => Verdict::Failed(Failure::bad_record("too large").with_status(413)),
        Fate::Killer if keeps_order => return Err(Death),
        _ => return Ok(Some(item)),
    };
    report(item, verdict, engine, owned, world);
    Ok(None)
}

fn fault_of(items: &[Item], world: &mut World) -> Result<Option<Fault>, Death> {
    let shard = world.weather.shard.filter(|&(partition, _)| partition == items[0].id.0).map(|(_, fault)| fault);
    if let Some(fault) = world.weather.sink.or(shard) {
        return Ok(Some(fault));
    }
    if world.chance(world.weather.flakiness) {
        return Ok(Some(Fault::Unclear));
    }
    let fault = |item: &Item| match world.fate(item.id) {
        Fate::Killer => Some(Err(Death)),
        Fate::Rejected => Some(Ok(Fault::Record(Reason::Rejected))),
        Fate::Spoiler => Some(Ok(Fault::Shared(Reason::Rejected))),
        Fate::Always500 => Some(Ok(Fault::Unclear)),
        Fate::Always504 => Some(Ok(Fault::Outage)),
        _ => None,
    };
    items.iter().find_map(fault).transpose()
}

fn report(item: Item, verdict: Verdict, engine: &mut Engine, owned: &mut [Owned], world: &mut World) {
    world.model[item.id].filtered |= verdict == Verdict::Filtered;
    if matches!(verdict, Verdict::Delivered | Verdict::Filtered) && !item.replayed {
        find(owned, item.assignment).ended.insert(item.id.1);
    }
    engine.attempted(item.ticket, verdict, world.now);
}
