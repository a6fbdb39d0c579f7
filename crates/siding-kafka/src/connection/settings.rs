//! The properties that each kind of client runs with: tuning, then the user's, then those that a promise rests on.

use super::properties::{Properties, Property};
use super::security::{self, is_security};
use super::token::Issuer;
use super::{BROKERS, Connection, address};
use crate::ffi::{Client, Config, Refusal};
use crate::observer::Observer;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Admin,
    Reader,
    Member,
    Producer,
}

type Pairs = &'static [(&'static str, &'static str)];

/// librdkafka has two names for these, and either might win if both were set.
const ALIASES: Pairs = &[
    ("metadata.broker.list", BROKERS),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("request.required.acks", "acks"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("message.send.max.retries", "retries"),
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("auto.commit.enable", "enable.auto.commit"),
];

const COMMON_TUNING: Pairs = &[
    ("client.id", "siding"),
    ("socket.keepalive.enable", "true"),
    ("socket.connection.setup.timeout.ms", "8000"),
    ("reconnect.backoff.max.ms", "2000"),
    ("enable.metrics.push", "false"),
];

/// Small queues are faster as well as smaller.
const FETCH_TUNING: Pairs = &[
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "30000"),
    ("fetch.max.bytes", "4000000"),
    ("check.crcs", "true"),
];

/// A reader asks only for records that exist, so a fetch that waits is a fetch in the way of the next read.
/// The queue's limit in bytes leaves headers out, so only its count bounds letters that hold stack traces.
const READER_TUNING: Pairs = &[
    ("queued.min.messages", "6000"),
    ("fetch.wait.max.ms", "5"),
    ("fetch.queue.backoff.ms", "1"),
    ("fetch.error.backoff.ms", "100"),
];

/// Fetch limits count compressed bytes, so the one for a partition is what bounds memory under high compression.
const MEMBER_TUNING: Pairs = &[
    ("fetch.wait.max.ms", "50"),
    ("fetch.queue.backoff.ms", "2"),
    ("max.partition.fetch.bytes", "262144"),
    // The engine keeps a backlog of its own, and both fill at once when a pipeline starts behind.
    ("queued.min.messages", "10000"),
    ("fetch.max.bytes", "2000000"),
    ("group.protocol", "classic"),
    // A killed member's partitions stand still for this long.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    // Only a refresh tells of a topic that was deleted or has gained partitions.
    ("topic.metadata.refresh.interval.ms", "10000"),
    ("topic.metadata.propagation.max.ms", "3000"),
];

/// A property that only Siding sets, for the roles that it concerns. The others never get it.
struct Guard {
    name: &'static str,
    roles: &'static [Role],
    /// The value, then its other spellings. Empty where the client's maker gives it, or it stays unset.
    values: &'static [&'static str],
    why: &'static str,
}

const fn guard(
    name: &'static str,
    roles: &'static [Role],
    values: &'static [&'static str],
    why: &'static str,
) -> Guard {
    Guard { name, roles, values, why }
}

const MEMBER: &[Role] = &[Role::Member];
const PRODUCER: &[Role] = &[Role::Producer];
const EVERY: &[Role] = &[Role::Admin, Role::Reader, Role::Member, Role::Producer];

const GUARDS: &[Guard] = &[
    guard("allow.auto.create.topics", EVERY, &["false"], "a mistyped name would create a topic"),
    guard("group.id", MEMBER, &[], "the pipeline names its own group"),
    guard("enable.auto.commit", MEMBER, &["false"], "an offset would be committed before its record is done"),
    guard("enable.auto.offset.store", MEMBER, &["false"], "an offset would be committed before its record is done"),
    guard("auto.offset.reset", MEMBER, &["error"], "lost records would go unnoticed; `source.start` is for new groups"),
    guard("isolation.level", MEMBER, &["read_committed"], "aborted records would be delivered"),
    guard("enable.partition.eof", MEMBER, &["true"], "the end of a partition would go unnoticed"),
    guard("partition.assignment.strategy", MEMBER, &["cooperative-sticky"], "handovers are incremental"),
    guard("enable.idempotence", PRODUCER, &["true"], "a retry could repeat or reorder records"),
    guard("acks", PRODUCER, &["all", "-1"], "an acknowledged record could be lost"),
    guard("partitioner", PRODUCER, &["murmur2_random"], "keys would land on other partitions than with Java"),
    guard("delivery.report.only.error", PRODUCER, &["false"], "no write would be acknowledged"),
    guard("retries", PRODUCER, &["2147483647"], "a change of leader would fail writes"),
    guard("message.timeout.ms", PRODUCER, &[], "each write has its own deadline, such as `dead_letter.timeout`"),
    guard("transactional.id", PRODUCER, &[], "transactions have ids of their own, which start with `siding.`"),
];

/// What the broker decides under `group.protocol=consumer`, where librdkafka refuses to be told.
const CLASSIC_ONLY: &[&str] = &["partition.assignment.strategy", "session.timeout.ms", "heartbeat.interval.ms"];

pub(super) fn canonical(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, canonical)| canonical)
}

impl Connection {
    /// Checks the properties and the files that they name, without the network.
    pub fn check(&self) -> Result<()> {
        self.configure(Role::Admin, &[], &[]).map(drop)
    }

    /// Makes a client, which connects in the background. The user's properties override `tuning`, and `fixed` overrides them.
    pub(crate) fn open(&self, role: Role, tuning: &[(&str, String)], fixed: &[(&str, String)]) -> Result<Client> {
        let (config, issuer) = self.configure(role, tuning, fixed)?;
        let client = Client::new(role, config, Observer::new(matches!(role, Role::Member | Role::Producer)))
            .map_err(|error| error.during("set up the Kafka client"))?;
        if let Some(issuer) = issuer {
            let token = self.token.clone();
            client.attend(move |client, gone| token.supply(&issuer, &client, &gone))?;
        }
        Ok(client)
    }

    fn configure(
        &self,
        role: Role,
        tuning: &[(&str, String)],
        fixed: &[(&str, String)],
    ) -> Result<(Config, Option<Issuer>)> {
        let mut given = self.properties.clone();
        given.set(BROKERS, address::check(self.brokers())?);
        let issuer = security::translate(&mut given, self.brokers())?;
        let defaults: &[Pairs] = match role {
            Role::Admin | Role::Producer => &[COMMON_TUNING],
            Role::Reader => &[COMMON_TUNING, FETCH_TUNING, READER_TUNING],
            Role::Member => &[COMMON_TUNING, FETCH_TUNING, MEMBER_TUNING],
        };
        let mut properties = Properties::default();
        defaults.iter().copied().flatten().for_each(|(name, value)| properties.set(name, *value));
        tuning.iter().for_each(|(name, value)| properties.set(name, value));
        for property in given.iter() {
            if admits(role, property)? {
                properties.insert(property.clone());
            }
        }
        let guards = GUARDS.iter().filter(|guard| guard.roles.contains(&role) && !guard.values.is_empty());
        guards.for_each(|guard| properties.set(guard.name, guard.values[0]));
        fixed.iter().for_each(|(name, value)| properties.set(name, value));
        properties.set("log.thread.name", "false");
        if properties.get("group.protocol").is_some_and(|protocol| protocol.is("consumer")) {
            properties.discard(CLASSIC_ONLY);
        }

        let mut config = Config::new();
        for property in properties.iter() {
            config.set(&property.name, &property.value).or_else(|refusal| tolerate(property, refusal))?;
        }
        Ok((config, issuer))
    }
}

fn admits(role: Role, property: &Property) -> Result<bool> {
    let name = canonical(property.name.strip_prefix("topic.").unwrap_or(&property.name));
    let Some(guard) = GUARDS.iter().find(|guard| guard.name == name) else {
        let for_members = name.starts_with("group.") || name == "max.poll.interval.ms" || CLASSIC_ONLY.contains(&name);
        // A consumer would refuse to start with this one above its `fetch.max.bytes`.
        let for_producers = name == "message.max.bytes";
        return Ok((role == Role::Member || !for_members) && (role == Role::Producer || !for_producers));
    };
    if guard.values.iter().any(|value| property.is(value)) || !guard.roles.contains(&role) {
        return Ok(false);
    }
    match &property.file {
        Some(_) => tracing::info!("ignoring {property}: {}", guard.why),
        None => return Err(Error::config(format!("{property} cannot be changed: {}", guard.why)).advise("remove it")),
    }
    Ok(false)
}

fn tolerate(property: &Property, refusal: Refusal) -> Result<()> {
    match (refusal, is_security(&property.name)) {
        // Not even logged: it may be a piece of a password or key, after a line that failed to continue.
        (Refusal::Unknown, false) if property.file.is_some() => Ok(()),
        (Refusal::Unknown, _) => Err(property.refuse("Siding has no such property").advise("check its spelling")),
        (Refusal::Invalid(_), true) => Err(property.refuse("its value is not supported")),
        (Refusal::Invalid(why), false) => Err(property.refuse(why)),
    }
}
