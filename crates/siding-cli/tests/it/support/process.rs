//! Child processes that cannot outlive the tests.

use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fmt, thread};

use serde_json::Value;

use super::scratch::Scratch;
use super::wait::{DEADLINE, eventually, eventually_within, is_listening};

/// Runs any command with its output captured.
pub trait Run {
    /// Starts it in the background, with `stdin` as its input.
    fn start_with_input(&mut self, stdin: &[u8]) -> Process;

    fn start(&mut self) -> Process {
        self.start_with_input(b"")
    }

    /// Runs it to its end, within [`DEADLINE`].
    #[track_caller]
    fn finish(&mut self) -> Output {
        self.start().wait()
    }
}

impl Run for Command {
    fn start_with_input(&mut self, stdin: &[u8]) -> Process {
        let files = Scratch::new();
        let tether = Command::new("sh")
            .args(["-c", "read -r _; kill -s KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("sh starts");
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let name = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let child = self
            .process_group(tether.id() as i32)
            .stdin(File::open(files.write("stdin", stdin)).unwrap())
            .stdout(File::create(files.path("stdout")).unwrap())
            .stderr(File::create(files.path("stderr")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start `{name}`: {error}; scripts/test installs what tests need"));
        Process { name, child, tether, files }
    }
}

/// A process in the background. Dropping it kills it with its children, and shows its logs if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    /// Leads the child's process group, and kills the group when its stdin closes, as it does however we end.
    tether: Child,
    files: Scratch,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.files.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.files.read("stderr")
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends a signal by its name, such as `TERM`, `INT`, `STOP` or `CONT`.
    #[track_caller]
    pub fn signal(&mut self, name: &str) {
        assert!(self.is_running(), "`{}` ended before SIG{name}", self.name);
        let kill = Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.pid())]).status();
        assert!(kill.unwrap().success(), "cannot send SIG{name}");
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn terminate(&mut self) -> Output {
        self.signal("TERM");
        self.wait()
    }

    /// Sends SIGKILL, unless the process has ended, and waits for the end.
    pub fn kill(&mut self) -> Output {
        self.child.kill().unwrap();
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Output {
        self.wait_within(DEADLINE)
    }

    #[track_caller]
    pub fn wait_within(&mut self, limit: Duration) -> Output {
        let status =
            eventually_within(limit, &format!("the end of `{}`", self.name), || self.child.try_wait().unwrap());
        Output {
            status: status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
            stdout: self.stdout(),
            stderr: self.stderr(),
            stdout_bytes: fs::read(self.files.path("stdout")).unwrap(),
            name: self.name.clone(),
        }
    }

    /// Waits for a condition that this process should bring about, and fails at once if it ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let met = eventually(what, || {
            let running = self.is_running();
            let met = condition(self);
            (met || !running).then_some(met)
        });
        assert!(met, "`{}` ended before {what}", self.name);
    }

    /// Waits until stderr or stdout contains `text`.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        self.wait_until(&format!("{text:?} in the log"), |it| it.stderr().contains(text) || it.stdout().contains(text));
    }

    #[track_caller]
    pub fn wait_for_port(&mut self, port: u16) {
        self.wait_until(&format!("a listener on port {port}"), |_| is_listening(port));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the tether's stdin.
        let _ = self.tether.wait();
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("{}", transcript(&self.name, &self.stdout(), &self.stderr()));
        }
    }
}

/// What a process left. `Display` shows all of it, for an assertion's message.
pub struct Output {
    /// The exit status, or 128 plus the signal that ended it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub stdout_bytes: Vec<u8>,
    name: String,
}

impl Output {
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status}, found {self}");
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.expect_status(0)
    }

    #[track_caller]
    pub fn expect_stdout(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout, found {self}");
        self
    }

    #[track_caller]
    pub fn expect_stderr(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr, found {self}");
        self
    }

    /// Stdout as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.parse(&self.stdout)
    }

    /// Stdout as a JSON value on each line.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| self.parse(line)).collect()
    }

    #[track_caller]
    fn parse(&self, text: &str) -> Value {
        match serde_json::from_str(text) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {}\n{}", self.status, transcript(&self.name, &self.stdout, &self.stderr))
    }
}

fn transcript(name: &str, stdout: &str, stderr: &str) -> String {
    format!("--- {name}\n--- stdout\n{}\n--- stderr\n{}", tail(stdout), tail(stderr))
}

fn tail(text: &str) -> &str {
    const SHOWN_BYTES: usize = 12_000;
    text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES))..].trim_end()
}
