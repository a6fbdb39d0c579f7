//! `${VAR}` and `${VAR:default}`.

/// Stands in for ASCII punctuation while YAML is parsed. It lies in a private-use plane.
const DISGUISE: u32 = 0x10_ff00;

/// Hides the punctuation of each reference from the YAML parser, so that `[${TOPIC}]` needs no quotes. Columns stay.
pub fn disguise(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find("${") {
        let (before, from_reference) = rest.split_at(start);
        let end = from_reference.find(['}', '\n']).filter(|&end| from_reference[end..].starts_with('}'));
        let (reference, after) = from_reference.split_at(end.map_or(1, |end| end + 1));
        out.push_str(before);
        out.extend(reference.chars().map(|c| match c {
            '{' | '}' | '[' | ']' | ',' | ':' | '#' => char::from_u32(DISGUISE + u32::from(c)).unwrap_or(c),
            _ => c,
        }));
        rest = after;
    }
    out + rest
}

pub fn reveal(text: &str) -> String {
    let ascii = |c: char| u32::from(c).checked_sub(DISGUISE).filter(|&code| code < 128).and_then(char::from_u32);
    text.chars().map(|c| ascii(c).unwrap_or(c)).collect()
}

pub struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    /// Each name that was filled in, with its content.
    pub used: Vec<(String, String)>,
}

impl<'a> Variables<'a> {
    pub fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { lookup, used: Vec::new() }
    }

    /// Fills in every reference. `$${` stands for a literal `${`.
    pub fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut out = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            out.push_str(before);
            if before.ends_with('$') {
                out.push('{');
                text = rest;
                continue;
            }
            let (reference, after) =
                rest.split_once('}').ok_or("a `${` is never closed; write `$${` for a literal one")?;
            out.push_str(&self.value(reference)?);
            text = after;
        }
        Ok(out + text)
    }

    fn value(&mut self, reference: &str) -> Result<String, String> {
        let (name, default) = reference.split_once(':').map_or((reference, None), |(name, rest)| (name, Some(rest)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err("a variable's name has letters, digits and underscores; write `$${` for a literal `${`".into());
        }
        if default.is_some_and(|default| default.starts_with('-')) {
            return Err(format!(
                "`${{{name}:-` is the shell's form; write ${{{name}:default}}, or ${{{name}: -1}} for a negative default"
            ));
        }
        if default.is_some_and(|default| default.contains("${")) {
            return Err(format!("the default of ${{{name}}} cannot hold another variable"));
        }
        match ((self.lookup)(name), default) {
            (Some(content), _) if !content.is_empty() => {
                self.used.push((name.to_owned(), content.clone()));
                Ok(content)
            }
            (_, Some(default)) => Ok(default.trim_start().to_owned()),
            (unset_or_empty, None) => Err(format!(
                "the environment variable {name} is {}; set it, or give a default as ${{{name}:default}}",
                if unset_or_empty.is_some() { "empty" } else { "not set" }
            )),
        }
    }
}
