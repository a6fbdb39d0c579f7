//! Where a pipeline file can send records.

pub mod bronze;
pub mod http;
mod lines;
mod target;

use siding::sink::Sink;

use self::http::Http;
use self::lines::Lines;
use self::target::Target;
use crate::file::{self, FileFormat, FileSink, PipelineFile};
use crate::yaml::{Document, Error};

/// Opens nothing and contacts nobody.
pub fn build(file: &PipelineFile, document: &Document) -> Result<Sink, Error> {
    Ok(match &file.sink {
        file::Sink::Http(settings) => Sink::Calls(Box::new(Http::new(settings, file.sends_json(), document)?)),
        file::Sink::Kafka(sink) => Sink::Kafka { topic: sink.topic.clone() },
        file::Sink::File(settings) => file_sink(settings, file.sends_json(), document)?,
        file::Sink::Stdout => Sink::Stream(Box::new(Lines::new(Target::stdout()))),
    })
}

fn file_sink(settings: &FileSink, sends_json: bool, document: &Document) -> Result<Sink, Error> {
    let refuse = |key, problem| Err(document.error(&["sink", "file", key], problem));
    let given = match (&settings.path, &settings.dir) {
        (Some(path), None) => path,
        (None, Some(dir)) => return Ok(Sink::Stream(Box::new(bronze::build(dir, settings, sends_json, document)?))),
        _ => return refuse("dir", "set either `path`, for one file, or `dir`, for a folder or bucket of files"),
    };
    let for_dir = [
        ("format", settings.format == FileFormat::Parquet),
        ("compression", settings.compression.is_some()),
        ("schema", settings.schema.is_some()),
        ("roll", settings.roll.is_some()),
        ("s3", settings.s3.is_some()),
    ];
    if let Some((key, _)) = for_dir.into_iter().find(|&(_, is_set)| is_set) {
        return refuse(key, "this needs `dir` in place of `path`");
    }
    let path = document.resolve(given);
    if path.is_dir() || given.file_name().is_none() {
        return refuse("path", "expected the path of a file; for a folder of files, write `dir`");
    }
    Ok(Sink::Stream(Box::new(Lines::new(Target::file(path)))))
}
