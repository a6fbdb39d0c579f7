//! A broker inside the process.

use crate::connection::Role;
use crate::error::check_topic_name;
use crate::ffi::Mock;
use crate::{Connection, Error, Result};

/// librdkafka's mock cluster on a loopback port, until dropped.
///
/// It keeps 5 MiB of each partition, has no topic settings and cannot list groups, and its transactions hide nothing.
pub struct Embedded(Mock);

impl Embedded {
    pub fn start() -> Result<Self> {
        let host = Connection::default().open(Role::Admin, &[], &[("bootstrap.servers", String::new())])?;
        Mock::start(host).map(Self).map_err(|error| error.during("start the embedded broker"))
    }

    /// As `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        self.0.address()
    }

    pub fn connection(&self) -> Connection {
        let mut connection = Connection::new(&self.address());
        // This broker makes each rebalance after a group's first wait out the session timeout, less a second.
        connection.set("session.timeout.ms", "3000");
        connection.set("heartbeat.interval.ms", "300");
        // It writes transaction markers with no checksum.
        connection.set("check.crcs", "false");
        connection
    }

    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<()> {
        check_topic_name(name)?;
        let created = match partitions {
            1.. => self.0.create_topic(name, partitions),
            _ => Err(Error::config("a topic needs a partition")),
        };
        created.map_err(|error| error.during(format_args!("create topic `{name}`")))
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        check_topic_name(name)?;
        self.0.delete_topic(name).map_err(|error| error.during(format_args!("delete topic `{name}`")))
    }
}
