//! Saving letters as an archive.

use std::io::{self, Write};
use std::path::Path;

use super::store::Pass;
use super::{Control, Error, Query, Result, Store, Unjudged, archive};

/// Writes the selected letters as an archive, and says how many there were.
pub fn export(store: &mut Store<'_>, query: &Query, control: &Control, out: impl Write) -> Result<(u64, Unjudged)> {
    let mut writer = archive::Writer::new(out, &archive::Head::of(&store.topic, &store.ledger.resolutions))?;
    let mut pass = Pass::default();
    store.pass(query, &mut pass, control, |met| match met.selected {
        true => Ok(writer.write(met.letter.partition, met.letter.record)?),
        false => Ok(()),
    })?;
    Ok((writer.finish()?, pass.unjudged))
}

/// Like [`export`], to a file that appears only once it is whole and on disk. A name that ends in `.zst` compresses it.
pub fn export_file(
    store: &mut Store<'_>,
    query: &Query,
    control: &Control,
    path: &Path,
    overwrite: bool,
) -> Result<(u64, Unjudged)> {
    let name = path.display();
    if path.symlink_metadata().is_ok_and(|found| !overwrite || !found.is_file()) {
        let way_out = if overwrite { "it is not a plain file; use `-o -` to write to stdout" } else { "add --force" };
        return Err(Error::Usage(format!("{name} exists, and may be the only copy of some letters; {way_out}")));
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().prefix(".siding-export-").tempfile_in(folder).map_err(|error| {
        Error::Usage(format!("cannot write {name}: {}; check that its folder exists and is writable", error.kind()))
    })?;
    let write = || {
        let exported = if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("zst")) {
            let mut compressed = zstd::Encoder::new(file.as_file_mut(), 1)?;
            let exported = export(store, query, control, &mut compressed)?;
            compressed.finish()?;
            exported
        } else {
            export(store, query, control, file.as_file_mut())?
        };
        file.as_file().sync_all()?;
        if overwrite { file.persist(path) } else { file.persist_noclobber(path) }.map_err(io::Error::from)?;
        Ok(exported)
    };
    write().map_err(|error| match error {
        Error::Io(error) => Error::Refused(format!("cannot write {name}: {error}; nothing was saved")),
        error => error,
    })
}
