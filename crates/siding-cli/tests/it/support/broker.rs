//! Real Apache Kafka brokers: one that all tests share, and private ones.

use std::ffi::OsStr;
use std::process::Command;
use std::sync::LazyLock;

use siding_kafka::Connection;

use super::process::{Process, Run};
use super::scratch::{Scratch, free_port};
use super::{project_path, siding};

/// The shared broker, started on first use. Name topics and groups with [`super::unique`], and never stop it.
pub fn kafka() -> &'static Kafka {
    static SHARED: LazyLock<Kafka> = LazyLock::new(|| Kafka::builder().start());
    &SHARED
}

pub struct Builder {
    nodes: usize,
    listeners: Vec<(String, String)>,
    options: Vec<String>,
    settings: Vec<String>,
}

impl Builder {
    /// With three, topics have three replicas and a write needs two.
    pub fn nodes(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    /// Broker settings, as `key=value`.
    pub fn settings(mut self, settings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.extend(settings.into_iter().map(Into::into));
        self
    }

    /// One more listener, such as `("SECURE", "SASL_SSL")`. The plain one stays, as `User:ANONYMOUS`, for set-up.
    pub fn listener(mut self, name: &str, protocol: &str) -> Self {
        self.listeners.push((name.to_owned(), protocol.to_owned()));
        self
    }

    pub fn scram_user(mut self, name: &str, password: &str) -> Self {
        self.options.extend(["--scram".to_owned(), format!("{name}:{password}")]);
        self
    }

    pub fn start(self) -> Kafka {
        let controllers = (0..self.nodes).map(|_| free_port().to_string()).collect::<Vec<_>>().join(",");
        let nodes = (1..=self.nodes).map(|id| self.node(id, &controllers)).collect();
        let mut kafka = Kafka { nodes };
        kafka.nodes.iter_mut().for_each(Node::launch);
        kafka.nodes.iter_mut().for_each(Node::wait_until_ready);
        kafka
    }

    fn node(&self, id: usize, controllers: &str) -> Node {
        let (data, port) = (Scratch::new(), free_port());
        let mut command = Command::new(project_path("scripts/kafka"));
        command.args(["serve", &data.path(""), &port.to_string(), "--node", &id.to_string()]);
        command.args(["--controllers", controllers]).args(&self.options);
        let mut ports = vec![(PLAIN.to_owned(), port)];
        for (name, protocol) in &self.listeners {
            let port = free_port();
            command.args(["--listener", &format!("{name}:{protocol}:{port}")]);
            ports.push((name.clone(), port));
        }
        command.args(&self.settings);
        Node { process: None, command, ports, data }
    }
}

const PLAIN: &str = "PLAINTEXT";

struct Node {
    process: Option<Process>,
    command: Command,
    ports: Vec<(String, u16)>,
    data: Scratch,
}

impl Node {
    fn launch(&mut self) {
        self.process = None;
        self.process = Some(self.command.start());
    }

    /// A broker opens its ports last, once the controller has let it in.
    fn wait_until_ready(&mut self) {
        let process = self.process.as_mut().expect("the node was launched");
        self.ports.iter().for_each(|(_, port)| process.wait_for_port(*port));
    }
}

/// A broker or a cluster, which is killed when dropped. `topics.rs` has its calls for topics and groups.
pub struct Kafka {
    nodes: Vec<Node>,
}

impl Kafka {
    /// For a private broker. Each start costs seconds of CPU, so prefer [`kafka`].
    pub fn builder() -> Builder {
        Builder { nodes: 1, listeners: Vec::new(), options: Vec::new(), settings: Vec::new() }
    }

    pub fn brokers(&self) -> String {
        self.listener(PLAIN)
    }

    /// The addresses of a listener that the builder added.
    pub fn listener(&self, name: &str) -> String {
        let ports = self.nodes.iter().flat_map(|node| &node.ports).filter(|(listener, _)| listener == name);
        ports.map(|(_, port)| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
    }

    pub fn connection(&self) -> Connection {
        Connection::new(&self.brokers())
    }

    /// The `siding` command, with `SIDING_BROKERS` pointing here.
    pub fn siding(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = siding(args);
        command.env("SIDING_BROKERS", self.brokers());
        command
    }

    /// One of Kafka's own tools, such as `AclCommand`, pointing here.
    pub fn tool(&self, class: &str, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(project_path("scripts/kafka"));
        command.args(["tool", class, "--bootstrap-server", &self.brokers()]).args(args);
        command
    }

    /// The file with a partition's first records, on the first broker.
    pub fn first_segment(&self, topic: &str, partition: i32) -> String {
        self.nodes[0].data.path(&format!("data/{topic}-{partition}/00000000000000000000.log"))
    }

    /// Kills the broker with this id, counted from 1, and keeps its data.
    pub fn kill_node(&mut self, id: usize) {
        self.nodes[id - 1].process = None;
    }

    pub fn restart_node(&mut self, id: usize) {
        self.nodes[id - 1].launch();
        self.nodes[id - 1].wait_until_ready();
    }
}
