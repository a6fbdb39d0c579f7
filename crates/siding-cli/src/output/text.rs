//! Values as people read them, with nothing in them that a terminal would obey.

use std::borrow::Cow;
use std::io::{self, IsTerminal};
use std::time::Duration;

use jiff::Timestamp;
use siding_core::units::HumanDuration;

/// Controls, line separators, and the marks that reorder text.
pub(super) fn drives_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// Text from a record or a broker, on one line, with controls written as escapes.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(drives_terminal) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if drives_terminal(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Like [`safe`], with bytes that are not UTF-8 written as `\xNN`.
pub fn safe_bytes(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", safe(chunk.valid()), chunk.invalid().escape_ascii())).collect()
}

/// At most `width` characters, with an ellipsis where some were cut.
pub fn shorten(text: &str, width: usize) -> Cow<'_, str> {
    match text.chars().nth(width) {
        Some(_) => text.chars().take(width.saturating_sub(1)).chain(['…']).collect(),
        None => text.into(),
    }
}

/// One argument of a command that is printed for the user to paste into a shell.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,:/=@+".contains(c)) {
        return text.into();
    }
    format!("'{}'", safe(text).replace('\'', r"'\''")).into()
}

/// Bold on a terminal, unless `NO_COLOR` is set.
pub fn bold(text: &str) -> String {
    let styled = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if styled { format!("\x1b[1m{text}\x1b[0m") } else { text.to_owned() }
}

/// `2,100,000`
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 letter`, `2,100 letters`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A share that is never rounded to none or all.
pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        share if part > 0 && share < 0.1 => "<0.1%".into(),
        share if part < whole && share > 99.9 => ">99.9%".into(),
        share => format!("{share:.1}%"),
    }
}

/// `2025-11-01 09:30:00 UTC`
pub fn time(epoch_ms: i64) -> String {
    Timestamp::from_millisecond(epoch_ms)
        .map_or_else(|_| format!("{epoch_ms} ms"), |time| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())
}

/// `3d 4h ago`, or `in 5m`
pub fn ago(epoch_ms: i64, now_ms: i64) -> String {
    let gap = HumanDuration(Duration::from_secs(now_ms.abs_diff(epoch_ms) / 1000));
    match gap.0.is_zero() {
        true => "just now".into(),
        false if epoch_ms < now_ms => format!("{gap} ago"),
        false => format!("in {gap}"),
    }
}

/// One bar for each count, and a dot for none.
pub fn sparkline(counts: &[u64]) -> String {
    const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let highest = counts.iter().copied().max().unwrap_or(0).max(1);
    counts.iter().map(|&count| BARS[(count * 8).div_ceil(highest) as usize]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_drives_a_terminal_gets_through() {
        assert_eq!(safe_bytes(b"S\xc3\xa3o\x1b[2J\r\n\xc2\x9b\xff"), r"São\u{1b}[2J\r\n\u{9b}\xff");
        assert_eq!(safe("a\u{202e}b"), r"a\u{202e}b");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
    }

    #[test]
    fn a_few_are_not_shown_as_none() {
        assert_eq!([percent(1, 5000), percent(4999, 5000), percent(0, 0)], ["<0.1%", ">99.9%", "0.0%"]);
        assert_eq!(sparkline(&[0, 1, 1000]), "·▁█");
    }
}
