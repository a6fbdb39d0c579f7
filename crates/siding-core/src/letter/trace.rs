//! Finding the root exception in a stack trace.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};

/// Indented ones belong to suppressed exceptions, which can come after the root.
static CAUSED_BY: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\nCaused by: "));

/// Bytes as text, without a copy when they are UTF-8.
#[inline]
pub(super) fn text(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// The class and message of the innermost exception of a Java, Python or .NET trace.
pub(super) fn root(trace: &[u8]) -> Option<(&str, Cow<'_, str>)> {
    let from_root = if trace.starts_with(b"Traceback (") {
        let frame = memmem::rfind(trace, b"\n  File ")?;
        let lines = memchr::memchr_iter(b'\n', &trace[frame..]).map(|at| &trace[frame + at + 1..]);
        lines.into_iter().find(|line| !line.starts_with(b" "))?
    } else if let Some(at) = CAUSED_BY.find_iter(trace).last() {
        &trace[at + CAUSED_BY.needle().len()..]
    } else {
        memmem::find_iter(trace, b" ---> ").last().map_or(trace, |at| &trace[at + 6..])
    };
    // A message can span lines, so it ends only at the first frame.
    let mut line_ends = memchr::memchr_iter(b'\n', from_root);
    let end =
        line_ends.find(|&at| from_root[at + 1..].starts_with(b"\t") || from_root[at + 1..].starts_with(b"   at "));
    let (headline, frames) = from_root.split_at(end.unwrap_or(from_root.len()));
    let (class, message) = split_class(headline.trim_ascii_end())?;
    if !message.is_empty() {
        return Some((class, text(message)));
    }
    // With no message, only the place tells one NullPointerException from another.
    let frame = frames.trim_ascii_start().split(|&byte| byte == b'\n').next().filter(|frame| frame.starts_with(b"at "));
    Some((class, text(frame.unwrap_or_default().trim_ascii_end())))
}

/// Splits `com.example.SomeException: message`. The class must look like one.
pub(super) fn split_class(headline: &[u8]) -> Option<(&str, &[u8])> {
    let end = headline.iter().position(|&byte| !(byte.is_ascii_alphanumeric() || b"._$".contains(&byte)));
    let (class, rest) = headline.split_at(end.unwrap_or(headline.len()));
    let message = if rest.is_empty() { rest } else { rest.strip_prefix(b":")?.trim_ascii_start() };
    let class = str::from_utf8(class).ok()?;
    let (package, name) = class.rsplit_once('.').unwrap_or(("", class));
    let is_named_so = ["Exception", "Error"].iter().any(|end| name.len() > end.len() && name.ends_with(end));
    (name.starts_with(|c: char| c.is_ascii_uppercase()) && (is_named_so || !package.is_empty()))
        .then_some((class, message))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_root_is_the_innermost_exception() {
        for (trace, class, message) in [
            (
                "a.Outer: x\n\tat a\nCaused by: a.Root: one\n two\n\tat b\n\tSuppressed: a.S\n\tCaused by: a.No",
                "a.Root",
                "one\n two",
            ),
            ("a.Outer: x\r\n\tat a\r\nCaused by: a.Root: why\r\n\t... 3 more\r\n", "a.Root", "why"),
            (
                "java.lang.NullPointerException\n\tat a.B.c(B.java:1)\n",
                "java.lang.NullPointerException",
                "at a.B.c(B.java:1)",
            ),
            (
                "Traceback (most recent call last):\n  File \"a.py\", line 1\n    x()\nKeyError: 'sku'\n",
                "KeyError",
                "'sku'",
            ),
            ("System.Exception: x\n ---> System.FormatException: bad\n   at A.B()", "System.FormatException", "bad"),
        ] {
            assert_eq!(super::root(trace.as_bytes()), Some((class, message.into())));
        }
        assert_eq!(super::root(b"goroutine 1 [running]:\n"), None);
    }
}
