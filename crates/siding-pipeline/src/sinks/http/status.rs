//! What each status means for a record.

use std::ops::RangeInclusive;

use http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::refuse;
use crate::file::HttpSink;
use crate::yaml::{Document, Error};

const ALL: RangeInclusive<u16> = 100..=599;
const REJECT: [u16; 8] = [400, 409, 410, 413, 414, 415, 422, 431];
const OUTAGE: [u16; 6] = [401, 403, 429, 502, 503, 504];

/// A status such as 404, or a class such as 5xx.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("type" = ["integer", "string"]))]
pub struct Statuses(RangeInclusive<u16>);

impl TryFrom<String> for Statuses {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim().to_ascii_lowercase();
        let range = match text.strip_suffix("xx") {
            Some(class) => class.parse::<u8>().map(|class| u16::from(class) * 100).map(|first| first..=first + 99),
            None => text.parse().map(|status| status..=status),
        };
        let range = range.ok().filter(|range| ALL.contains(range.start()));
        range.map(Self).ok_or("expected a status such as 404, or a class such as 5xx")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Accept,
    Reject,
    Outage,
    Unclear,
}

pub struct Meanings(Vec<Meaning>);

impl Meanings {
    /// What the file lists outranks the defaults, and a status outranks a class.
    pub fn new(settings: &HttpSink, document: &Document) -> Result<Self, Error> {
        let mut table = vec![Meaning::Unclear; usize::from(*ALL.end()) + 1];
        let mut listed: Vec<(&Statuses, &str, Meaning)> = Vec::new();
        for (key, list, default, meaning) in [
            ("accept", &settings.accept, &*Vec::from_iter(200..300), Meaning::Accept),
            ("reject", &settings.reject, &REJECT, Meaning::Reject),
            ("outage", &settings.outage, &OUTAGE, Meaning::Outage),
        ] {
            if list.is_none() {
                default.iter().for_each(|&status| table[usize::from(status)] = meaning);
            }
            for statuses in list.iter().flatten() {
                if let Some((_, other, _)) = listed.iter().find(|it| it.0 == statuses && it.1 != key) {
                    return Err(refuse(
                        document,
                        key,
                        &format!("`{other}` lists one of these too; keep it in one list"),
                    ));
                }
                listed.push((statuses, key, meaning));
            }
        }
        listed.sort_by_key(|(statuses, ..)| statuses.0.start() == statuses.0.end());
        for (statuses, _, meaning) in listed {
            statuses.0.clone().for_each(|status| table[usize::from(status)] = meaning);
        }
        if !table.contains(&Meaning::Accept) {
            return Err(refuse(document, "accept", "no status is accepted, so no record could be delivered"));
        }
        if let Some(status) = OUTAGE.into_iter().find(|&status| table[usize::from(status)] == Meaning::Reject) {
            tracing::warn!("`reject` covers {status}, so records become dead letters while the sink answers that");
        }
        Ok(Self(table))
    }

    pub fn of(&self, status: StatusCode) -> Meaning {
        self.0.get(usize::from(status.as_u16())).copied().unwrap_or(Meaning::Unclear)
    }
}
