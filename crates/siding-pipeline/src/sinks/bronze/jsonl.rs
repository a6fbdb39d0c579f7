//! JSON Lines, with one object for each record.

use std::io;

use jiff::fmt::StdIoWrite;
use jiff::fmt::temporal::DateTimePrinter;
use siding_core::Failure;

use super::{Compression, Format, Row, Rows};
use crate::json::{write_on_one_line, write_string};

/// A fixed width lets readers that guess a column's type see a timestamp in every row.
const MILLISECONDS: DateTimePrinter = DateTimePrinter::new().precision(Some(3));

pub struct JsonLines(pub Compression);

impl Format for JsonLines {
    fn extension(&self) -> &'static str {
        match self.0 {
            Compression::None => "jsonl",
            Compression::Zstd => "jsonl.zst",
        }
    }

    fn start(&self) -> Box<dyn Rows> {
        Box::new(Lines { text: Vec::new(), compression: self.0 })
    }
}

struct Lines {
    text: Vec<u8>,
    compression: Compression,
}

impl Rows for Lines {
    fn push(&mut self, row: &Row<'_>) -> Result<(), Failure> {
        let start = self.text.len();
        write_row(&mut self.text, row).inspect_err(|_| self.text.truncate(start))
    }

    fn bytes(&self) -> usize {
        self.text.len()
    }

    fn encode(self: Box<Self>) -> io::Result<Vec<u8>> {
        match self.compression {
            Compression::None => Ok(self.text),
            Compression::Zstd => zstd::bulk::compress(&self.text, Compression::ZSTD_LEVEL),
        }
    }
}

fn write_row(out: &mut Vec<u8>, row: &Row<'_>) -> Result<(), Failure> {
    let mut number = itoa::Buffer::new();
    out.extend_from_slice(b"{\"topic\":");
    write_string(out, row.topic.as_bytes());
    out.extend_from_slice(b",\"partition\":");
    out.extend_from_slice(number.format(row.partition).as_bytes());
    out.extend_from_slice(b",\"offset\":");
    out.extend_from_slice(number.format(row.offset).as_bytes());
    out.extend_from_slice(b",\"timestamp\":");
    if let Some(timestamp) = &row.timestamp {
        out.push(b'"');
        MILLISECONDS.print_timestamp(timestamp, StdIoWrite(&mut *out))?;
        out.push(b'"');
    } else {
        out.extend_from_slice(b"null");
    }
    out.extend_from_slice(b",\"key\":");
    match row.key.text() {
        Some(key) => write_string(out, key),
        None => out.extend_from_slice(b"null"),
    }
    out.extend_from_slice(b",\"value\":");
    write_on_one_line(out, row.value.text())?;
    for (name, cell) in [(",\"key_base64\":", &row.key), (",\"value_base64\":", &row.value)] {
        if let Some(text) = cell.base64() {
            out.extend_from_slice(name.as_bytes());
            write_string(out, text);
        }
    }
    out.extend_from_slice(b"}\n");
    Ok(())
}
