//! Telling the words that name a fault from those that only name one record.

pub const WORD: u8 = 1;
pub const DIGIT: u8 = 2;
pub const UPPER: u8 = 4;
pub const LOWER: u8 = 8;
pub const NOT_HEX: u8 = 16;
pub const ALPHANUMERIC: u8 = DIGIT | UPPER | LOWER;

/// The classes of each byte. Every byte of a non-ASCII character is part of a word, so none is ever split.
pub const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' => WORD | DIGIT,
            b'a'..=b'f' => WORD | LOWER,
            b'A'..=b'F' => WORD | UPPER,
            b'g'..=b'z' => WORD | LOWER | NOT_HEX,
            b'G'..=b'Z' => WORD | UPPER | NOT_HEX,
            b'_' | 0x80.. => WORD | NOT_HEX,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

/// What follows one of these is the name of a field, a type or the like.
#[rustfmt::skip]
const BEFORE_A_NAME: &[&str] = &[
    "field", "fields", "property", "properties", "attribute", "column", "parameter", "param", "argument", "member",
    "element", "constraint", "table", "relation", "index", "type", "types", "class", "method", "function", "invoke",
    "because", "reading", "header", "path", "pointer", "keyword", "tag", "schema", "missing", "required", "expected",
    "expecting", "converter", "step",
];
/// What comes before one of these is such a name.
#[rustfmt::skip]
const AFTER_A_NAME: &[&str] = &[
    " is a required", " is required", " is missing", " is null", " is undefined", " is not defined", " is not allowed",
    " is a dependency", " was unexpected", " must ", " cannot be ", " should be ", " field", " property", " object ", " failed on",
];
/// The keys whose values say what is wrong, in JSON bodies and in `key=value` lists.
#[rustfmt::skip]
const FAULT_KEYS: &[&str] = &[
    "error", "errors", "err", "message", "msg", "detail", "title", "description", "error_description", "reason", "code",
    "desc", "error_code", "errorCode", "errno", "sqlstate", "status", "statusCode", "status_code", "type", "field", "param",
    "property", "propertyPath", "loc", "interpolatedMessage",
];
const BEFORE_A_STATUS: &[&str] =
    &["http", "status", "code", "statuscode", "status_code", "answered", "returned", "responded"];
const TYPE_NAMES: &[&str] =
    &["int", "uint", "float", "i", "u", "f", "utf", "utf-", "base", "sha", "sha-", "iso-", "rfc"];
const WIDTHS: &[&str] = &["8", "16", "32", "64", "128", "256", "8601", "3339"];
const DAYS_AND_MONTHS: &str = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";

fn is_in(list: &[&str], word: &str) -> bool {
    list.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// The word that `text` ends with, which may be empty.
#[inline]
pub fn last_word(text: &str) -> &str {
    &text[text.bytes().rposition(|byte| CLASSES[byte as usize] & WORD == 0).map_or(0, |at| at + 1)..]
}

/// The last word before some punctuation, and the text before that word.
fn previous_word(text: &str) -> (&str, &str) {
    let text = text.trim_end_matches([' ', ':', '=', '[', '(', '"', '\'']);
    text.split_at(text.len() - last_word(text).len())
}

pub fn names_the_fault(key: &str) -> bool {
    is_in(FAULT_KEYS, key)
}

/// Whether a word with digits in it is the same for every record with this fault: `int32`, `line2` or a status.
#[inline]
pub fn is_name_or_code(before: &str, word: &str, after: &str) -> bool {
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &word[stem.len()..];
    match digits.len() {
        _ if stem == "ORA-" => true,
        0 | 6.. => false,
        _ if stem.is_empty() => digits.len() > 1 && is_code(before, digits, after),
        _ if is_in(TYPE_NAMES, stem) && WIDTHS.contains(&digits) => stem.len() > 1 || !before.ends_with(['/', '=']),
        _ if is_in(&["ipv4", "ipv6", "md5", "oauth2", "x509"], word) => true,
        1 => is_numbered_field(before, stem, after),
        _ => false,
    }
}

fn is_code(before: &str, digits: &str, after: &str) -> bool {
    let (earlier, word) = previous_word(before);
    let is_status = digits.len() == 3 && ("100".."600").contains(&digits);
    if word.eq_ignore_ascii_case("code") {
        // A postal code or a character's code is a value.
        return is_in(&["error", "status", "response", "exit", "http"], previous_word(earlier).1)
            || (is_status && before.trim_end().ends_with([':', '=']));
    }
    let has_phrase = || {
        let phrase = after.strip_prefix(' ').unwrap_or_default();
        [
            "Bad ",
            "Not ",
            "Client ",
            "Server ",
            "Internal ",
            "Service ",
            "Gateway ",
            "Un",
            "Forbidden",
            "Conflict",
            "Gone",
        ]
        .iter()
        .chain(&["Payload ", "Request ", "Content ", "Too Many", "Method ", "Precondition "])
        .any(|start| phrase.starts_with(start))
    };
    is_in(&["errno", "sqlstate", "errorcode", "error_code"], word)
        || (is_status && (is_in(BEFORE_A_STATUS, word) || has_phrase()))
}

fn is_numbered_field(before: &str, stem: &str, after: &str) -> bool {
    let is_plain = stem.len() >= 3
        && stem.starts_with(|c: char| c.is_ascii_lowercase())
        && stem.ends_with(|c: char| c.is_ascii_alphabetic())
        && stem.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    let is_alone = before.is_empty() && after.is_empty();
    let leads_a_clause = before.trim_end().chars().next_back().is_none_or(|c| ":;,".contains(c))
        && (after.starts_with(':') || AFTER_A_NAME.iter().any(|words| after.starts_with(words)));
    is_plain
        && (is_alone || leads_a_clause || before.ends_with(['.', '/']) || is_in(BEFORE_A_NAME, previous_word(before).1))
}

/// Whether the case changes more often than it does in any name.
pub fn looks_random(word: &str) -> bool {
    let word = word.rsplit('_').next().unwrap_or(word);
    let humps = word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    word.len() >= 8 && humps.count() >= 3 && word.bytes().filter(u8::is_ascii_uppercase).count() * 5 >= word.len() * 2
}

/// Whether a word in capitals is an id that happens to have no digit, such as `ORD-XKQP`.
pub fn is_lettered_id(before: &str, word: &str, after: &str) -> bool {
    word.contains('-') && !is_in(BEFORE_A_NAME, previous_word(before).1) && !after.starts_with(" header")
}

/// The length of the value after a `=`, if that stands in a bracketed list of fields.
pub fn listed_value_len(before: &str, after: &str) -> Option<usize> {
    let is_listed =
        [", ", "(", "{"].iter().any(|mark| before[..before.len() - last_word(before).len()].ends_with(mark));
    let (len, closes) = match after.strip_prefix('[') {
        Some(items) => (items.find(['[', ']', '='])? + 2, "]"),
        None => (after.find([',', ')', '}', '(', '{', '=', '"', '\''])?, ",)}"),
    };
    let last = if closes == "]" { len - 1 } else { len };
    (is_listed && after[last..].starts_with(|c| closes.contains(c))).then_some(len)
}

/// Whether quoted text names a field or a type, or is itself an error message.
pub fn is_worth_keeping(before: &str, quoted: &str, after: &str) -> bool {
    let (earlier, word) = previous_word(before);
    let lead = before.trim_end();
    let is_json_value = lead.strip_suffix(':').is_some_and(|key| key.trim_end().ends_with('"'));
    if lead.ends_with([':', '=']) && names_the_fault(word) && (is_json_value || lead.ends_with('=')) {
        return true;
    }
    // Spring's HTTP clients quote the whole body of the response.
    if quoted.starts_with(['{', '[']) && FAULT_KEYS.iter().any(|key| quoted.contains(&format!("\"{key}\""))) {
        return true;
    }
    let is_name = (1..=160).contains(&quoted.len())
        && quoted.bytes().all(|byte| CLASSES[byte as usize] & WORD != 0 || b".$/#-[]()<>".contains(&byte));
    if !is_name || is_json_value {
        return false;
    }
    let is_json_key = after.trim_start().starts_with(':') && lead.ends_with(['{', ',']);
    let is_subscript =
        before.strip_suffix('[').is_some_and(|owner| !last_word(owner).is_empty() && after.starts_with(']'));
    let is_class = quoted.starts_with(|c: char| c.is_ascii_lowercase())
        && quoted.matches('.').count() >= 2
        && quoted.rsplit('.').next().is_some_and(|name| name.starts_with(|c: char| c.is_ascii_uppercase()));
    let is_path =
        ["$.", "#/"].iter().any(|start| quoted.starts_with(start)) || (word == "at" && quoted.starts_with(['/', '.']));
    let is_missing_key = is_in(&["key", "keys"], word) && is_in(&["missing", "required"], previous_word(earlier).1);
    let is_what_failed = (word == "for" && is_in(&["valid", "invalid", "value"], previous_word(earlier).1))
        || (word == "key" && before.contains("Duplicate entry"));
    // Python's KeyError says nothing else.
    let is_alone = before.is_empty() && after.is_empty();
    let is_introduced = is_in(BEFORE_A_NAME, word);
    is_json_key
        || is_subscript
        || is_class
        || is_path
        || is_missing_key
        || is_what_failed
        || is_alone
        || is_introduced
        || AFTER_A_NAME.iter().any(|words| after.starts_with(words))
}

/// Whether `text`, which a colon follows, ends in something like `Invalid UUID string`.
#[inline]
pub fn introduces_value(text: &str) -> bool {
    let word = last_word(text);
    matches!(word, "string" | "value" | "input" | "id" | "ID" | "key" | "token")
        && text[..text.len() - word.len()].ends_with(' ')
        && !text[..text.len() - word.len()].ends_with(": ")
}

/// `text` without the sign, or the names of day and month, that belong to the number after it.
#[inline]
pub fn without_lead_in(text: &str) -> &str {
    if let Some(unsigned) = text.strip_suffix(['-', '+']) {
        return unsigned;
    }
    let mut text = text;
    while let Some(rest) = text.strip_suffix(' ').map(|rest| rest.trim_end_matches(','))
        && let name = last_word(rest)
        && name.len() == 3
        && DAYS_AND_MONTHS.contains(name)
    {
        text = &rest[..rest.len() - 3];
    }
    text
}

/// The length of the half of the day or the zone that follows a time.
#[inline]
pub fn time_suffix(after: &str) -> usize {
    if !matches!(after.as_bytes(), [b' ', b'A'..=b'Z', b'A'..=b'Z', ..]) {
        return 0;
    }
    let word = after[1..].split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    let zones = ["AM", "PM", "UTC", "GMT", "BST", "CET", "CEST", "EST", "EDT", "CST", "CDT", "PST", "PDT"];
    if zones.contains(&word) { 1 + word.len() } else { 0 }
}
