//! Parquet, with columns from a JSON Schema.
//!
//! A record is split into columns as it arrives, which is also when it can still be refused. Encoding and compression
//! wait for the writer's thread.

mod column;
mod layout;
mod shred;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use parquet::basic::{Compression as Codec, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use serde_json::Value;
use siding_core::Failure;

use self::column::{Column, Levels, Mark};
use self::layout::Layout;
use self::shred::Shredder;
use super::row::Cell;
use super::{Compression, Format, Row, Rows};

#[derive(Clone)]
pub struct Parquet {
    layout: Arc<Layout>,
    properties: Arc<WriterProperties>,
}

impl Parquet {
    /// With no schema, the value is one column of JSON.
    pub fn new(schema: Option<&Value>, compression: Compression) -> Result<Self, String> {
        let codec = match compression {
            Compression::None => Codec::UNCOMPRESSED,
            Compression::Zstd => Codec::ZSTD(ZstdLevel::try_new(Compression::ZSTD_LEVEL).unwrap_or_default()),
        };
        let mut properties = WriterProperties::builder()
            .set_compression(codec)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            // A column of ids gains nothing from a dictionary; a small limit finds that out early.
            .set_dictionary_page_size_limit(64 << 10);
        for rising in ["offset", "timestamp"] {
            properties = properties
                .set_column_dictionary_enabled(rising.into(), false)
                .set_column_encoding(rising.into(), Encoding::DELTA_BINARY_PACKED);
        }
        Ok(Self { layout: Arc::new(Layout::new(schema)?), properties: Arc::new(properties.build()) })
    }
}

impl Format for Parquet {
    fn extension(&self) -> &'static str {
        "parquet"
    }

    fn start(&self) -> Box<dyn Rows> {
        let columns = vec![Column::default(); self.layout.columns];
        let marks = vec![Mark::default(); columns.len()];
        Box::new(Table { format: self.clone(), columns, marks, seen: Vec::new() })
    }
}

struct Table {
    format: Parquet,
    columns: Vec<Column>,
    /// Where each column's last whole row ends.
    marks: Vec<Mark>,
    /// The shredder's scratch space.
    seen: Vec<bool>,
}

impl Table {
    /// The order is that of [`Layout::new`].
    fn append(&mut self, row: &Row<'_>) -> Result<(), String> {
        let layout = &*self.format.layout;
        let extra = match (&layout.value, &row.value) {
            (None, _) => None,
            (Some(_), Cell::Base64(_)) => return Err("the value is not JSON".to_owned()),
            (Some(node), value) => Shredder::run(node, value.text(), &mut self.columns, &mut self.seen)?,
        };
        let [topic, partition, offset, timestamp, key, key_base64, value, .., last] = &mut self.columns[..] else {
            unreachable!("every layout has these columns");
        };
        let present = Levels::default().defined();
        topic.push_text(present, row.topic.as_bytes());
        partition.push(present, &row.partition.to_le_bytes());
        offset.push(present, &row.offset.to_le_bytes());
        match row.timestamp {
            Some(time) => timestamp.push(present, &time.as_millisecond().to_le_bytes()),
            None => timestamp.push_null(Levels::default()),
        }
        let optional = |column: &mut Column, text: Option<&[u8]>| match text {
            Some(text) => column.push_text(present, text),
            None => column.push_null(Levels::default()),
        };
        optional(key, row.key.text());
        optional(key_base64, row.key.base64());
        if layout.value.is_some() {
            optional(last, extra.as_deref());
        } else {
            optional(value, row.value.text());
            optional(last, row.value.base64());
        }
        Ok(())
    }
}

impl Rows for Table {
    fn push(&mut self, row: &Row<'_>) -> Result<(), Failure> {
        let appended = self.append(row);
        let columns = self.columns.iter_mut().zip(&mut self.marks);
        match appended {
            Ok(()) => columns.for_each(|(column, mark)| *mark = column.mark()),
            Err(_) => columns.for_each(|(column, mark)| column.return_to(*mark)),
        }
        appended.map_err(|problem| Failure::bad_record(format!("does not fit the Parquet schema: {problem}")))
    }

    fn bytes(&self) -> usize {
        self.marks.iter().map(Mark::bytes).sum()
    }

    fn encode(self: Box<Self>) -> io::Result<Vec<u8>> {
        let Parquet { layout, properties } = self.format;
        let mut file = SerializedFileWriter::new(Vec::new(), layout.message.clone(), properties)?;
        let descriptors = file.schema_descr().columns().to_vec();
        let mut group = file.next_row_group()?;
        for (column, descriptor) in self.columns.into_iter().zip(descriptors) {
            let mut writer = group.next_column()?.ok_or_else(|| io::Error::other("a column is not in the schema"))?;
            column.write(writer.untyped(), &descriptor)?;
            writer.close()?;
        }
        group.close()?;
        Ok(file.into_inner()?)
    }
}
