//! From a pipeline file to a pipeline.

use std::path::Path;

use siding::sink::Sink;
use siding::{Connection, Pipeline};

use crate::decode::Registry;
use crate::file::{Decode, PipelineFile};
use crate::sinks;
use crate::steps::{Chain, Decoding};
use crate::yaml::{Document, Error};

/// A pipeline file that has been checked, with its steps compiled. Nothing has been contacted or written yet.
pub struct Definition {
    pub file: PipelineFile,
    /// As the file has it. Change it to override the file.
    pub connection: Connection,
    pub(crate) document: Document,
    steps: Chain,
    sink: Sink,
}

impl Definition {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::new(Document::read(path)?)
    }

    pub fn new(document: Document) -> Result<Self, Error> {
        let file: PipelineFile = document.parse()?;
        file.check(&document)?;
        Ok(Self {
            connection: file.kafka.connection(&document)?,
            steps: Chain::new(&file, decoding(&file.decode, &document)?, &document)?,
            sink: sinks::build(&file, &document)?,
            file,
            document,
        })
    }

    pub fn into_pipeline(self) -> Pipeline {
        self.file.builder().connection(self.connection).steps(self.steps).sink(self.sink)
    }
}

fn decoding(decode: &Decode, document: &Document) -> Result<Decoding, Error> {
    Ok(match decode {
        Decode::Json => Decoding::Json,
        Decode::Raw => Decoding::Raw,
        Decode::Registry(settings) => Decoding::By(Box::new(Registry::new(settings, document)?)),
    })
}
