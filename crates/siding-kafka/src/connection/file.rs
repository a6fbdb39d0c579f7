//! Properties files, in Java's dialect or kcat's.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{UTF_8, WINDOWS_1252};
use java_properties::{LineContent, PropertiesIter};

use crate::{Error, Result};

/// Far more than any file of settings, certificates or keys holds.
const LIMIT_BYTES: u64 = 4 << 20;

const ONLY_IN_JAVA: &[&str] = &["sasl.jaas.config", "ssl.truststore.", "ssl.keystore.type", "config.providers"];
const ONLY_IN_KCAT: &[&str] = &[
    "metadata.broker.list",
    "sasl.mechanisms",
    "sasl.username",
    "sasl.password",
    "sasl.oauthbearer.method",
    "ssl.ca.",
    "ssl.certificate.",
    "ssl.key.location",
];

/// The bytes of a file, or why there are none.
pub(super) fn bytes_of(path: impl AsRef<Path>) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LIMIT_BYTES + 1).read_to_end(&mut bytes));
    match read.map_err(|error| error.to_string())? as u64 {
        ..=LIMIT_BYTES => Ok(bytes),
        _ => Err(format!("it is larger than {} MiB", LIMIT_BYTES >> 20)),
    }
}

pub(super) fn text_of(path: impl AsRef<Path>) -> Result<String, String> {
    bytes_of(path).map(|bytes| UTF_8.decode(&bytes).0.into_owned())
}

pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>> {
    let properties = bytes_of(path).and_then(|bytes| parse(&bytes));
    properties.map_err(|cause| Error::config(cause).during(format_args!("read {}", path.display())))
}

/// A backslash is an escape to Java and a plain character to kcat, so the names in the file say whose it is.
fn parse(bytes: &[u8]) -> Result<Vec<(String, String)>, String> {
    let text = UTF_8.decode(bytes).0;
    if text.contains('\0') {
        return Err("it is not text; give the file of properties, and name any key store in it".into());
    }
    let names_any = |names: &[&str]| text.lines().any(|line| names.iter().any(|name| line.trim().starts_with(name)));
    let properties = if names_any(ONLY_IN_KCAT) && !names_any(ONLY_IN_JAVA) { kcat(&text) } else { java(bytes) }?;
    // Both clients drop the space around a value.
    Ok(properties.into_iter().map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect())
}

fn kcat(text: &str) -> Result<Vec<(String, String)>, String> {
    let lines = lines(text).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let property = |(line, number): (&str, usize)| {
        let (name, value) = line.split_once('=').ok_or_else(|| format!("line {number} is not `name=value`"))?;
        Ok((name.to_owned(), value.to_owned()))
    };
    lines.map(property).collect()
}

fn java(bytes: &[u8]) -> Result<Vec<(String, String)>, String> {
    // Java's tools read Latin-1. The blank line ends a last line that asks to be continued.
    let text = format!("{}\n\n", WINDOWS_1252.decode(bytes).0);
    let lines: Vec<&str> = lines(&text).collect();
    let mut properties = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        match line.map(|line| line.consume_content()).map_err(|error| error.line_number().unwrap_or(1)) {
            Ok(LineContent::KVPair(name, value)) => properties.push((name, value)),
            Ok(LineContent::Comment(_)) => {}
            // Java does not look for escapes in a comment.
            Err(number) if lines.get(number - 1).is_some_and(|line| line.starts_with(['#', '!'])) => {}
            Err(number) => return Err(format!("line {number} has a broken `\\u` escape; write a backslash as `\\\\`")),
        }
    }
    Ok(properties)
}

/// Trimmed lines, whichever way they end.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r')).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(file: &[u8], name: &str) -> String {
        parse(file).unwrap().into_iter().find(|(found, _)| found == name).unwrap().1
    }

    #[test]
    fn a_java_file_has_escapes_and_continued_lines() {
        let file = b"\xef\xbb\xbf# from C:\\users\r\na : one \\\r\n   two\\u0021 \r\nb=x\\\\y\\";
        assert_eq!((value(file, "a"), value(file, "b")), ("one two!".into(), "x\\y".into()));
        assert_eq!(value(b"a=p\xe4ss", "a"), "päss");
    }

    #[test]
    fn a_kcat_file_has_neither() {
        let file = "\u{feff}sasl.username = me\r\nsasl.password=p\\nä=ss\\\r\nclient.id=x".as_bytes();
        assert_eq!((value(file, "sasl.username"), value(file, "sasl.password")), ("me".into(), "p\\nä=ss\\".into()));
    }

    #[test]
    fn a_broken_line_is_named_and_not_quoted() {
        assert_eq!(parse(b"sasl.username=me\nhunter2").unwrap_err(), "line 2 is not `name=value`");
        assert!(parse(b"a=1\nb=C:\\users").unwrap_err().starts_with("line 2 has a broken"));
    }
}
