//! Java's config providers: `${file:PATH:KEY}`, `${dir:PATH:FILE}` and `${env:NAME}`, under whatever names a file gives them.

use std::path::Path;

use super::file;
use super::properties::{Properties, Property};
use crate::Result;

pub(super) fn resolve(properties: &mut Properties) -> Result<()> {
    let Some(names) = properties.take("config.providers") else { return Ok(()) };
    let declared = properties.clone();
    properties.discard(&["config.providers."]);
    for name in names.value.split(',').map(str::trim) {
        let class = declared.get(&format!("config.providers.{name}.class")).map_or("", |class| &class.value);
        let opening = format!("${{{name}:");
        let users: Vec<_> = properties.iter().filter(|property| property.value.contains(&opening)).cloned().collect();
        for property in users {
            let value = fill(&property.value, &opening, class).map_err(|cause| property.refuse(cause))?;
            properties.insert(Property { value, ..property });
        }
    }
    Ok(())
}

fn fill(text: &str, opening: &str, class: &str) -> Result<String, String> {
    let mut pieces = text.split(opening);
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (reference, rest) = piece.split_once('}').ok_or("a `${` in it has no `}`")?;
        filled += &look_up(class, reference)?;
        filled += rest;
    }
    Ok(filled)
}

fn look_up(class: &str, reference: &str) -> Result<String, String> {
    let (path, key) = reference.split_once(':').unwrap_or(("", reference));
    match class.rsplit('.').next().unwrap_or_default() {
        "EnvVarConfigProvider" => std::env::var(key).map_err(|_| format!("the variable {key} is not set")),
        "DirectoryConfigProvider" => {
            let text = file::text_of(Path::new(path).join(key)).map_err(|cause| format!("{path}/{key}: {cause}"))?;
            Ok(text.trim().to_owned())
        }
        "FileConfigProvider" => {
            let properties = file::read(path.as_ref()).map_err(|error| error.to_string())?;
            let found = properties.into_iter().rfind(|(name, _)| name == key);
            found.map(|(_, value)| value).ok_or_else(|| format!("{path} has no `{key}`"))
        }
        _ => Err(format!("of Java's config providers only those for files, folders and variables work, not `{class}`")),
    }
}
