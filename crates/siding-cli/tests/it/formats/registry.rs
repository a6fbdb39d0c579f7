//! A stand-in for a schema registry, and what Confluent's Python serializers wrote with it.

use std::fs;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use siding_core::{Header, Record};

use super::python;
use crate::support::{HttpServer, Reply, Request, Run, project_path};

const HEADER: &str = "__value_schema_id";
pub const FORMATS: [&str; 3] = ["avro", "protobuf", "json"];

/// Each has one subject, in version 1. Ids count from 1.
static SCHEMAS: LazyLock<Arc<Mutex<Vec<Value>>>> = LazyLock::new(Arc::default);

/// A payment in each of [`FORMATS`], then the same three with the schema's GUID in a header.
pub fn payments() -> &'static [Record] {
    static PAYMENTS: LazyLock<Vec<Record>> = LazyLock::new(|| {
        let server = HttpServer::start(answer);
        let lines = serializers("write", &server).finish().success().json_lines();
        let bytes = |text: &Value| text.as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
        let record = |line: &Value| {
            let frame = bytes(&line["header"]);
            let header = frame.as_deref().map(|frame| Header { name: HEADER.as_bytes(), value: Some(frame) });
            Record::new(0, None, None, bytes(&line["value"]).as_deref(), header.as_slice())
        };
        lines.iter().map(record).collect()
    });
    &PAYMENTS
}

/// One that knows the schemas of [`payments`].
pub fn registry() -> HttpServer {
    payments();
    HttpServer::start(answer)
}

/// `[loan_id, payer's name]` as Confluent's deserializers read records that are in the order of [`payments`].
pub fn read_by_confluent(registry: &HttpServer, records: &[Record]) -> Vec<Value> {
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| BASE64_STANDARD.encode(bytes));
    let lines = records.iter().zip(FORMATS.iter().cycle()).map(|(record, format)| {
        json!({"format": format, "value": text(record.value()), "header": text(record.header(HEADER))}).to_string()
    });
    let input = lines.collect::<Vec<_>>().join("\n");
    serializers("read", registry).start_with_input(input.as_bytes()).wait().success().json_lines()
}

fn serializers(verb: &str, server: &HttpServer) -> Command {
    let mut command = python("serializers.py");
    command.args([verb, &server.url()]);
    command
}

pub fn answer(request: &Request) -> Reply {
    let mut schemas = SCHEMAS.lock().unwrap();
    let path: Vec<_> = request.path.split('?').next().unwrap().split('/').skip(1).collect();
    let find = |schemas: &[Value], key: &str, wanted: Value| schemas.iter().find(|it| it[key] == wanted).cloned();
    let (found, code) = match (&*request.method, &path[..]) {
        ("POST", ["subjects", subject, ..]) => {
            if find(&schemas, "subject", json!(subject)).is_none() {
                let (mut schema, id) = (request.json(), schemas.len() + 1);
                let guid = format!("00000000-0000-4000-8000-{id:012}");
                let assigned =
                    [("id", json!(id)), ("guid", json!(guid)), ("subject", json!(subject)), ("version", json!(1))];
                assigned.into_iter().for_each(|(key, value)| schema[key] = value);
                schemas.push(schema);
            }
            return Reply::json(&find(&schemas, "subject", json!(subject)).unwrap());
        }
        ("GET", ["schemas", "types"]) => return Reply::json(&json!(["JSON", "PROTOBUF", "AVRO"])),
        ("GET", ["schemas", "ids", id]) => (find(&schemas, "id", json!(id.parse::<i64>().unwrap())), 40403),
        ("GET", ["schemas", "guids", guid]) => (find(&schemas, "guid", json!(guid)), 40403),
        ("GET", ["subjects", subject, "versions", "1"]) => (find(&schemas, "subject", json!(subject)), 40401),
        _ => (None, 404),
    };
    match found {
        Some(schema) => Reply::json(&as_served(schema)),
        None => Reply::status(404).body(json!({"error_code": code, "message": "Not found"}).to_string()),
    }
}

/// Confluent's registry leaves out the type of an Avro schema, and turns a compiled Protobuf file back into text.
/// The imported file stays compiled here, as other registries serve it.
fn as_served(mut schema: Value) -> Value {
    if schema["schemaType"] == "AVRO" {
        schema.as_object_mut().unwrap().remove("schemaType");
    } else if schema["subject"] == "protobuf-value" {
        let path = project_path("crates/siding-cli/tests/it/formats/schemas/payment.proto");
        schema["schema"] = fs::read_to_string(path).unwrap().into();
    }
    schema
}
