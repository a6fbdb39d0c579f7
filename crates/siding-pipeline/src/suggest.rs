//! Guessing what a misspelt name should have been.

/// "did you mean `x`?" for the nearest of `known`, if any is near.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_', '.'], "");
    let name = plain(name);
    let distances = known.into_iter().map(|known| (strsim::osa_distance(&name, &plain(known)), known));
    let (distance, nearest) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= (name.len() + 1) / 4).then(|| format!("did you mean `{nearest}`?"))
}
