//! The archive: JSON Lines, with a head, a line for each letter, and a foot that shows it to be whole.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::ControlFlow;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use siding_core::letter::ledger::Resolutions;
use siding_core::letter::{Extents, is_topic_name};
use siding_core::{Header, Offset, Record};

use super::{Error, LetterTopic, Result, now_ms};

const FORMAT: &str = "siding-archive";
const VERSION: u32 = 1;
/// The Base64 of the largest record that a client fetches, with room to spare.
const MAX_LINE_BYTES: u64 = 160_000_000;
const BUFFER_BYTES: usize = 1 << 16;
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Head {
    format: String,
    version: u32,
    pub topic: String,
    pub topic_id: Option<String>,
    exported_at: i64,
    pub extents: Extents,
    #[serde(flatten)]
    pub resolutions: Resolutions,
}

impl Head {
    pub fn of(topic: &LetterTopic, resolutions: &Resolutions) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            topic: topic.name.clone(),
            topic_id: topic.id.clone(),
            exported_at: now_ms(),
            extents: topic.extents.clone(),
            resolutions: resolutions.clone(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Base64<'a>(#[serde(borrow)] Cow<'a, str>);

impl Base64<'_> {
    fn of(bytes: &[u8]) -> Self {
        Self(BASE64_STANDARD.encode(bytes).into())
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&*self.0).ok()
    }
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    partition: i32,
    offset: Offset,
    timestamp: Option<i64>,
    #[serde(borrow)]
    key: Option<Base64<'a>>,
    #[serde(borrow)]
    value: Option<Base64<'a>>,
    #[serde(borrow)]
    headers: Vec<(Base64<'a>, Option<Base64<'a>>)>,
    crc: u32,
}

impl Line<'_> {
    fn record(&self) -> Option<Record> {
        let nullable = |text: &Option<Base64<'_>>| text.as_ref().map_or(Some(None), |text| text.bytes().map(Some));
        let headers = self.headers.iter().map(|(name, value)| Some((name.bytes()?, nullable(value)?)));
        let headers = headers.collect::<Option<Vec<_>>>()?;
        let headers: Vec<_> = headers.iter().map(|(name, value)| Header { name, value: value.as_deref() }).collect();
        let (key, value) = (nullable(&self.key)?, nullable(&self.value)?);
        let record = Record::new(self.offset, self.timestamp, key.as_deref(), value.as_deref(), &headers);
        (checksum(self.partition, &record) == self.crc).then_some(record)
    }
}

#[derive(Serialize, Deserialize)]
struct Foot {
    letters: u64,
}

fn checksum(partition: i32, record: &Record) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    for number in [partition.into(), record.offset, record.timestamp.unwrap_or(-1)] {
        crc.update(&number.to_be_bytes());
    }
    let headers = record.headers().flat_map(|header| [Some(header.name), header.value]);
    for bytes in [record.key(), record.value()].into_iter().chain(headers) {
        crc.update(&bytes.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        crc.update(bytes.unwrap_or_default());
    }
    crc.finalize()
}

pub(super) struct Writer<W: Write> {
    out: BufWriter<W>,
    letters: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, head: &Head) -> io::Result<Self> {
        let mut writer = Self { out: BufWriter::with_capacity(BUFFER_BYTES, out), letters: 0 };
        writer.line(head)?;
        Ok(writer)
    }

    pub fn write(&mut self, partition: i32, record: &Record) -> io::Result<()> {
        self.letters += 1;
        self.line(&Line {
            partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key().map(Base64::of),
            value: record.value().map(Base64::of),
            headers: record.headers().map(|header| (Base64::of(header.name), header.value.map(Base64::of))).collect(),
            crc: checksum(partition, record),
        })
    }

    pub fn finish(mut self) -> io::Result<u64> {
        self.line(&Foot { letters: self.letters })?;
        self.out.flush().map(|()| self.letters)
    }

    fn line(&mut self, line: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, line)?;
        self.out.write_all(b"\n")
    }
}

pub(super) struct Reader<'a> {
    pub head: Head,
    path: &'a Path,
    input: Box<dyn BufRead>,
    line: Vec<u8>,
    line_number: u64,
}

impl<'a> Reader<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let open = || -> io::Result<Box<dyn BufRead>> {
            if !path.metadata()?.is_file() {
                return Err(io::Error::other("it is read more than once, so it must be a plain file"));
            }
            let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
            Ok(match file.fill_buf()?.starts_with(ZSTD_MAGIC) {
                true => Box::new(BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::with_buffer(file)?)),
                false => Box::new(file),
            })
        };
        let input = open().map_err(|error| Error::Usage(format!("cannot read {}: {error}", path.display())))?;
        let mut reader = Self { head: Head::default(), path, input, line: Vec::new(), line_number: 0 };
        reader.next_line()?;
        reader.head = reader.parse_head().map_err(|why| Error::Usage(format!("{} {why}", path.display())))?;
        Ok(reader)
    }

    fn parse_head(&self) -> Result<Head, String> {
        #[derive(Deserialize)]
        struct Label {
            format: String,
            version: u32,
        }
        let line = self.line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.line);
        match (serde_json::from_slice::<Label>(line).ok().filter(|label| label.format == FORMAT), line) {
            (Some(Label { version: VERSION, .. }), _) => {
                let is_sound = |head: &Head| {
                    is_topic_name(&head.topic) && head.extents.values().all(|it| (0..=it.end).contains(&it.start))
                };
                let head = serde_json::from_slice(line).ok().filter(is_sound);
                head.ok_or_else(|| "is damaged at line 1: its head is incomplete; use another copy".into())
            }
            (Some(Label { version, .. }), _) => {
                Err(format!("is an archive of version {version}, and this program reads {VERSION}; upgrade Siding"))
            }
            (None, []) => Err("is empty; `siding export` writes archives".into()),
            (None, [0x1f, 0x8b, ..]) => Err("is compressed with gzip; unpack it with `gunzip` first".into()),
            (None, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => Err("was saved as UTF-16; convert it to UTF-8".into()),
            (None, _) if line.windows(FORMAT.len()).take(1000).any(|word| word == FORMAT.as_bytes()) => {
                Err("has been reformatted: it needs one JSON object on each line, as `siding export` wrote them".into())
            }
            (None, _) => Err("does not start like an archive; `siding export` writes them".into()),
        }
    }

    /// Hands over the letters within `extents`. Only a scan that reaches the foot shows the archive to be whole.
    pub fn scan(
        mut self,
        extents: &Extents,
        mut each: impl FnMut(i32, Record) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (mut letters, mut unread): (u64, BTreeMap<_, _>) = (0, std::mem::take(&mut self.head.extents));
        while self.next_line()? {
            let line = match serde_json::from_slice::<Line<'_>>(&self.line) {
                Ok(line) => line,
                Err(error) if error.is_eof() => return Err(self.damaged("the line is cut short")),
                Err(_) => return self.finish(letters),
            };
            letters += 1;
            match unread.get_mut(&line.partition).filter(|unread| unread.contains(&line.offset)) {
                Some(unread) => unread.start = line.offset + 1,
                None => return Err(self.damaged("this letter is repeated, out of order, or not of this topic")),
            }
            if extents.get(&line.partition).is_some_and(|extent| extent.contains(&line.offset)) {
                let record = line.record().ok_or_else(|| self.damaged("the letter does not match its checksum"))?;
                if each(line.partition, record)?.is_break() {
                    return Ok(());
                }
            }
        }
        Err(self.damaged("it is cut short there, before its last line"))
    }

    fn finish(mut self, found: u64) -> Result<()> {
        let Ok(Foot { letters }) = serde_json::from_slice(&self.line) else {
            return Err(self.damaged("the line is not a letter"));
        };
        if letters != found {
            return Err(self.damaged(format_args!("{letters} letters were written, and {found} are there")));
        }
        match self.next_line()? {
            true => Err(self.damaged("more follows the archive's last line, as when two are joined")),
            false => Ok(()),
        }
    }

    /// Reads the next line that is not blank. False at the end of the file.
    fn next_line(&mut self) -> Result<bool> {
        loop {
            self.line.clear();
            let read = (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
            self.line_number += u64::from(!matches!(read, Ok(0)));
            match read.map_err(|error| self.damaged(error))? as u64 {
                0 => return Ok(false),
                MAX_LINE_BYTES => return Err(self.damaged("the line is over 160 MB long")),
                _ if self.line.trim_ascii().is_empty() => {}
                _ => return Ok(true),
            }
        }
    }

    fn damaged(&self, why: impl Display) -> Error {
        let (name, number) = (self.path.display(), self.line_number);
        Error::Usage(format!("{name} is damaged at line {number}: {why}; use another copy, or export again"))
    }
}
