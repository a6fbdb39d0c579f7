//! Cuts fields out of JSON text, in the one pass that also checks it.

use jiter::{Jiter, JiterError, Peek};
use siding_core::diagnosis::{self, Diagnosis};

use super::path::{Path, Segment};

pub struct Remove(Inside);

/// What happens to a value.
enum Rule {
    Cut,
    Enter(Inside),
}

/// The rules for a container's members. Those for one key or index include what holds for each.
#[derive(Default)]
struct Inside {
    keys: Vec<(String, Rule)>,
    indices: Vec<(usize, Rule)>,
    each: Option<Box<Rule>>,
}

impl Inside {
    fn new(paths: &[&[Segment]]) -> Self {
        let mut inside = Self::default();
        for (at, path) in paths.iter().enumerate() {
            let head = &path[0];
            if paths[..at].iter().any(|earlier| earlier[0] == *head) {
                continue;
            }
            let applying = paths.iter().filter(|other| other[0] == *head || other[0] == Segment::Each);
            let tails: Vec<_> = applying.map(|other| &other[1..]).collect();
            let rule =
                if tails.iter().any(|tail| tail.is_empty()) { Rule::Cut } else { Rule::Enter(Self::new(&tails)) };
            match head {
                Segment::Key(key) => inside.keys.push((key.clone(), rule)),
                Segment::Index(index) => inside.indices.push((*index, rule)),
                Segment::Each => inside.each = Some(rule.into()),
            }
        }
        inside
    }

    #[inline]
    fn of_key(&self, key: &str) -> Option<&Rule> {
        self.keys.iter().find(|(known, _)| known == key).map(|(_, rule)| rule).or(self.each.as_deref())
    }

    #[inline]
    fn of_index(&self, index: usize) -> Option<&Rule> {
        self.indices.iter().find(|(known, _)| *known == index).map(|(_, rule)| rule).or(self.each.as_deref())
    }
}

impl Remove {
    pub fn new(paths: &[Path]) -> Self {
        Self(Inside::new(&paths.iter().map(|path| &*path.0).collect::<Vec<_>>()))
    }

    /// The text without the paths, or `None` if it has none of them.
    pub fn strip(&self, json: &[u8]) -> Result<Option<Vec<u8>>, Diagnosis> {
        let mut cutter = Cutter { parser: Jiter::new(json), json, kept: Vec::new(), copied: 0 };
        diagnosis::parse_strictly(json, || cutter.value(&self.0).and_then(|()| cutter.parser.finish()).ok())?;
        Ok((cutter.copied > 0).then(|| {
            cutter.kept.extend_from_slice(&json[cutter.copied..]);
            cutter.kept
        }))
    }
}

struct Cutter<'a> {
    parser: Jiter<'a>,
    json: &'a [u8],
    kept: Vec<u8>,
    /// Everything before this is in `kept`, or cut.
    copied: usize,
}

/// How far the walk through one container is.
struct Members {
    /// The end of the opening bracket, then of the latest member.
    end: usize,
    kept_any: bool,
}

impl Cutter<'_> {
    fn value(&mut self, rules: &Inside) -> Result<(), JiterError> {
        let kind = self.parser.peek()?;
        let mut members = Members { end: self.parser.current_index() + 1, kept_any: false };
        match kind {
            Peek::Object => {
                let mut next = self.parser.known_object()?.map(|key| rules.of_key(key));
                while let Some(rule) = next {
                    self.member(rule, &mut members)?;
                    next = self.parser.next_key()?.map(|key| rules.of_key(key));
                }
            }
            Peek::Array => {
                let (mut next, mut index) = (self.parser.known_array()?, 0);
                while next.is_some() {
                    self.member(rules.of_index(index), &mut members)?;
                    (next, index) = (self.parser.array_step()?, index + 1);
                }
            }
            _ => self.parser.known_skip(kind)?,
        }
        Ok(())
    }

    /// A member goes with the comma before it, so the first one that stays must lose its own.
    #[inline]
    fn member(&mut self, rule: Option<&Rule>, members: &mut Members) -> Result<(), JiterError> {
        let start = members.end;
        if let Some(Rule::Cut) = rule {
            self.parser.next_skip()?;
            self.cut(start, self.parser.current_index());
        } else {
            if !members.kept_any && self.copied == start {
                let comma = memchr::memchr(b',', &self.json[start..]).unwrap_or(0);
                self.cut(start, start + comma + 1);
            }
            members.kept_any = true;
            match rule {
                Some(Rule::Enter(rules)) => self.value(rules)?,
                _ => self.parser.next_skip()?,
            }
        }
        members.end = self.parser.current_index();
        Ok(())
    }

    fn cut(&mut self, start: usize, end: usize) {
        if self.copied == 0 {
            self.kept.reserve_exact(self.json.len() - (end - start));
        }
        self.kept.extend_from_slice(&self.json[self.copied..start]);
        self.copied = end;
    }
}
