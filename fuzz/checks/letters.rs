use siding::letters::{Control, Query, Store, export, summarize};
use siding_core::letter::ledger::{Entry, Resolutions};
use siding_core::letter::{Letter, Parser, Summary};
use siding_core::{Header, Record};

/// Entries, one a line. Those that are accepted read back the same, and add up.
pub fn ledger(data: &[u8]) -> bool {
    let entries: Vec<_> = data.split(|&byte| byte == b'\n').filter_map(Entry::decode).collect();
    let mut resolutions = Resolutions::default();
    for entry in &entries {
        assert_eq!(Entry::decode(&entry.encode()).as_ref(), Some(entry));
        resolutions.apply(entry);
        assert!(!entry.action.resolves() || resolutions.resolved.len() >= entry.letters.len());
        Entry::recording(&entry.action, &entry.letters, &resolutions.resolved, &entry.signature, None, entry.at);
    }
    let retention = resolutions.retention(None, &[(0, 5..9), (2, i64::MAX..i64::MAX)].into());
    assert!(retention.lost <= retention.deleted);
    !entries.is_empty()
}

/// Key, value and `name=value` headers, parted by ASCII's record separator. What a parser has read before changes
/// nothing, and the record's own headers are among the letter's.
pub fn dialects(data: &[u8]) -> bool {
    let mut parts = data.split(|&byte| byte == 0x1e);
    let (key, value) = (parts.next().filter(|key| !key.is_empty()), parts.next().filter(|value| !value.is_empty()));
    let headers = parts.map(|part| match part.iter().position(|&byte| byte == b'=') {
        Some(at) => Header { name: &part[..at], value: Some(&part[at + 1..]) },
        None => Header { name: part, value: None },
    });
    let headers: Vec<_> = headers.collect();
    let record = Record::new(7, Some(0), key, value, &headers);
    let describe = |letter: Letter<'_>| {
        let mut summary = Summary::new(true);
        summary.add(&letter, false);
        assert!(letter.own_headers().all(|header| headers.contains(&header)));
        let counts = serde_json::to_string(&summary.counts()).expect("counts are JSON");
        (letter.writer, letter.original(), letter.rank(), letter.trips(), counts)
    };
    let mut used = Parser::default();
    let blanked: Vec<_> = headers.iter().map(|header| Header { value: None, ..*header }).collect();
    used.read(0, &Record::new(6, None, None, None, &blanked));
    let fresh = describe(Parser::default().read(0, &record));
    assert_eq!(fresh, describe(used.read(0, &record)));
    fresh.0.is_some()
}

/// An archive. One that is accepted can be exported again, with the same summary.
pub fn archive(data: &[u8]) -> bool {
    let (query, control) = (Query::default(), Control::default());
    let read = |bytes: &[u8]| {
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&file, bytes).expect("it can be written");
        let mut store = Store::archive(file.path(), None).ok()?;
        let report = summarize(&mut store, &query, &control).ok()?;
        let mut exported = Vec::new();
        export(&mut store, &query, &control, &mut exported).ok()?;
        Some((serde_json::to_value(&report.counts).expect("counts are JSON")["causes"].take(), exported))
    };
    let Some((causes, exported)) = read(data) else { return false };
    assert_eq!(read(&exported).expect("our own archive is read").0, causes);
    true
}
