//! JSON Schemas of the pipeline and watch files, for editors.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema, json_schema};

use crate::file::PipelineFile;
use crate::watch;

pub fn pipeline_file() -> Schema {
    of::<PipelineFile>("Siding pipeline file")
}

pub fn watch_file() -> Schema {
    of::<watch::Written>("Siding watch file")
}

fn of<T: JsonSchema>(title: &str) -> Schema {
    // The draft that editors know best.
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<T>();
    allow_variables(&mut schema);
    schema.insert("title".into(), title.into());
    schema
}

/// `${VAR}` may stand for a number, a flag or one of a few words too.
fn allow_variables(schema: &mut Schema) {
    transform_subschemas(&mut allow_variables, schema);
    // A variable fits more than one of the choices.
    if let Some(choices) = schema.remove("oneOf") {
        schema.insert("anyOf".into(), choices);
    }
    let types = schema.get("type").map(ToString::to_string).unwrap_or_default();
    let is_narrow = ["integer", "number", "boolean"].iter().any(|narrow| types.contains(narrow))
        || ["enum", "const", "pattern"].iter().any(|keyword| schema.get(*keyword).is_some());
    if is_narrow {
        let notes: Vec<_> =
            ["description", "default"].iter().filter_map(|key| Some((*key, schema.remove(*key)?))).collect();
        *schema = json_schema!({"anyOf": [schema.clone(), {"type": "string", "pattern": "\\$\\{"}]});
        notes.into_iter().for_each(|(key, value)| drop(schema.insert(key.into(), value)));
    }
}
