//! `siding check --sample`.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use siding_core::diagnosis::is_json;
use siding_core::{Header, Record};
use siding_pipeline::check::{Fate, Sampler};
use siding_pipeline::{Definition, yaml};

use crate::exit::{Status, usage};
use crate::output::{self, bold, counted, safe, safe_bytes, say, shorten};

/// Of a value, for people. `--json` has all of it.
const SHOWN_CHARS: usize = 2000;

#[derive(clap::Args)]
#[group(id = "samples")]
pub struct Args {
    /// Only show what becomes of each line of this file as a record's value, without Kafka or the sink
    #[arg(long, value_name = "FILE.jsonl", conflicts_with = "offline")]
    pub sample: Option<PathBuf>,
    /// The samples' key
    #[arg(long, requires = "sample", value_name = "TEXT")]
    key: Option<String>,
    /// A header of the samples. It may be repeated
    #[arg(long, requires = "sample", value_name = "NAME=VALUE")]
    header: Vec<String>,
}

pub fn show(path: &Path, args: &Args, definition: &Definition, as_json: bool) -> anyhow::Result<Status> {
    let text = yaml::read_text(path).map_err(usage)?;
    if text.trim().contains('\n') && is_json(text.as_bytes()) {
        let name = path.display();
        return Err(usage(format!(
            "{name} is one JSON value over several lines; write one on each line, as `jq -c` does"
        )));
    }
    let headers =
        args.header.iter().map(|header| header.split_once('=').map(|(name, value)| Header::text(name, value)));
    let headers: Vec<_> = headers.collect::<Option<_>>().ok_or_else(|| usage("--header takes NAME=VALUE"))?;
    let now_ms = jiff::Timestamp::now().as_millisecond();
    let mut sampler = Sampler::new(definition).map_err(usage)?;
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    let samples = lines.filter(|(_, value)| !value.trim().is_empty()).zip(0..).map(|((line, value), offset)| {
        let key = args.key.as_deref().map(str::as_bytes);
        (line, sampler.fate(&Record::new(offset, Some(now_ms), key, Some(value.as_bytes()), &headers)))
    });
    let mut samples = samples.peekable();
    if samples.peek().is_none() {
        return Err(usage(format!("{} is empty; write one value on each line", path.display())));
    }
    if as_json {
        output::json(&json!({"samples": samples.map(to_json).collect::<Vec<_>>(), "findings": []}))?;
    } else {
        print(samples)?;
    }
    Ok(Status::Fine)
}

fn to_json((line, fate): (usize, Fate)) -> Value {
    match fate {
        Fate::Sent { value, request } => {
            json!({"line": line, "fate": "delivered", "value": String::from_utf8_lossy(&value), "request": request})
        }
        Fate::Filtered => json!({"line": line, "fate": "filtered"}),
        Fate::DeadLettered { reason, detail } => {
            json!({"line": line, "fate": "dead_lettered", "reason": reason.name(), "detail": detail})
        }
    }
}

fn print(samples: impl Iterator<Item = (usize, Fate)>) -> io::Result<()> {
    let (mut sent, mut filtered, mut letters) = (0, 0, 0);
    for (line, fate) in samples {
        let line = bold(&format!("line {line}"));
        match fate {
            Fate::Sent { value, request: None } => {
                sent += 1;
                say!("{line}: delivered\n  {}", shorten(&safe_bytes(&value), SHOWN_CHARS))?;
            }
            Fate::Sent { request: Some(request), .. } => {
                sent += 1;
                say!("{line}: delivered, if the sink accepts\n  {} {}", request.method, safe(&request.url))?;
                request.headers.iter().try_for_each(|(name, value)| say!("  {name}: {}", safe(value)))?;
                say!("  {}", shorten(&safe(&request.body), SHOWN_CHARS))?;
            }
            Fate::Filtered => {
                filtered += 1;
                say!("{line}: filtered")?;
            }
            Fate::DeadLettered { reason, detail } => {
                letters += 1;
                say!("{line}: dead letter\n  {reason}: {}", safe(&detail))?;
            }
        }
    }
    say!("\n{sent} delivered, {filtered} filtered, {}.", counted(letters, "dead letter"))
}
