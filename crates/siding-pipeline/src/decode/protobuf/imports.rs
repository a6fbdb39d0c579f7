//! Compiling a `.proto` file with what it imports.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::FileDescriptor;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use crate::decode::schema::Source;

const ROOT: &str = "(the schema)";

/// Confluent's serializers import these without a reference, so no registry supplies them: name, package, content.
const BUILT_IN: [(&str, &str, &str); 9] = [
    (
        "confluent/meta.proto",
        "confluent",
        r#"import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    (
        "confluent/type/decimal.proto",
        "confluent.type",
        "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    ("google/type/date.proto", "google.type", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    (
        "google/type/datetime.proto",
        "google.type",
        r#"import "google/protobuf/duration.proto";
        message TimeZone { string id = 1; string version = 2; }
        message DateTime {
          int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5; int32 seconds = 6;
          int32 nanos = 7; oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }
        }"#,
    ),
    ("google/type/decimal.proto", "google.type", "message Decimal { string value = 1; }"),
    (
        "google/type/interval.proto",
        "google.type",
        r#"import "google/protobuf/timestamp.proto";
        message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }"#,
    ),
    ("google/type/latlng.proto", "google.type", "message LatLng { double latitude = 1; double longitude = 2; }"),
    (
        "google/type/money.proto",
        "google.type",
        "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "google.type",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

pub fn compile(source: &Source) -> Result<FileDescriptor, String> {
    let texts = source.references.iter().cloned().chain([(ROOT.to_owned(), source.text.clone())]);
    let mut compiler = Compiler::with_file_resolver(Files(texts.collect()));
    compiler.open_file(ROOT).map_err(|error| error.to_string())?;
    compiler.descriptor_pool().get_file_by_name(ROOT).ok_or_else(|| "it compiled to nothing".to_owned())
}

struct Files(HashMap<String, String>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        GoogleFileResolver::new().open_file(name).or_else(|missing| match self.0.get(name) {
            Some(text) => from_descriptor(name, text).map_or_else(|| File::from_source(name, text), Ok),
            None => {
                let (_, package, content) = BUILT_IN.iter().find(|(known, ..)| *known == name).ok_or(missing)?;
                File::from_source(name, &format!("syntax = \"proto3\"; package {package}; {content}"))
            }
        })
    }
}

/// Some clients register a compiled file in base64, and some registries hand that back as it came.
fn from_descriptor(name: &str, text: &str) -> Option<File> {
    let descriptor = FileDescriptorProto::decode(&*BASE64_STANDARD.decode(text).ok()?).ok()?;
    Some(File::from_file_descriptor_proto(FileDescriptorProto { name: Some(name.to_owned()), ..descriptor }))
}
