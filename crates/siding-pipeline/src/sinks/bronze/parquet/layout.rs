//! The columns that a JSON Schema calls for. What has no single Parquet type is kept as JSON.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type, TypePtr};
use serde_json::Value;

use crate::decimal;

const MAX_COLUMNS: usize = 2000;
/// Schemas within schemas, counting each `$ref`. What lies deeper is kept as JSON.
const MAX_DEPTH: usize = 32;
pub const DECIMAL_DIGITS: usize = 38;

pub struct Layout {
    pub message: TypePtr,
    pub columns: usize,
    /// `None` without a schema.
    pub value: Option<Node>,
}

pub struct Node {
    pub shape: Shape,
    pub nullable: bool,
    /// The columns at and below it.
    pub columns: Range<usize>,
}

pub enum Shape {
    Leaf(Leaf),
    List(Box<Node>),
    Struct(Struct),
}

#[derive(Clone, Copy)]
pub enum Leaf {
    Boolean,
    Integer,
    Double,
    Decimal { scale: usize },
    String,
    Date,
    Timestamp,
    Json,
}

pub struct Struct {
    pub fields: Vec<Field>,
    pub by_name: HashMap<Box<[u8]>, usize>,
    /// Whether a field that the schema does not name is refused.
    pub closed: bool,
}

pub struct Field {
    pub name: String,
    pub required: bool,
    pub node: Node,
}

impl Layout {
    pub fn new(schema: Option<&Value>) -> Result<Self, String> {
        let mut fields = vec![
            leaf_type("topic", Leaf::String)?,
            primitive("partition", Physical::INT32, None)?,
            leaf_type("offset", Leaf::Integer)?,
            primitive("timestamp", Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS)))?,
            leaf_type("key", Leaf::String)?,
            leaf_type("key_base64", Leaf::String)?,
        ];
        let columns = fields.len();
        let value = schema.map(|root| Planner { root, columns, within: Vec::new() }.node(root)).transpose()?;
        fields.extend(match &value {
            Some(node) => [node_type("value", node)?, leaf_type("extra", Leaf::Json)?],
            None => [leaf_type("value", Leaf::Json)?, leaf_type("value_base64", Leaf::String)?],
        });
        let message = Type::group_type_builder("row").with_fields(fields).build().map_err(|error| error.to_string())?;
        let columns = value.as_ref().map_or(columns + 1, |node| node.columns.end) + 1;
        Ok(Self { message: Arc::new(message), columns, value })
    }
}

struct Planner<'a> {
    root: &'a Value,
    columns: usize,
    /// The schemas around the current one.
    within: Vec<&'a Value>,
}

impl<'a> Planner<'a> {
    fn node(&mut self, schema: &'a Value) -> Result<Node, String> {
        if self.within.len() == MAX_DEPTH || self.within.iter().any(|outer| std::ptr::eq(*outer, schema)) {
            return self.leaf(Leaf::Json, true);
        }
        self.within.push(schema);
        let node = self.plan(schema);
        self.within.pop();
        node
    }

    fn plan(&mut self, schema: &'a Value) -> Result<Node, String> {
        if let Some(pointer) = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#')) {
            let target =
                self.root.pointer(pointer).ok_or_else(|| format!("`$ref` names #{pointer}, which is absent"))?;
            return self.node(target);
        }
        if let Some([one, other]) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()).map(Vec::as_slice)
            && let Some((_, real)) = [(one, other), (other, one)].into_iter().find(|(it, _)| it["type"] == "null")
        {
            return Ok(Node { nullable: true, ..self.node(real)? });
        }
        let mut types = types_of(schema);
        let nullable = types.contains(&"null");
        types.retain(|&name| name != "null");
        let first = self.columns;
        let shape = match (&types[..], schema["format"].as_str()) {
            (["boolean"], _) => return self.leaf(Leaf::Boolean, nullable),
            (["integer"], _) => return self.leaf(Leaf::Integer, nullable),
            (["number"] | ["integer", "number"], _) => return self.leaf(number(schema), nullable),
            (["string"], Some("date")) => return self.leaf(Leaf::Date, nullable),
            (["string"], Some("date-time")) => return self.leaf(Leaf::Timestamp, nullable),
            (["string"], _) => return self.leaf(Leaf::String, nullable),
            (["array"], _) if schema["items"].is_object() && schema["prefixItems"].is_null() => {
                Shape::List(Box::new(self.node(&schema["items"])?))
            }
            (["object"], _) if schema["properties"].as_object().is_some_and(|properties| !properties.is_empty()) => {
                Shape::Struct(self.fields(schema)?)
            }
            _ => match types.iter().find(|name| !TYPES.contains(name)) {
                Some(unknown) => return Err(format!("{unknown:?} is not a type; write one of {}", TYPES.join(", "))),
                None => return self.leaf(Leaf::Json, true),
            },
        };
        Ok(Node { shape, nullable, columns: first..self.columns })
    }

    fn fields(&mut self, schema: &'a Value) -> Result<Struct, String> {
        let mut fields = Vec::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
            let node = self.node(property)?;
            // A column cannot tell null from absent, so a field that may be absent may be null.
            let node = Node { nullable: node.nullable || !required, ..node };
            fields.push(Field { name: name.clone(), required, node });
        }
        let by_name = fields.iter().enumerate().map(|(at, field)| (field.name.as_bytes().into(), at)).collect();
        let closed = schema["additionalProperties"] == false && schema["patternProperties"].is_null();
        Ok(Struct { fields, by_name, closed })
    }

    fn leaf(&mut self, leaf: Leaf, nullable: bool) -> Result<Node, String> {
        self.columns += 1;
        if self.columns > MAX_COLUMNS {
            return Err(format!("the schema calls for more than {MAX_COLUMNS} columns"));
        }
        Ok(Node { shape: Shape::Leaf(leaf), nullable, columns: self.columns - 1..self.columns })
    }
}

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];

/// Sorted. A schema with no `type` may imply one.
fn types_of(schema: &Value) -> Vec<&str> {
    let of_symbol = |symbol: &Value| match symbol {
        Value::Null => "null",
        Value::String(_) => "string",
        _ => "object",
    };
    let mut types: Vec<_> = match (&schema["type"], &schema["enum"]) {
        (Value::String(name), _) => vec![name.as_str()],
        (Value::Array(names), _) => names.iter().filter_map(Value::as_str).collect(),
        (_, Value::Array(symbols)) => symbols.iter().map(of_symbol).collect(),
        _ if schema["properties"].is_object() => vec!["object"],
        _ => Vec::new(),
    };
    types.sort_unstable();
    types.dedup();
    types
}

/// `multipleOf: 0.01` is how JSON Schema says "two decimal places".
fn number(schema: &Value) -> Leaf {
    let step = schema["multipleOf"].as_number().map(ToString::to_string);
    let scale = step.and_then(|step| (0..DECIMAL_DIGITS).find(|&scale| decimal::unscaled(&step, scale).is_some()));
    scale.map_or(Leaf::Double, |scale| Leaf::Decimal { scale })
}

/// Every field is optional, since a tombstone has none of them.
fn node_type(name: &str, node: &Node) -> Result<TypePtr, String> {
    match &node.shape {
        Shape::Leaf(leaf) => leaf_type(name, *leaf),
        Shape::List(item) => {
            let list = group("list", Repetition::REPEATED, None, vec![node_type("element", item)?])?;
            group(name, Repetition::OPTIONAL, Some(LogicalType::List), vec![list])
        }
        Shape::Struct(object) => {
            let fields = object.fields.iter().map(|field| node_type(&field.name, &field.node));
            group(name, Repetition::OPTIONAL, None, fields.collect::<Result<_, _>>()?)
        }
    }
}

fn leaf_type(name: &str, leaf: Leaf) -> Result<TypePtr, String> {
    let (physical, logical) = match leaf {
        Leaf::Boolean => (Physical::BOOLEAN, None),
        Leaf::Integer => (Physical::INT64, None),
        Leaf::Double => (Physical::DOUBLE, None),
        Leaf::Decimal { scale } => {
            (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale as i32, DECIMAL_DIGITS as i32)))
        }
        Leaf::String => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Leaf::Date => (Physical::INT32, Some(LogicalType::Date)),
        Leaf::Timestamp => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        Leaf::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
    };
    primitive(name, physical, logical)
}

fn primitive(name: &str, physical: Physical, logical: Option<LogicalType>) -> Result<TypePtr, String> {
    let mut builder = Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
    if let Some(LogicalType::Decimal(decimal)) = &logical {
        builder =
            builder.with_length(size_of::<i128>() as i32).with_precision(decimal.precision).with_scale(decimal.scale);
    }
    builder.with_logical_type(logical).build().map(Arc::new).map_err(|error| error.to_string())
}

fn group(
    name: &str,
    repetition: Repetition,
    logical: Option<LogicalType>,
    fields: Vec<TypePtr>,
) -> Result<TypePtr, String> {
    let builder = Type::group_type_builder(name).with_repetition(repetition).with_logical_type(logical);
    builder.with_fields(fields).build().map(Arc::new).map_err(|error| error.to_string())
}
