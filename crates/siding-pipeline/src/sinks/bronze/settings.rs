//! The keys of `sink.file` that go with `dir`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use siding_core::units::{ByteSize, HumanDuration};

use super::folder::Folder;
use super::jsonl::JsonLines;
use super::{Bronze, Format, Store};
use crate::file::{self, FileFormat, FileSink};
use crate::tls::Tls;
use crate::yaml::{Document, Error};

const ROLL_SIZES: std::ops::RangeInclusive<u64> = 1000..=1 << 30;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Zstd,
}

impl Compression {
    pub(super) const ZSTD_LEVEL: i32 = 1;
}

/// When a file is closed and stored. Offsets are committed only after that.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Roll {
    /// Before compression; 32MiB unless set.
    pub size: ByteSize,
    /// From its first row; 30s unless set.
    pub age: HumanDuration,
}

impl Default for Roll {
    fn default() -> Self {
        Self { size: ByteSize(32 << 20), age: HumanDuration(Duration::from_secs(30)) }
    }
}

/// How to reach the bucket. What is not set here is taken from the `AWS_*` environment variables.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct S3 {
    /// The URL of a server other than Amazon's.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<String>,
    pub session_token: Option<String>,
    /// Lets Siding ask the metadata service of its EC2 instance, ECS task or EKS pod for credentials.
    pub instance_role: bool,
    pub tls: Tls,
}

pub(super) fn refuse(document: &Document, key: &str, problem: impl std::fmt::Display) -> Error {
    let keys: Vec<_> = ["sink", "file"].into_iter().chain(key.split('.')).collect();
    document.error(&keys, problem)
}

/// Opens nothing and contacts nobody.
pub fn build(dir: &str, settings: &FileSink, values_are_json: bool, document: &Document) -> Result<Bronze, Error> {
    let roll = settings.roll.unwrap_or_default();
    file::check_duration(document, &["sink", "file", "roll", "age"], Some(roll.age))?;
    if !ROLL_SIZES.contains(&roll.size.0) {
        return Err(refuse(document, "roll.size", "expected a size from 1KB to 1GiB"));
    }
    Ok(Bronze::new(format(settings, document)?, store(dir, settings, document)?, &roll, values_are_json))
}

fn format(settings: &FileSink, document: &Document) -> Result<Box<dyn Format>, Error> {
    match settings.format {
        FileFormat::Jsonl if settings.schema.is_some() => {
            Err(refuse(document, "schema", "`schema` is for `format: parquet`; to check JSON, add a `validate` step"))
        }
        FileFormat::Jsonl => Ok(Box::new(JsonLines(settings.compression.unwrap_or(Compression::None)))),
        #[cfg(feature = "parquet")]
        FileFormat::Parquet => {
            let schema = settings.schema.as_ref().map(|schema| crate::steps::validate::load(schema, document));
            let compression = settings.compression.unwrap_or(Compression::Zstd);
            let format = schema.transpose().and_then(|schema| {
                super::parquet::Parquet::new(schema.as_ref().map(|(schema, _)| schema), compression)
            });
            Ok(Box::new(format.map_err(|why| refuse(document, "schema", why))?))
        }
        #[cfg(not(feature = "parquet"))]
        FileFormat::Parquet => Err(refuse(document, "format", "this build of Siding lacks the `parquet` feature")),
    }
}

fn store(dir: &str, settings: &FileSink, document: &Document) -> Result<Box<dyn Store>, Error> {
    match dir.split_once("://") {
        #[cfg(feature = "s3")]
        Some((scheme, location)) if ["s3", "s3a"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) => {
            Ok(Box::new(super::s3::Bucket::new(location, &settings.s3.clone().unwrap_or_default(), document)?))
        }
        #[cfg(not(feature = "s3"))]
        Some(("s3", _)) => Err(refuse(document, "dir", "this build of Siding lacks the `s3` feature")),
        Some(_) => Err(refuse(
            document,
            "dir",
            "expected a folder or s3://BUCKET/PREFIX; a server's URL goes in `s3.endpoint`",
        )),
        None if settings.s3.is_some() => {
            Err(refuse(document, "dir", "`s3` is set, but this does not start with s3://"))
        }
        None => match std::path::absolute(document.resolve(dir)) {
            Ok(folder) if !dir.is_empty() && !folder.is_file() => Ok(Box::new(Folder(folder))),
            _ => Err(refuse(document, "dir", "expected the path of a folder")),
        },
    }
}
