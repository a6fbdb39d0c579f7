//! Settings files in YAML, with `${VAR}` and `${VAR:default}` in any value.
//!
//! Variables are filled in after parsing, so their content cannot change the file's structure, and no error shows it.
//! A key that the target struct lacks is always refused; `#[serde(flatten)]` and `untagged` would hide that from us.

mod deserializer;
#[cfg(test)]
mod tests;
mod tree;
mod variables;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use self::tree::{Content, Node, Position};
use crate::secrets::Secrets;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// What is wrong with a file, with the line that it is wrong on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A parsed file.
pub struct Document {
    source: Source,
    root: Node,
}

struct Source {
    path: PathBuf,
    text: String,
    /// The content of the variables that were filled in.
    secrets: Secrets,
}

/// A problem on its way to becoming an [`Error`].
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Problem {
    message: String,
    at: Option<Position>,
}

impl Problem {
    fn at(at: Position, message: impl Into<String>) -> Self {
        Self { message: message.into(), at: Some(at) }
    }
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::new(path, &read_text(path).map_err(Error)?)
    }

    /// Parses `text`. `path` names it in errors, and relative paths start beside it.
    pub fn new(path: impl Into<PathBuf>, text: &str) -> Result<Self, Error> {
        Self::with_variables(path, text, &|name| std::env::var(name).ok())
    }

    /// Like [`new`](Self::new), with variables from `lookup` in place of the environment.
    pub fn with_variables(
        path: impl Into<PathBuf>,
        text: &str,
        lookup: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).to_owned();
        let mut variables = variables::Variables::new(lookup);
        let root = tree::parse(&text, &mut variables);
        let mut secrets = Secrets::default();
        variables.used.iter().for_each(|(name, content)| secrets.add_variable(name, content));
        let source = Source { path: path.into(), text, secrets };
        Ok(Self { root: root.map_err(|problem| source.explain(problem))?, source })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(&self.root).map_err(|problem| self.source.explain(self.root.claim(problem)))
    }

    /// An error about the value at `keys`, or about the nearest one above it that exists. List items count from "0".
    pub fn error(&self, keys: &[&str], message: impl fmt::Display) -> Error {
        let mut node = &self.root;
        for key in keys {
            let child = match &node.content {
                Content::Map(entries) => entries.iter().find(|entry| entry.key == *key).map(|entry| &entry.value),
                Content::List(items) => key.parse().ok().and_then(|at: usize| items.get(at)),
                Content::Scalar(_) => None,
            };
            let Some(child) = child else { break };
            node = child;
        }
        self.source.explain(Problem::at(node.at, message.to_string()))
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.source.secrets
    }

    /// A path that the file gives, as seen from the working directory.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.source.path.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// A small UTF-8 file without its byte-order mark, or a sentence that says why not.
pub fn read_text(path: &Path) -> Result<String, String> {
    use std::io::Read;
    let name = path.display();
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{name} is larger than {} MiB", MAX_FILE_BYTES >> 20));
    }
    match str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') => Ok(text.strip_prefix('\u{feff}').unwrap_or(text).to_owned()),
        _ => Err(format!("{name} is not UTF-8 text; save it as UTF-8")),
    }
}

impl Source {
    fn explain(&self, Problem { message, at }: Problem) -> Error {
        let message = self.secrets.conceal(&message);
        let name = self.path.display();
        let Some(Position { line, column }) = at else { return Error(format!("{name}: {message}")) };
        let mut text = format!("{name}:{line}:{}: {message}", column + 1);
        if let Some(shown) = self.text.lines().nth(line.saturating_sub(1)).filter(|shown| shown.len() <= 200) {
            let shown = without_secrets(shown).replace('\t', " ");
            let gutter = " ".repeat(line.to_string().len());
            text += &format!("\n  {line} | {shown}\n  {gutter} | {}^", " ".repeat(column.min(shown.chars().count())));
        }
        Error(text)
    }
}

/// Cuts a line off where a secret that was written into it could begin.
fn without_secrets(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    let words = ["passw", "secret", "token", "auth", "jaas", "key", "cookie", "webhook", "slack", "://"];
    let word = words.iter().filter_map(|word| lower.find(word)).min();
    match word.and_then(|start| lower[start..].find([':', '=', ' ']).map(|end| start + end)) {
        Some(end) if end + 1 < line.len() => format!("{} ...", &line[..=end]),
        _ => line.to_owned(),
    }
}
