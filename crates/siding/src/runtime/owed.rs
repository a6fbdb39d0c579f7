//! Making the letter of an owed record, also when only its offset and reason were kept.

use std::borrow::Cow;
use std::ops::ControlFlow::{Break, Continue};

use siding_core::engine::{Letter, Verdict};
use siding_core::envelope::Envelope;
use siding_core::{Fault, Offset, Reason, Record, TopicPartition, diagnosis};
use siding_kafka::Reader;

use super::steps::Stepper;

const REFETCH_BYTES: usize = 4 << 20;

/// As many of the records as fit in a few megabytes, and the offsets among them that Kafka no longer has.
pub(super) fn read_again(
    reader: &mut Reader,
    source: &TopicPartition,
    offsets: &[Offset],
) -> siding_kafka::Result<(Vec<Record>, Vec<Offset>)> {
    let ranges: Vec<_> = offsets.iter().map(|&offset| (source.clone(), offset..offset + 1)).collect();
    let (mut found, mut bytes) = (Vec::new(), 0);
    let scanned = reader.scan(&ranges, |_, record| {
        bytes += record.size();
        found.push(record);
        if bytes < REFETCH_BYTES { Continue(()) } else { Break(()) }
    })?;
    let is_missing = |offset: &Offset| found.binary_search_by_key(offset, |record: &Record| record.offset).is_err();
    let passed = offsets.iter().zip(scanned).filter(|(offset, scanned)| scanned.next > **offset);
    let gone = passed.map(|(&offset, _)| offset).filter(is_missing).collect();
    Ok((found, gone))
}

pub(super) fn seal(letter: &Letter<'_>, group: &str, stepper: &mut Stepper, now_ms: i64) -> Record {
    let detail = letter.detail.map_or_else(|| Cow::Owned(recall_detail(letter, stepper)), Cow::Borrowed);
    let Letter { source, attempts, debt, .. } = *letter;
    Envelope { reason: debt.reason, detail: &detail, source, group, attempts }.seal(letter.record, now_ms)
}

/// The note keeps only a reason and a status. Steps have no side effects, so they can say again what was wrong.
#[cold]
fn recall_detail(letter: &Letter<'_>, stepper: &mut Stepper) -> String {
    let reason = letter.debt.reason;
    if matches!(reason, Reason::DeserializationError | Reason::ValidationError | Reason::TransformError)
        && let Err(Verdict::Unfit(failure)) = stepper.apply(letter.source, letter.record)
        && failure.fault() == Fault::Record(reason)
    {
        return failure.detail().to_owned();
    }
    let flaw = letter.record.value().filter(|_| reason == Reason::DeserializationError).and_then(diagnosis::diagnose);
    match (flaw, letter.debt.status) {
        (Some(flaw), _) => flaw.to_string(),
        (None, Some(status)) => format!("the sink answered {status}; the rest was not kept while the letter was owed"),
        (None, None) => "the detail was not kept while the letter was owed".to_owned(),
    }
}
