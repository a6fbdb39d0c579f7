//! Folders, ports and names that no other test has.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::{fs, iter};

use tempfile::TempDir;

/// Statics are never dropped, so a shell removes the folder once this process's end closes its stdin.
static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = TempDir::with_prefix("siding-test-").expect("a temporary folder").keep();
    let janitor = Command::new("sh")
        .args(["-c", r#"read -r _; sleep 1; rm -rf "$0""#])
        .arg(&root)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    (root, janitor.expect("sh starts"))
});

/// A folder that is removed when dropped, or when the test process ends in any way.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new_in(&ROOT.0).expect("a temporary folder"))
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    /// The path of a file in the folder, as text for arguments and YAML.
    pub fn path(&self, name: &str) -> String {
        self.dir().join(name).display().to_string()
    }

    /// Writes a file and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).expect("the folder is writable");
        self.path(name)
    }

    /// The text of a file, which is empty until the file exists.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }
}

/// A loopback port that stays ours while its server is down.
///
/// It lies below the range that outgoing connections draw from. Holding the UDP port of the same number keeps other
/// test processes off it.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let claim = |port| {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        CLAIMS.lock().unwrap().push(claim);
        Some(port)
    };
    iter::repeat_with(|| fastrand::u16(20_000..32_000)).take(1000).find_map(claim).expect("a free loopback port")
}

/// A name for a topic or group. The numbers have one width, so no name is the start of another.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}
