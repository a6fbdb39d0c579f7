//! Properties files.

use std::path::Path;

use crate::{Error, Result};

pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>> {
    let failed = |cause: String| Error::config(cause).during(format_args!("read {}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| failed(error.to_string()))?;
    let mut properties = Vec::new();
    java_properties::PropertiesIter::new(&bytes[..])
        .read_into(|name, value| properties.push((name, value)))
        .map_err(|error| failed(format!("line {} is not a property", error.line_number().unwrap_or(1))))?;
    Ok(properties)
}
