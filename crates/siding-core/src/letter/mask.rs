//! Masking the parts of an error message that change from one record to the next.
//!
//! It takes one pass and remembers nothing, so a letter's cause does not depend on which other letters were read. In
//! doubt it keeps text: two causes for one fault cost a line on a screen, but one cause for two faults gets the wrong
//! letters discarded.

mod words;

use words::{ALPHANUMERIC, CLASSES, DIGIT, LOWER, NOT_HEX, UPPER, WORD};

/// What stands in a pattern for the variable parts.
pub const MASK: &str = "<*>";
/// A longer message is read only this far.
const MAX_READ_BYTES: usize = 2048;
const MAX_PATTERN_BYTES: usize = 400;

/// Writes the pattern of `detail` over `pattern`.
pub fn mask(detail: &str, pattern: &mut String) {
    pattern.clear();
    Masker::new(&detail[..detail.floor_char_boundary(MAX_READ_BYTES)], pattern).run();
    pattern.truncate(pattern.floor_char_boundary(MAX_PATTERN_BYTES));
    pattern.truncate(pattern.trim_end().len());
}

struct Masker<'a> {
    text: &'a str,
    out: &'a mut String,
    /// The text before this has been copied or masked. Ordinary words are copied late, many at a time.
    done: usize,
}

impl<'a> Masker<'a> {
    fn new(text: &'a str, out: &'a mut String) -> Self {
        Self { text, out, done: 0 }
    }

    fn run(mut self) {
        let bytes = self.text.as_bytes();
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            at = match byte {
                b' ' => at + 1,
                _ if CLASSES[byte as usize] & WORD != 0 => self.word(at),
                b'"' | b'\'' | b'`' => self.quote(at),
                b'@' => self.address(at),
                b'=' => self.assignment(at),
                b'[' => self.parser_location(at),
                b':' => self.final_value(at),
                b'\n' | b'\r' | b'\t' => {
                    let end = self.text.len() - self.text[at..].trim_ascii_start().len();
                    self.replace(at, end, " ")
                }
                _ => at + 1,
            };
        }
        self.copy_to(bytes.len());
    }

    fn copy_to(&mut self, at: usize) {
        self.out.push_str(&self.text[self.done..at]);
        self.done = at;
    }

    fn replace(&mut self, start: usize, end: usize, with: &str) -> usize {
        self.copy_to(start);
        self.out.push_str(with);
        self.done = end;
        end
    }

    /// Masks `start..end`. Neighbouring masks merge, so that a time, a decimal or a list of any length is one.
    fn hide(&mut self, start: usize, end: usize) -> usize {
        self.replace(start, end, "");
        self.out.truncate(words::without_lead_in(self.out).len());
        let before = self.out.trim_end_matches([' ', ',', '.', ':', '/', '-', '+']);
        match before.ends_with(MASK) && self.out.len() - before.len() <= 2 && !self.out.ends_with(": ") {
            true => self.out.truncate(before.len()),
            false => self.out.push_str(MASK),
        }
        end
    }

    /// Where the word at `start` ends, and the classes of its bytes. Hyphens join words.
    #[inline]
    fn word_at(&self, start: usize) -> (usize, u8) {
        let bytes = self.text.as_bytes();
        let (mut end, mut classes) = (start, 0);
        while let Some(&byte) = bytes.get(end) {
            let class = CLASSES[byte as usize];
            if class & WORD == 0 && !(byte == b'-' && end > start && self.class_at(end + 1) & WORD != 0) {
                break;
            }
            classes |= class;
            end += 1;
        }
        (end, classes)
    }

    #[inline]
    fn class_at(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).map_or(0, |&byte| CLASSES[byte as usize])
    }

    #[inline]
    fn word(&mut self, start: usize) -> usize {
        let (end, classes) = self.word_at(start);
        if classes & DIGIT == 0 && end - start < 6 {
            return end;
        }
        let word = &self.text[start..end];
        let (before, after) = (&self.text[..start], &self.text[end..]);
        let varies = match classes & ALPHANUMERIC {
            _ if classes & DIGIT != 0 => !words::is_name_or_code(before, word, after),
            _ if classes & NOT_HEX == 0 => true,
            UPPER => words::is_lettered_id(before, word, after),
            LOWER => false,
            _ => words::looks_random(word),
        };
        if varies {
            return self.hide(start, end + words::time_suffix(after));
        }
        match word {
            // Jackson goes on to say where the JSON was cut off, which is chance.
            "end-of-input" => self.replace(end, self.text.len(), ""),
            // PostgreSQL goes on to quote the row.
            "contains" if before.ends_with("Failing row ") && after.starts_with(" (") => {
                self.hide(end + 1, self.text.len())
            }
            "constant" if before.ends_with("No enum ") => {
                after.rfind('.').map_or(end, |dot| self.hide(end + dot + 1, self.text.len()))
            }
            _ => end,
        }
    }

    fn quote(&mut self, open: usize) -> usize {
        let bytes = self.text.as_bytes();
        let mark = bytes[open];
        let is_bytes_literal = words::last_word(&self.text[..open]) == "b";
        if open > 0 && self.class_at(open - 1) & ALPHANUMERIC != 0 && !is_bytes_literal {
            return open + 1;
        }
        let mut marks = memchr::memchr_iter(mark, &bytes[open + 1..]).map(|at| open + 1 + at);
        let closes = |&at: &usize| {
            let is_escaped = bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
            (!is_escaped || at == open + 2)
                && self.class_at(at + 1) & ALPHANUMERIC == 0
                && bytes.get(at + 1) != Some(&mark)
        };
        let Some(close) = marks.find(closes) else {
            return if mark == b'"' { self.hide(open, bytes.len()) } else { open + 1 };
        };
        let quoted = &self.text[open + 1..close];
        if !words::is_worth_keeping(&self.text[..open], quoted, &self.text[close + 1..]) {
            return self.hide(open, close + 1);
        }
        self.copy_to(open + 1);
        Masker::new(quoted, self.out).run();
        self.done = close;
        close + 1
    }

    /// An e-mail address, or the hash in Java's `Class@1b6d3586`.
    fn address(&mut self, at: usize) -> usize {
        let is_part = |c: char| c.is_alphanumeric() || "._-+".contains(c);
        let after = &self.text[at + 1..];
        let host = after[..after.len() - after.trim_start_matches(is_part).len()].trim_end_matches('.');
        if host.is_empty() || at == 0 || self.class_at(at - 1) & WORD == 0 {
            return at + 1;
        }
        if !host.contains('.') {
            return self.hide(at + 1, at + 1 + host.len());
        }
        self.copy_to(at);
        self.out.truncate(self.out.trim_end_matches(|c| is_part(c) || MASK.contains(c)).len());
        self.hide(at, at + 1 + host.len())
    }

    /// `user=someone`, and PostgreSQL's `Key (email)=(someone)`.
    fn assignment(&mut self, at: usize) -> usize {
        let (before, after) = (&self.text[..at], &self.text[at + 1..]);
        if before.ends_with(')')
            && after.starts_with('(')
            && let Some(close) = after.find(')')
        {
            return self.hide(at + 2, at + 1 + close);
        }
        // In a `toString`, such as `Order(name=Ann Lee, tags=[a, b])`, a value runs to the next field.
        let listed = words::listed_value_len(before, after);
        let end = listed.map_or_else(|| self.word_at(at + 1).0, |len| at + 1 + len);
        let is_value = end > at + 1 && at > 0 && self.class_at(at - 1) & WORD != 0;
        if is_value && !words::names_the_fault(words::last_word(before)) { self.hide(at + 1, end) } else { at + 1 }
    }

    /// Jackson's `at [Source: ...; line: 1, column: 5]`, which can quote the whole payload.
    fn parser_location(&mut self, open: usize) -> usize {
        let rest = &self.text[open..];
        if !rest.starts_with("[Source:") {
            return open + 1;
        }
        let position = ["; line: ", "; byte offset: "].iter().find_map(|words| rest.find(words));
        let close = position.and_then(|at| Some(open + at + rest[at..].find(']')? + 1));
        // After a syntax error, the path that follows is only where the parser happened to be.
        let is_syntax =
            ["Unexpected ", "Unrecognized token", "Illegal ", "Invalid UTF"].iter().any(|s| self.text.starts_with(s));
        let end = self.replace(open, close.filter(|_| !is_syntax).unwrap_or(self.text.len()), "");
        self.out.truncate(self.out.trim_end().trim_end_matches(" at").trim_end().len());
        end
    }

    /// A last word that is introduced as a value, as in `Invalid UUID string: nope`.
    fn final_value(&mut self, colon: usize) -> usize {
        let is_last_word = |word: &str| !word.is_empty() && !word.contains([' ', '"', '\'']);
        match words::introduces_value(&self.text[..colon])
            && self.text[colon..].strip_prefix(": ").is_some_and(is_last_word)
        {
            true => self.hide(colon + 2, self.text.len()),
            false => colon + 1,
        }
    }
}

#[cfg(test)]
mod tests;
