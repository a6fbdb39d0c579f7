//! The entries of `<topic>.ledger`, and what they add up to.

use serde::{Deserialize, Serialize};

use super::{Extents, LetterSet, Retention};
use crate::Offset;

/// It rises only with a change that older readers would misread. New kinds and fields leave it alone.
pub const VERSION: u32 = 1;
/// With the longest offsets this keeps an entry under 100 KB.
const MOST_RANGES: usize = 2000;
const MAX_TEXT_BYTES: usize = 4096;

/// What was done. A new kind needs a variant here and an arm in [`Action::resolves`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    /// The letters were sent through Kafka to these topics.
    Replayed {
        to: Vec<String>,
        /// How they were repaired on the way.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        map: Option<String>,
    },
    /// The letters repeat others that were replayed.
    Duplicate,
    Discarded,
    /// A group was moved past these offsets of a source partition, both included.
    Skipped {
        group: String,
        topic: String,
        partition: i32,
        first: Offset,
        last: Offset,
        /// The offsets among them of a batch that could not be read, and so has no letters.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unreadable: Option<(Offset, Offset)>,
    },
    /// A running pipeline is asked to skip.
    SkipRequested(SkipRequest),
    /// A running pipeline is asked to run its letters again.
    Requested {
        group: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        map: Option<String>,
        /// Where their repaired copies lie.
        #[serde(default, skip_serializing_if = "LetterSet::is_empty")]
        copies: LetterSet,
    },
    /// These are repaired copies, and no failures of their own.
    Copied,
    /// What this run asked for and has no outcome yet is no longer wanted.
    Withdrawn,
    /// An owner has given the letters to its lanes. One with two starts and no outcome may be killing the process.
    Started {
        group: String,
    },
    Delivered {
        group: String,
    },
    /// A step dropped them. That resolves only those that were merely `held`, for which it was their first try.
    Filtered {
        group: String,
        held: bool,
    },
    /// If they were `renewed`, new letters with the new cause have taken their place.
    FailedAgain {
        group: String,
        reason: String,
        renewed: bool,
    },
    /// They were not run, since an earlier letter of their key is unresolved.
    StillHeld {
        group: String,
    },
    /// A kind that a later version writes. It resolves nothing.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkipRequest {
    pub group: String,
    pub topic: String,
    pub partition: i32,
    /// Every record up to here that lacks an ending is set aside.
    pub last: Offset,
    /// Where a batch that cannot be read begins, if `last` is its end.
    pub unreadable_from: Option<Offset>,
    /// For the letter of the record at `last`.
    pub detail: String,
}

impl Action {
    pub fn resolves(&self) -> bool {
        match self {
            Self::Replayed { .. } | Self::Duplicate | Self::Discarded | Self::Copied | Self::Delivered { .. } => true,
            Self::Filtered { held: resolves, .. } | Self::FailedAgain { renewed: resolves, .. } => *resolves,
            Self::Skipped { .. } | Self::SkipRequested(_) | Self::Requested { .. } | Self::Withdrawn => false,
            Self::Started { .. } | Self::StillHeld { .. } | Self::Unknown => false,
        }
    }

    /// Whether it is a pipeline's answer to a request.
    pub fn is_outcome(&self) -> bool {
        matches!(
            self,
            Self::Delivered { .. } | Self::Filtered { .. } | Self::FailedAgain { .. } | Self::StillHeld { .. }
        )
    }
}

/// Who did something, and why. All entries of one command share it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Signature {
    /// Tells one run of a command from another.
    pub run: String,
    pub by: String,
    pub why: Option<String>,
}

impl Signature {
    const RELEASE: &str = "release-";

    /// That of a pipeline which runs held letters unasked.
    pub fn of_release(group: &str, process: u64) -> Self {
        let why = Some("they were held behind a letter that is now resolved".to_owned());
        Self { run: format!("{}{process:016x}", Self::RELEASE), by: format!("pipeline {group}"), why }
    }

    pub fn is_release(&self) -> bool {
        self.run.starts_with(Self::RELEASE)
    }
}

/// One record of the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub version: u32,
    #[serde(flatten)]
    pub action: Action,
    #[serde(flatten)]
    pub signature: Signature,
    /// Milliseconds since the epoch.
    pub at: i64,
    /// The id of the dead-letter topic, where the broker gives one.
    #[serde(default)]
    pub topic_id: Option<String>,
    /// How many letters it is about. Its ranges may also span offsets that hold no letter.
    #[serde(default)]
    pub count: u64,
    #[serde(default)]
    pub letters: LetterSet,
}

impl Entry {
    /// The entries that record an action, each small enough for one message. See [`LetterSet::bridging`] for `gaps`.
    pub fn recording(
        action: &Action,
        letters: &LetterSet,
        gaps: &LetterSet,
        signature: &Signature,
        topic_id: Option<&str>,
        now_ms: i64,
    ) -> Vec<Self> {
        let (mut action, mut signature) = (action.clone(), signature.clone());
        let map = match &mut action {
            Action::Replayed { map, .. } | Action::Requested { map, .. } => map.as_mut(),
            _ => None,
        };
        for text in [Some(&mut signature.by), signature.why.as_mut(), map].into_iter().flatten() {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        }
        let parts = if letters.is_empty() { vec![LetterSet::default()] } else { letters.split(MOST_RANGES) };
        let entry = |part: LetterSet| Self {
            version: VERSION,
            action: action.clone(),
            signature: signature.clone(),
            at: now_ms,
            topic_id: topic_id.map(str::to_owned),
            count: part.len(),
            letters: part.bridging(gaps),
        };
        parts.into_iter().map(entry).collect()
    }

    /// `None` for what is not an entry that this version can read.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(bytes).ok().filter(|entry| entry.version == VERSION)
    }

    /// Whether a record that does not [`decode`](Self::decode) is an entry of a later version.
    pub fn is_of_later_version(bytes: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        serde_json::from_slice::<Versioned>(bytes).is_ok_and(|entry| entry.version > VERSION)
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an entry is plain data")
    }

    /// Whether it is about this topic, and not an earlier one of the same name.
    pub fn is_about(&self, topic_id: Option<&str>) -> bool {
        self.topic_id.as_deref().zip(topic_id).is_none_or(|(written, current)| written == current)
    }
}

/// Which letters of a topic are resolved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolutions {
    pub resolved: LetterSet,
    /// The part of them that went through Kafka.
    pub replayed: LetterSet,
}

impl Resolutions {
    pub fn apply(&mut self, entry: &Entry) {
        if entry.action.resolves() {
            self.resolved.add(&entry.letters);
        }
        if matches!(entry.action, Action::Replayed { .. }) {
            self.replayed.add(&entry.letters);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.resolved.add(&other.resolved);
        self.replayed.add(&other.replayed);
    }

    /// What has been deleted from a topic that now holds these offsets.
    pub fn retention(&self, retention_ms: Option<i64>, extents: &Extents) -> Retention {
        let deleted: u64 = extents.values().map(|extent| extent.start.max(0) as u64).fold(0, u64::saturating_add);
        let resolved: u64 = extents
            .iter()
            .map(|(&partition, extent)| self.resolved.count_below(partition, extent.start))
            .fold(0, u64::saturating_add);
        Retention { ms: retention_ms, deleted: Some(deleted), lost: Some(deleted - resolved) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"version":1,"kind":"replayed","to":["prices"],"run":"r1","by":"ops@host","why":"fixed","at":5,"topic_id":"abc","count":3,"letters":[{"partition":2,"offsets":[[0,1],[7,7]]}]}"#;

    #[test]
    fn the_stored_form_is_fixed() {
        let signature = Signature { run: "r1".into(), by: "ops@host".into(), why: Some("fixed".into()) };
        let action = Action::Replayed { to: vec!["prices".into()], map: None };
        let letters = [(2, 0..2), (2, 7..8)].into_iter().collect();
        let entries = Entry::recording(&action, &letters, &LetterSet::default(), &signature, Some("abc"), 5);
        assert_eq!(str::from_utf8(&entries[0].encode()), Ok(SAMPLE));
        assert_eq!(Entry::decode(SAMPLE.as_bytes()).as_slice(), entries);
        assert_eq!([Some("abc"), Some("new"), None].map(|id| entries[0].is_about(id)), [true, false, true]);
    }

    #[test]
    fn unknown_fields_are_ignored_and_unknown_kinds_resolve_nothing() {
        let resolved = |text: String| {
            let mut resolutions = Resolutions::default();
            resolutions.apply(&Entry::decode(text.as_bytes())?);
            Some(resolutions.resolved.len())
        };
        assert_eq!(resolved(SAMPLE.replace("\"at\"", "\"new\":{},\"at\"")), Some(3));
        assert_eq!(resolved(SAMPLE.replace("replayed", "pondered")), Some(0));
        assert_eq!(resolved(SAMPLE.replace("\"version\":1", "\"version\":2")), None);
    }

    #[test]
    fn scattered_letters_are_split_to_fit_a_message() {
        let letters: LetterSet = (1..9000).map(|n| (0, Offset::MAX - 3 * n..Offset::MAX - 3 * n + 1)).collect();
        let none = LetterSet::default();
        let entries = Entry::recording(&Action::Discarded, &letters, &none, &Signature::default(), None, 0);
        assert!(entries.iter().all(|entry| entry.encode().len() < 100_000));

        let mut resolutions = Resolutions::default();
        entries.iter().for_each(|entry| resolutions.apply(entry));
        assert_eq!(resolutions.resolved, letters);
    }

    #[test]
    fn only_what_was_deleted_unresolved_is_lost() {
        let resolutions = Resolutions { resolved: [(0, 4..20)].into_iter().collect(), ..Resolutions::default() };
        let retention = resolutions.retention(None, &[(0, 10..30), (1, 2..2)].into());
        assert_eq!((retention.deleted, retention.lost), (Some(12), Some(6)));
    }
}
