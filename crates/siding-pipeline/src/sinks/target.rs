//! Appending whole lines to a file or a stream.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use siding_core::diagnosis::{self, Kind};

/// How far back the start of a torn last line is looked for.
const LONGEST_MENDED_LINE: u64 = 16 << 20;

pub struct Target {
    /// `None` for stdout.
    path: Option<PathBuf>,
    /// Stdout, a pipe or a device, which stays open. A file is opened for each write, so that it can be rotated.
    stream: Option<File>,
}

impl Target {
    pub fn stdout() -> Self {
        Self { path: None, stream: None }
    }

    pub fn file(path: PathBuf) -> Self {
        Self { path: Some(path), stream: None }
    }

    /// Fails if the target cannot be written to at all.
    pub fn open(&mut self) -> io::Result<()> {
        match &self.path {
            None => self.stream = Some(io::stdout().as_fd().try_clone_to_owned()?.into()),
            Some(path) if path.starts_with("/dev") && !path.starts_with("/dev/shm") || is_special(path) => {
                self.stream = Some(File::options().append(true).open(path)?);
            }
            Some(path) => fs::create_dir_all(folder_of(path)).and_then(|()| append_durably(path, b""))?,
        }
        Ok(())
    }

    /// After an error, `lines` is what remains to be written.
    pub fn append(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        match (&mut self.stream, &self.path) {
            (Some(stream), _) => write_on(stream, lines),
            (None, Some(path)) => append_durably(path, lines),
            (None, None) => Err(ErrorKind::NotConnected.into()),
        }
    }

    pub fn describe(&self, error: &io::Error) -> String {
        format!("cannot write to {}: {error}", self.path.as_deref().unwrap_or(Path::new("stdout")).display())
    }
}

fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn write_on(stream: &mut File, lines: &mut &[u8]) -> io::Result<()> {
    while !lines.is_empty() {
        match stream.write(lines) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => *lines = &lines[written..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // Whoever gave us this pipe made it non-blocking.
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(1)),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Writes all of `lines` or none. The lock lets several processes share the file.
fn append_durably(path: &Path, lines: &[u8]) -> io::Result<()> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    // Some network file systems have no locks, and one writer needs none.
    let _ = file.lock();
    let length = end_last_line(&mut file)?;
    if length == 0 {
        File::open(folder_of(path))?.sync_all()?;
    }
    file.write_all(lines).and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(length)))
}

/// Makes the file end with a whole line, and returns its length. JSON that a kill cut off was never committed, so it
/// is removed and will come again. Anything else is kept.
fn end_last_line(file: &mut File) -> io::Result<u64> {
    let length = file.metadata()?.len();
    let last = |count: u64| {
        let mut bytes = vec![0; count.min(length) as usize];
        file.read_exact_at(&mut bytes, length.saturating_sub(count)).map(|()| bytes)
    };
    if length == 0 || last(1)? == b"\n" {
        return Ok(length);
    }
    let tail = last(LONGEST_MENDED_LINE)?;
    let start = memchr::memrchr(b'\n', &tail).map(|at| at + 1).or((length <= LONGEST_MENDED_LINE).then_some(0));
    match start.map(|start| &tail[start..]) {
        Some(line) if diagnosis::diagnose(line).is_some_and(|flaw| flaw.kind == Kind::CutOff) => {
            let whole = length - line.len() as u64;
            file.set_len(whole).map(|()| whole)
        }
        _ => file.write_all(b"\n").map(|()| length + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_last_line_is_removed_and_any_other_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.jsonl");
        for (before, after) in [("1\n{\"a\":", "1\n2\n"), ("{\"a", "2\n"), ("{}", "{}\n2\n"), ("notes", "notes\n2\n")] {
            fs::write(&path, before).unwrap();
            append_durably(&path, b"2\n").unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), after);
        }
    }

    #[test]
    fn a_rotated_file_is_started_afresh() {
        let folder = tempfile::tempdir().unwrap();
        let (path, rotated) = (folder.path().join("new/out.jsonl"), folder.path().join("old.jsonl"));
        let mut target = Target::file(path.clone());
        target.open().unwrap();
        target.append(&mut &b"1\n"[..]).unwrap();
        fs::rename(&path, &rotated).unwrap();
        target.append(&mut &b"2\n"[..]).unwrap();
        assert_eq!([rotated, path].map(|path| fs::read_to_string(path).unwrap()), ["1\n", "2\n"]);
    }
}
