//! Where a pipeline file can send records.

pub mod http;
mod lines;
mod target;

use siding::sink::Sink;

use self::http::Http;
use self::lines::Lines;
use self::target::Target;
use crate::file::{self, FileSink, PipelineFile};
use crate::yaml::{Document, Error};

/// Opens nothing and contacts nobody.
pub fn build(file: &PipelineFile, document: &Document) -> Result<Sink, Error> {
    Ok(match &file.sink {
        file::Sink::Http(settings) => Sink::Calls(Box::new(Http::new(settings, file.sends_json(), document)?)),
        file::Sink::Kafka(sink) => Sink::Kafka { topic: sink.topic.clone() },
        file::Sink::File(settings) => file_sink(settings, document)?,
        file::Sink::Stdout => Sink::Stream(Box::new(Lines::new(Target::stdout()))),
    })
}

fn file_sink(settings: &FileSink, document: &Document) -> Result<Sink, Error> {
    let path = document.resolve(&settings.path);
    if path.is_dir() || settings.path.file_name().is_none() {
        return Err(document.error(&["sink", "file", "path"], "expected the path of a file, not of a folder"));
    }
    Ok(Sink::Stream(Box::new(Lines::new(Target::file(path)))))
}
