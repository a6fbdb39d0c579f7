//! `siding show`.

use std::io::{self, BufWriter, IsTerminal, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use siding::letters::{Control, Store, now_ms};
use siding_core::diagnosis::{self, Format};
use siding_core::letter::{Filter, Letter, OffsetRange, Payload, Place};

use crate::exit::{Status, usage};
use crate::letters::{FilterArgs, PayloadArgs, Payloads, StoreArgs, describe_value, failure, inline, warn_of};
use crate::output::{self, ago, bold, safe, safe_bytes, shorten, time};

const SHOWN_ON_A_TERMINAL: u64 = 10;

/// Show dead letters in full, or one record of any topic
///
/// Broken JSON gets a mark at its first bad byte. On a terminal, ten letters are shown unless --limit says otherwise.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  siding show orders.DLT --cause 3fa9c1d2e0 --limit 3\n  siding show prices:2:1041\n  \
                        siding show orders.DLT --where '.amount > 1000' --json"
)]
pub struct Args {
    /// A dead-letter topic, or one record as TOPIC:PARTITION:OFFSET
    #[arg(required_unless_present = "archive")]
    topic: Option<String>,
    /// Cut nothing short, and add the stack trace and the failure's own headers
    #[arg(long)]
    full: bool,
    /// Write each letter as a line of JSON
    #[arg(long, conflicts_with = "raw")]
    json: bool,
    /// Write only the values, byte for byte and with nothing between them, to a file or a pipe
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    payloads: PayloadArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let on_terminal = io::stdout().is_terminal();
    if args.raw && on_terminal {
        return Err(usage("--raw would let a payload drive the terminal; send it to a file or a pipe"));
    }
    let payloads = args.payloads.payloads()?;
    let mut query = args.filter.query(&payloads)?;
    let (topic, place) = args.topic.as_deref().map(split_address).transpose()?.unzip();
    let place = place.flatten();
    if let Some(Place { partition, offset }) = place {
        let offsets = vec![OffsetRange { first: offset, last: offset }];
        query.filter = Filter { partitions: vec![partition], offsets, all: true, ..query.filter };
    }
    let is_capped = on_terminal && !args.json && query.filter.limit.is_none();
    if is_capped {
        query.filter.limit = Some(SHOWN_ON_A_TERMINAL);
    }

    let mut reader = None;
    let mut store = args.store.open(topic, &mut reader)?;
    let (topic, mut out, mut shown) = (store.topic.name.clone(), BufWriter::new(io::stdout().lock()), 0);
    let unjudged = store.select(&query, &Control::default(), |letter, resolved| {
        shown += 1;
        let is_letter = place.is_none() || letter.writer.is_some();
        let view = View { topic: &topic, letter, resolved, is_letter, payloads: &payloads };
        match (args.raw, args.json) {
            (true, _) => out.write_all(letter.value().unwrap_or_default())?,
            (_, true) => output::json_line(&mut out, &view.to_json())?,
            _ => view.write(&mut out, args.full)?,
        }
        Ok(if on_terminal { out.flush() } else { Ok(()) }?)
    });
    out.flush()?;
    warn_of(&unjudged.map_err(failure)?);
    match place {
        Some(place) if shown == 0 => {
            anyhow::bail!("there is no record at {topic}:{place}: {}", why_none(&store, place))
        }
        None if shown == 0 => tracing::info!("no letter is selected: {}", FilterArgs::describe(&query)),
        _ if is_capped && shown == SHOWN_ON_A_TERMINAL => {
            tracing::info!("these are the first {shown}; --limit shows more")
        }
        _ => {}
    }
    Ok(Status::Fine)
}

pub(super) fn split_address(text: &str) -> anyhow::Result<(&str, Option<Place>)> {
    let Some((topic, place)) = text.split_once(':') else { return Ok((text, None)) };
    let place = place.split_once(':').and_then(|(partition, offset)| {
        Some(Place { partition: partition.parse().ok()?, offset: offset.parse().ok().filter(|&offset| offset >= 0)? })
    });
    let wrong =
        || usage(format!("{text:?} does not name a record; write TOPIC:PARTITION:OFFSET, such as prices:2:1041"));
    Ok((topic, Some(place.ok_or_else(wrong)?)))
}

fn why_none(store: &Store<'_>, place: Place) -> String {
    match store.topic.extents.get(&place.partition).filter(|_| !store.is_archive()) {
        None => "it is not in the archive".into(),
        Some(extent) if place.offset < extent.start => format!("Kafka has deleted all below offset {}", extent.start),
        Some(extent) if place.offset >= extent.end => format!("the partition ends before offset {}", extent.end),
        Some(_) => "it was compacted away or aborted, marks the end of a transaction, or fails a filter".into(),
    }
}

/// Where its record came from, in one line.
pub fn source_of(letter: &Letter<'_>) -> String {
    let Letter { source, group, attempts, writer, .. } = *letter;
    let known = |number: Option<i64>| number.map_or("?".into(), |number| number.to_string());
    let (partition, offset) = (known(source.partition.map(i64::from)), known(source.offset));
    let parts = [
        Some(format!("{}:{partition}:{offset}", source.topic.unwrap_or("?"))),
        group.map(|group| format!("group {}", safe(group))),
        attempts.map(|attempts| output::counted(attempts.max(0) as u64, "attempt")),
        Some(letter.trips()).filter(|&trips| trips > 0).map(|trips| output::counted(trips as u64, "replay")),
        writer.map(|writer| format!("{writer} headers")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

struct View<'a> {
    topic: &'a str,
    letter: &'a Letter<'a>,
    resolved: bool,
    /// False for a record that is shown by its address and says nothing of a failure.
    is_letter: bool,
    payloads: &'a Payloads,
}

impl View<'_> {
    fn to_json(&self) -> Value {
        let letter = self.letter;
        let text = |bytes: Option<&[u8]>| json!(bytes.and_then(|bytes| str::from_utf8(bytes).ok()));
        let base64 = |bytes: Option<&[u8]>| bytes.map(|bytes| BASE64_STANDARD.encode(bytes));
        let headers = letter.own_headers().map(|header| {
            json!({"name": String::from_utf8_lossy(header.name), "value": text(header.value), "value_base64": base64(header.value)})
        });
        let original = letter.original();
        let decoded = self.payloads.decode(&original).unwrap_or_default();
        let value = decoded.as_deref().or(letter.value());
        let flaw =
            value.filter(|value| Format::of(value) == Format::Json).and_then(|it| diagnosis::check_json(it).err());
        let mut pattern = String::new();
        json!({
            "topic": self.topic,
            "partition": letter.partition,
            "offset": letter.record.offset,
            "timestamp": letter.record.timestamp,
            "resolved": self.resolved,
            "reason": self.is_letter.then_some(&letter.reason),
            "detail": self.is_letter.then_some(&letter.detail),
            "cause": self.is_letter.then(|| letter.cause(&mut pattern)),
            "source": letter.source,
            "group": letter.group,
            "attempts": letter.attempts,
            "writer": letter.writer,
            "payload": letter.payload,
            "key": text(letter.key()),
            "key_base64": base64(letter.key()),
            "value": text(value),
            "value_base64": base64(letter.value()),
            "diagnosis": flaw.map(|flaw| json!({"problem": flaw.to_string(), "position": flaw.position})),
            "headers": headers.collect::<Value>(),
            "trace": letter.trace.map(String::from_utf8_lossy),
        })
    }

    fn write(&self, out: &mut impl Write, full: bool) -> io::Result<()> {
        let letter = self.letter;
        let written = letter.record.timestamp.map(|at| format!("  {} ({})", time(at), ago(at, now_ms())));
        let (address, state) =
            (format!("{}:{}", self.topic, letter.place()), if self.resolved { "  resolved" } else { "" });
        writeln!(out, "{}{}{state}", bold(&address), written.unwrap_or_default())?;
        let mut field = |name: &str, lines: Vec<String>| {
            let names = std::iter::once(name).chain(std::iter::repeat(""));
            names.zip(lines).try_for_each(|(name, line)| writeln!(out, "  {name:8} {line}"))
        };
        if self.is_letter {
            field("reason", vec![format!("{} (cause {})", safe(&letter.reason), letter.cause(&mut String::new()))])?;
            let detail = shorten(&letter.detail, if full { usize::MAX } else { 1200 });
            field("detail", detail.lines().map(|line| safe(line).into_owned()).collect())?;
            field("source", vec![source_of(letter)])?;
        }
        field("key", vec![inline(letter.key(), full)])?;
        let headers: Vec<_> = if full { letter.record.headers().collect() } else { letter.own_headers().collect() };
        let headers = headers.iter().filter(|header| header.value.is_none() || header.value != letter.trace);
        field(
            "headers",
            headers.map(|it| format!("{}: {}", inline(Some(it.name), full), inline(it.value, full))).collect(),
        )?;
        field("value", self.value(full))?;
        if let Some(trace) = letter.trace {
            let lines = trace.trim_ascii_end().split(|&byte| byte == b'\n');
            let line = |line: &[u8]| safe_bytes(line.trim_ascii_end()).replace(r"\t", "    ");
            let short = || vec![format!("{} lines; --full shows them", lines.clone().count())];
            field("trace", if full { lines.clone().map(line).collect() } else { short() })?;
        }
        writeln!(out)
    }

    fn value(&self, full: bool) -> Vec<String> {
        let letter = self.letter;
        let mut lines = match self.payloads.decode(&letter.original()) {
            Ok(decoded) => describe_value(decoded.as_deref(), full),
            Err(why) => [describe_value(letter.value(), full), vec![safe(why.detail()).into_owned()]].concat(),
        };
        if letter.payload == Payload::Missing {
            lines.push("the letter lacks its record's key or value; only the source has them".into());
        }
        lines
    }
}
