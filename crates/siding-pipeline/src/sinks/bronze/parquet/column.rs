//! One column's values, packed, until its file is written.

use bytes::{Buf, Bytes};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

const BATCH: usize = 1024;

/// Parquet's way to place a value in nested data.
#[derive(Clone, Copy, Default)]
pub struct Levels {
    /// How many of the optional and repeated fields on the way to it are there.
    pub definition: u8,
    /// The depth of the list that it continues, or 0 if it starts a row.
    pub repetition: u8,
}

impl Levels {
    /// One field further in.
    #[inline]
    pub fn defined(self) -> Self {
        Self { definition: self.definition + 1, ..self }
    }
}

#[derive(Clone, Default)]
pub struct Column {
    levels: Vec<Levels>,
    /// The values that are not null. Text follows its length.
    data: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
pub struct Mark {
    levels: usize,
    data: usize,
}

impl Mark {
    pub fn bytes(&self) -> usize {
        self.levels * size_of::<Levels>() + self.data
    }
}

impl Column {
    #[inline]
    pub fn push_null(&mut self, levels: Levels) {
        self.levels.push(levels);
    }

    /// Numbers are little-endian, and decimals big-endian, as in Parquet itself.
    #[inline]
    pub fn push(&mut self, levels: Levels, value: &[u8]) {
        self.levels.push(levels);
        self.data.extend_from_slice(value);
    }

    #[inline]
    pub fn push_text(&mut self, levels: Levels, text: &[u8]) {
        self.push(levels, &(text.len() as u32).to_le_bytes());
        self.data.extend_from_slice(text);
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { levels: self.levels.len(), data: self.data.len() }
    }

    pub fn return_to(&mut self, mark: Mark) {
        self.levels.truncate(mark.levels);
        self.data.truncate(mark.data);
    }

    pub fn write(self, writer: &mut ColumnWriter<'_>, descriptor: &ColumnDescriptor) -> Result<()> {
        match writer {
            ColumnWriter::BoolColumnWriter(writer) => self.write_as(writer, descriptor, |data| data.get_u8() == 1),
            ColumnWriter::Int32ColumnWriter(writer) => self.write_as(writer, descriptor, Buf::get_i32_le),
            ColumnWriter::Int64ColumnWriter(writer) => self.write_as(writer, descriptor, Buf::get_i64_le),
            ColumnWriter::DoubleColumnWriter(writer) => self.write_as(writer, descriptor, Buf::get_f64_le),
            ColumnWriter::ByteArrayColumnWriter(writer) => self.write_as(writer, descriptor, |data| {
                let length = data.get_u32_le() as usize;
                data.split_to(length).into()
            }),
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
                self.write_as(writer, descriptor, |data| ByteArray::from(data.split_to(size_of::<i128>())).into())
            }
            _ => Err(ParquetError::General(format!("{} has a type that is never written", descriptor.path()))),
        }
    }

    fn write_as<T: DataType>(
        self,
        writer: &mut ColumnWriterImpl<'_, T>,
        descriptor: &ColumnDescriptor,
        take: impl Fn(&mut Bytes) -> T::T,
    ) -> Result<()> {
        let (mut data, mut rest) = (Bytes::from(self.data), &self.levels[..]);
        let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
        while !rest.is_empty() {
            // A batch must end where a row does.
            let end = (BATCH..rest.len()).find(|&at| rest[at].repetition == 0).unwrap_or(rest.len());
            let (batch, later) = rest.split_at(end);
            rest = later;
            definitions.clear();
            definitions.extend(batch.iter().map(|levels| i16::from(levels.definition)));
            repetitions.clear();
            repetitions.extend(batch.iter().map(|levels| i16::from(levels.repetition)));
            let present = definitions.iter().filter(|&&level| level == descriptor.max_def_level()).count();
            values.clear();
            values.extend((0..present).map(|_| take(&mut data)));
            writer.write_batch(
                &values,
                Some(&definitions),
                (descriptor.max_rep_level() > 0).then_some(&repetitions),
            )?;
        }
        Ok(())
    }
}
