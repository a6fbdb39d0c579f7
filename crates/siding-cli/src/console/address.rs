//! The console's addresses. All are relative to its root.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use siding_core::letter::{CauseId, Place};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn link(segments: &[&str]) -> String {
    let segments: Vec<_> = segments.iter().map(|segment| utf8_percent_encode(segment, ESCAPED).to_string()).collect();
    format!("./{}", segments.join("/"))
}

pub fn cause_link(topic: &str, cause: CauseId) -> String {
    link(&["topics", topic, "causes", &cause.to_string()])
}

pub fn letter_link(topic: &str, place: Place) -> String {
    link(&["topics", topic, "letters", &place.partition.to_string(), &place.offset.to_string()])
}

/// The fields of a query or a form, without the empty ones. It displays as a query, with its `?`.
#[derive(Clone, Debug, Default)]
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().filter(|(_, value)| !value.trim().is_empty()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut params = self.without(&[name]);
        params.0.push((name.to_owned(), value.to_string()));
        params
    }

    pub fn without(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(name, _)| !names.contains(&&**name)).cloned().collect())
    }

    pub fn only(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(name, _)| names.contains(&&**name)).cloned().collect())
    }

    /// Counted from 0. Addresses count from 1.
    pub fn page(&self) -> usize {
        self.get("page").and_then(|page| page.parse::<u32>().ok()).map_or(0, |page| page.saturating_sub(1) as usize)
    }
}

impl fmt::Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        write!(f, "?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish())
    }
}
