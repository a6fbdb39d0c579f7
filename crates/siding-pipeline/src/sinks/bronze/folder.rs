//! Storing files in a local folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;

use super::Store;

/// Spark, Hive and Trino pass over names that start with an underscore.
const STAGING: &str = "_staging";
/// Other processes may share the folder, so only what none can still be writing is removed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// The path is absolute.
pub struct Folder(pub PathBuf);

impl Store for Folder {
    fn put(&mut self, name: &str, content: Bytes) -> Result<(), String> {
        let path = self.0.join(name);
        let staging = self.0.join(STAGING);
        let draft = staging.join(path.file_name().unwrap_or_default()).with_extension("tmp");
        remove_abandoned(&staging);
        publish(&draft, &path, &content).map_err(|error| {
            // On a full disk, the draft would take the room that its next try needs.
            let _ = fs::remove_file(&draft);
            format!("cannot write to {}: {error}", self.0.display())
        })
    }
}

fn publish(draft: &Path, path: &Path, content: &[u8]) -> io::Result<()> {
    create_folder(parent(draft))?;
    create_folder(parent(path))?;
    let mut file = File::create(draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    // A name survives a power cut only once its folder is synced, and another process may just have made that folder.
    sync(parent(path))?;
    sync(parent(parent(path)))
}

fn create_folder(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        return Ok(());
    }
    create_folder(parent(folder))?;
    fs::create_dir_all(folder)?;
    sync(parent(folder))
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("/"))
}

/// Drafts that a killed process left. Their records were never committed, so they are in other files.
fn remove_abandoned(staging: &Path) {
    for entry in fs::read_dir(staging).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > ABANDONED_AFTER) && entry.path().extension().is_some_and(|it| it == "tmp") {
            let _ = fs::remove_file(entry.path());
        }
    }
}
