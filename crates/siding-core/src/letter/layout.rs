//! Which of a letter's headers say what. That depends only on their names, so it is worked out once for each list.

use std::str::FromStr;

use super::dialect::{self, DIALECTS, Dialect, FIELDS, Field, HAND_ROLLED, HAND_ROLLED_PREFIXES, LAST_RESORTS, Quirk};
use crate::envelope;

const HAND_ROLLED_WRITER: &str = "hand-rolled";

/// A header that the user says holds a field, written `reason=NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeaderName {
    field: Field,
    name: String,
}

impl HeaderName {
    const FIELDS: [(&str, Field); 9] = [
        ("reason", Field::Class),
        ("detail", Field::Message),
        ("trace", Field::Trace),
        ("source_topic", Field::Topic),
        ("source_partition", Field::Partition),
        ("source_offset", Field::Offset),
        ("source_timestamp", Field::Timestamp),
        ("group", Field::Group),
        ("attempts", Field::Attempts),
    ];

    pub fn new(field: &str, name: &str) -> Result<Self, String> {
        let typed = field.trim().to_lowercase().replace(['-', '.'], "_");
        let is_meant = |word: &str| word == typed || word.strip_prefix("source_") == Some(&typed);
        match Self::FIELDS.iter().find(|(word, _)| is_meant(word)) {
            Some(&(_, field)) => Ok(Self { field, name: name.to_owned() }),
            None => Err(format!("{field:?} is not a field; use {}", Self::FIELDS.map(|(word, _)| word).join(", "))),
        }
    }
}

impl FromStr for HeaderName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (field, name) = text.split_once('=').ok_or("write FIELD=NAME, such as reason=x-error")?;
        Self::new(field, name)
    }
}

impl std::fmt::Display for HeaderName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let word = Self::FIELDS.iter().find(|(_, field)| *field == self.field).map_or("", |(word, _)| word);
        write!(f, "{word}={}", self.name)
    }
}

/// The field that each header holds, if any.
type Roles = Vec<Option<Field>>;

pub(super) struct Layout {
    pub writer: Option<&'static str>,
    pub quirks: &'static [Quirk],
    /// Of the headers that repeat a field, only the one that counts has a role.
    pub roles: Roles,
    /// For each header, whether a replay removes it.
    pub stripped: Vec<bool>,
    /// Whether a replay has sent the record before.
    pub replayed: bool,
    /// Whether Spring's JSON serializer wrote the key or value.
    pub typed: bool,
}

impl Layout {
    pub fn of(names: &[&[u8]], named: &[HeaderName]) -> Self {
        let has = |name: &str| names.contains(&name.as_bytes());
        let mut present: Vec<_> =
            DIALECTS.iter().filter_map(|dialect| Some((recency(dialect, names)?, dialect))).collect();
        let mut stripped: Vec<_> =
            names.iter().map(|name| present.iter().any(|(_, dialect)| strips(dialect, name))).collect();

        let mut own = hand_rolled(names, &stripped, present.is_empty() && named.is_empty());
        if present.is_empty() && named.is_empty() && own.iter().all(Option::is_none) {
            present.extend(LAST_RESORTS.iter().find_map(|dialect| Some((recency(dialect, names)?, dialect))));
        }
        // Writers copy earlier writers' headers forward, and the latest one explains why the letter is here.
        let latest = present.iter().rev().max_by_key(|(recency, _)| *recency);
        let own_recency = own.iter().rposition(|role| matches!(role, Some(Field::Class | Field::Message)));
        let latest = latest.filter(|(recency, _)| own_recency.is_none_or(|own| own as isize <= *recency));

        for (at, name) in names.iter().enumerate() {
            stripped[at] |= own[at].is_some()
                || latest.map_or_else(|| without_prefix(name).is_some(), |(_, dialect)| strips(dialect, name));
        }
        let (mut writer, quirks, mut roles) = match latest {
            Some((_, dialect)) => (Some(dialect.name), dialect.quirks, roles_in(dialect, names)),
            None => {
                keep_one_each(&mut own, |_| false);
                (own.iter().any(Option::is_some).then_some(HAND_ROLLED_WRITER), &[][..], own)
            }
        };
        for HeaderName { field, name } in named {
            let Some(at) = names.iter().rposition(|other| *other == name.as_bytes()) else { continue };
            let overruled: &[Field] = match field {
                Field::Class | Field::Message if latest.is_some() => {
                    &[*field, Field::Trace, Field::CauseClass, Field::CauseMessage]
                }
                _ => &[*field],
            };
            for (role, (other, stripped)) in roles.iter_mut().zip(names.iter().zip(&mut stripped)) {
                role.take_if(|role| overruled.contains(role));
                *stripped |= *other == name.as_bytes();
            }
            roles[at] = Some(*field);
            writer.get_or_insert(HAND_ROLLED_WRITER);
        }
        let typed = has(dialect::SPRING_VALUE_TYPE) || has(dialect::SPRING_KEY_TYPE);
        Self { writer, quirks, roles, stripped, replayed: has(envelope::REPLAY_COUNT), typed }
    }

    #[inline]
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}

/// Higher for a dialect that wrote later, and `None` for one that is absent.
fn recency(dialect: &Dialect, names: &[&[u8]]) -> Option<isize> {
    let marks = |name: &&[u8]| dialect.markers.iter().any(|marker| marker.as_bytes() == *name);
    if dialect.quirks.contains(&Quirk::Prepends) {
        names.iter().position(marks).map(|at| -1 - at as isize)
    } else {
        names.iter().rposition(marks).map(|at| at as isize)
    }
}

fn field_of(dialect: &Dialect, name: &[u8]) -> Option<Field> {
    dialect.fields.iter().find(|(_, known)| known.as_bytes() == name).map(|(field, _)| *field)
}

fn strips(dialect: &Dialect, name: &[u8]) -> bool {
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix.as_bytes()),
        None => name == pattern.as_bytes(),
    };
    dialect.strip.iter().any(matches) || field_of(dialect, name).is_some()
}

fn roles_in(dialect: &Dialect, names: &[&[u8]]) -> Roles {
    let mut roles: Roles = names.iter().map(|name| field_of(dialect, name)).collect();
    if !dialect.quirks.contains(&Quirk::Prepends) {
        keep_one_each(&mut roles, |_| false);
        return roles;
    }
    // A hop's account of its failure ends at its topic, so a cause beyond that is an earlier hop's.
    let hop_end = roles.iter().position(|role| *role == Some(Field::Topic)).unwrap_or(roles.len());
    for role in &mut roles[hop_end..] {
        role.take_if(|field| matches!(field, Field::CauseClass | Field::CauseMessage));
    }
    let origin = dialect.quirks.contains(&Quirk::SourceComesLast);
    keep_one_each(&mut roles, |field| match field {
        Field::Class | Field::Message | Field::CauseClass | Field::CauseMessage => true,
        Field::Topic | Field::Partition | Field::Offset => !origin,
        Field::DecodeTopic => origin,
        _ => false,
    });
    roles
}

/// Leaves each field with its last header, or its first.
fn keep_one_each(roles: &mut Roles, first_counts: impl Fn(Field) -> bool) {
    let mut holders = [None; FIELDS];
    for at in 0..roles.len() {
        let Some(field) = roles[at] else { continue };
        match holders[field as usize] {
            Some(_) if first_counts(field) => roles[at] = None,
            earlier => {
                earlier.inspect(|&earlier: &usize| roles[earlier] = None);
                holders[field as usize] = Some(at);
            }
        }
    }
}

/// Reads the headers that no framework has claimed. Names such as `error`, which an application's own records can
/// have, count only with `bare_names` and where nothing clearer is there.
fn hand_rolled(names: &[&[u8]], claimed: &[bool], bare_names: bool) -> Roles {
    let roles = |role_of: &dyn Fn(&[u8]) -> Option<Field>| -> Roles {
        names.iter().zip(claimed).map(|(name, claimed)| role_of(name).filter(|_| !claimed)).collect()
    };
    let field = |word: &str, prefixed: bool| {
        let is_known = |known: &str| known.split(' ').take_while(|known| prefixed || *known != "|").any(|k| k == word);
        HAND_ROLLED.iter().find(|(_, known)| is_known(known)).map(|(field, _)| *field)
    };
    let prefixed = roles(&|name| field(&without_prefix(name)?, true));
    if !bare_names || prefixed.iter().any(Option::is_some) {
        return prefixed;
    }
    let bare = roles(&|name| field(squeeze(name).trim_start_matches('x'), false));
    let says_why = bare.iter().any(|role| matches!(role, Some(Field::Class | Field::Message | Field::Trace)));
    if says_why { bare } else { prefixed }
}

/// What follows `dlq` or the like in a name, without case and punctuation.
fn without_prefix(name: &[u8]) -> Option<String> {
    let name = squeeze(name);
    HAND_ROLLED_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).map(str::to_owned)
}

fn squeeze(name: &[u8]) -> String {
    name.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(|byte| byte.to_ascii_lowercase() as char).collect()
}
