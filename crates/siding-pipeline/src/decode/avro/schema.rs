//! Reading Avro schemas. The registry has already accepted them, so only what decoding depends on is checked.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::time::Time;
use super::{Avro, Branch, Field, Size, Type, TypeId, Union};
use crate::{decimal, json};

impl Avro {
    /// Each of `references` comes after those that it uses.
    pub fn parse<'a>(text: &'a str, references: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut parser = Parser::default();
        let mut root = 0;
        for text in references.into_iter().chain([text]) {
            let schema = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
            root = parser.parse(&schema, "")?.of;
        }
        Ok(Self { types: parser.types, root })
    }
}

#[derive(Default)]
struct Parser {
    types: Vec<Type>,
    names: HashMap<String, TypeId>,
}

type Attributes = Map<String, Value>;

impl Parser {
    fn parse(&mut self, schema: &Value, namespace: &str) -> Result<Branch, String> {
        match schema {
            Value::String(name) => self.by_name(name, &Map::new(), namespace),
            Value::Array(branches) => self.union(branches, namespace),
            Value::Object(attributes) => match required(attributes, "type")? {
                Value::String(name) => self.complex(name, attributes, namespace),
                inner => self.parse(inner, namespace),
            },
            _ => Err("a type must be a name, a list or an object".to_owned()),
        }
    }

    fn add(&mut self, name: &str, new: Type) -> Branch {
        self.types.push(new);
        Branch { name: name.to_owned(), of: self.types.len() - 1 }
    }

    fn by_name(&mut self, name: &str, attributes: &Attributes, namespace: &str) -> Result<Branch, String> {
        let time = || Time::of(name, text(attributes, "logicalType")?).map(Type::Time);
        let primitive = match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" => time().unwrap_or(Type::Int),
            "long" => time().unwrap_or(Type::Long),
            "float" => Type::Float,
            "double" => Type::Double,
            "string" => Type::String,
            "bytes" => binary(Size::Prefixed, attributes),
            _ => {
                let mut names = [full_name(name, namespace), name.to_owned()].into_iter();
                let found = names.find_map(|name| self.names.get(&name).map(|&of| Branch { name, of }));
                return found.ok_or_else(|| format!("the type {name:?} is neither defined nor referenced"));
            }
        };
        Ok(self.add(name, primitive))
    }

    fn complex(&mut self, kind: &str, attributes: &Attributes, namespace: &str) -> Result<Branch, String> {
        let container = match kind {
            "array" => Type::Array(self.parse(required(attributes, "items")?, namespace)?.of),
            "map" => Type::Map(self.parse(required(attributes, "values")?, namespace)?.of),
            "record" | "error" | "enum" | "fixed" => return self.named(kind, attributes, namespace),
            _ => return self.by_name(kind, attributes, namespace),
        };
        Ok(self.add(kind, container))
    }

    fn named(&mut self, kind: &str, attributes: &Attributes, namespace: &str) -> Result<Branch, String> {
        let name = text(attributes, "name").ok_or_else(|| format!("a {kind} has no name"))?;
        let name = full_name(name, text(attributes, "namespace").unwrap_or(namespace));
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        // Declared before its fields are read, since they may refer to it.
        let declared = self.add(&name, Type::Record(Vec::new()));
        self.names.insert(name.clone(), declared.of);
        let list = |key| required(attributes, key)?.as_array().ok_or_else(|| format!("{name}: `{key}` is not a list"));
        self.types[declared.of] = match kind {
            "enum" => {
                let symbols = list("symbols")?.iter().map(|symbol| symbol.as_str().map(str::to_owned));
                Type::Enum(symbols.collect::<Option<_>>().ok_or_else(|| format!("{name}: a symbol is not text"))?)
            }
            "fixed" => {
                let size = number(attributes, "size").ok_or_else(|| format!("{name} has no size"))?;
                binary(Size::Fixed(size), attributes)
            }
            _ => Type::Record(list("fields")?.iter().map(|it| self.field(it, namespace)).collect::<Result<_, _>>()?),
        };
        Ok(declared)
    }

    fn field(&mut self, field: &Value, namespace: &str) -> Result<Field, String> {
        let name = field["name"].as_str().ok_or("a field has no name")?;
        let mut json_key = Vec::new();
        json::write_string(&mut json_key, name.as_bytes());
        json_key.push(b':');
        let of = self.parse(&field["type"], namespace)?.of;
        Ok(Field { name: name.to_owned(), json_key, of, default: field.get("default").map(Value::to_string) })
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Result<Branch, String> {
        let branches = branches.iter().map(|branch| self.parse(branch, namespace)).collect::<Result<Vec<_>, _>>()?;
        if branches.iter().any(|branch| matches!(self.types[branch.of], Type::Union(_))) {
            return Err("a union holds another union".to_owned());
        }
        let looks: HashSet<_> = branches.iter().map(|branch| self.types[branch.of].json_type()).collect();
        Ok(self.add("union", Type::Union(Union { labelled: looks.len() < branches.len(), branches })))
    }
}

/// Avro's rule is that a logical type which makes no sense is ignored.
fn binary(size: Size, attributes: &Attributes) -> Type {
    let scale = number(attributes, "scale").unwrap_or(0);
    match (text(attributes, "logicalType"), number(attributes, "precision"), size) {
        (Some("decimal"), Some(precision), _) if scale <= precision.min(decimal::MAX_DIGITS) => {
            Type::Decimal { size, precision, scale }
        }
        (Some("uuid"), _, Size::Fixed(16)) => Type::Uuid,
        _ => Type::Bytes(size),
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn required<'a>(attributes: &'a Attributes, key: &str) -> Result<&'a Value, String> {
    attributes.get(key).ok_or_else(|| format!("a type lacks `{key}`"))
}

fn text<'a>(attributes: &'a Attributes, key: &str) -> Option<&'a str> {
    attributes.get(key)?.as_str()
}

fn number(attributes: &Attributes, key: &str) -> Option<usize> {
    attributes.get(key)?.as_u64()?.try_into().ok()
}
