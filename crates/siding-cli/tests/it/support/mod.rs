//! What the end-to-end tests share: real servers on loopback, and ways to run `siding` and wait for it.

mod broker;
mod certificates;
mod http;
mod nginx;
mod process;
mod scratch;
mod topics;
mod wait;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use broker::{Kafka, kafka};
pub use certificates::Certificates;
pub use http::{HttpServer, Reply, Request};
pub use nginx::Nginx;
pub use process::{Output, Process, Run};
pub use scratch::{Scratch, free_port, unique};
pub use topics::{keyed, record};
pub use wait::{DEADLINE, eventually, eventually_within, wait_for_port};

/// A path in the project, such as `examples/repayments.yaml`.
pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is in crates/").join(relative)
}

/// The `siding` command, without the settings of whoever runs the tests. See [`Run`].
pub fn siding(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_siding"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SIDING_")) {
        command.env_remove(name);
    }
    command.args(args).env("NO_PROXY", "127.0.0.1,localhost");
    command
}

/// One of the library's examples, which `cargo test --workspace` builds beside `siding`.
pub fn example(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_BIN_EXE_siding")).with_file_name("examples").join(name))
}

/// A job on Kafka Streams, Spring Kafka or Parallel Consumer. `bench/peers/Peers.java` lists the arguments.
pub fn peer(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(project_path("scripts/peer"));
    command.args(args).env("JAVA_OPTS", "-XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    command
}

/// The body of a successful GET, or `None` while there is none.
pub fn http_get(url: &str) -> Option<String> {
    let client = reqwest::blocking::Client::builder().no_proxy().build().expect("an HTTP client");
    client.get(url).send().ok()?.error_for_status().ok()?.text().ok()
}
