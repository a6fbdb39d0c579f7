//! Client properties, each with where it came from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Property {
    pub name: String,
    pub value: String,
    /// A file is shared with other tools, so what it says beyond security is taken only where it makes sense here.
    pub file: Option<Arc<Path>>,
}

impl Property {
    pub fn new(name: &str, value: impl Into<String>) -> Self {
        Self { name: name.to_owned(), value: value.into(), file: None }
    }

    pub fn is(&self, value: &str) -> bool {
        self.value.trim().eq_ignore_ascii_case(value)
    }

    pub fn refuse(&self, cause: impl Into<String>) -> Error {
        let is_quoted = ['"', '\''].iter().any(|&quote| self.value.starts_with(quote) && self.value.ends_with(quote));
        let note = if is_quoted { " (the quotes count as part of its value)" } else { "" };
        Error::config(cause.into() + note).during(format_args!("use {self}"))
    }
}

/// Never the value, which may be a secret.
impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name)?;
        self.file.as_ref().map_or(Ok(()), |file| write!(f, " in {}", file.display()))
    }
}

#[derive(Clone, Default)]
pub(super) struct Properties(BTreeMap<String, Property>);

impl Properties {
    pub fn insert(&mut self, property: Property) {
        self.0.insert(property.name.clone(), property);
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.insert(Property::new(name, value));
    }

    pub fn get(&self, name: &str) -> Option<&Property> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Property> {
        self.0.values()
    }

    /// Removes a property that is about to be dealt with. An empty one is as good as none.
    pub fn take(&mut self, name: &str) -> Option<Property> {
        self.0.remove(name).filter(|property| !property.value.is_empty())
    }

    /// Removes all the names that one setting goes by, and gives the first that is set.
    pub fn take_any(&mut self, names: &[&str]) -> Option<Property> {
        names.iter().fold(None, |found, name| found.or(self.take(name)))
    }

    pub fn discard(&mut self, prefixes: &[&str]) {
        self.0.retain(|name, _| !prefixes.iter().any(|prefix| name.starts_with(prefix)));
    }

    /// The first that has a value and one of these prefixes.
    pub fn find(&self, prefixes: &[&str]) -> Option<&Property> {
        self.iter()
            .find(|found| !found.value.is_empty() && prefixes.iter().any(|prefix| found.name.starts_with(prefix)))
    }

    /// Fails if a property with one of these prefixes is left.
    pub fn refuse_any(&mut self, prefixes: &[&str], cause: &str) -> Result<()> {
        let refusal = self.find(prefixes).map(|property| property.refuse(cause));
        self.discard(prefixes);
        refusal.map_or(Ok(()), Err)
    }
}
