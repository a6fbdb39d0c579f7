//! Plain Metadata requests, and whether a broker can be reached at all.

use std::ptr;
use std::time::{Duration, Instant};

use rdkafka_sys as sys;

use super::{Client, Code, Topic, code, millis, slice, text};
use crate::{Error, ErrorKind, Result};

/// How long the other bootstrap servers, and a host's other addresses, get after one has failed.
const CONNECT_PATIENCE: Duration = Duration::from_secs(4);
const LOGIN_PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Metadata {
    /// Each broker as `host:port`.
    pub brokers: Vec<String>,
    pub broker_ids: Vec<i32>,
    /// Each topic's name and count of partitions.
    pub topics: Vec<(String, Result<i32>)>,
}

impl Client {
    /// Asks about one topic or all, and refreshes the client's own knowledge of them.
    pub fn metadata(&self, only: Option<&Topic>, timeout: Duration) -> Result<Metadata> {
        self.metadata_of(only, only.is_none(), timeout)
    }

    /// Asks about no topic but those that this client uses.
    pub fn broker_ids(&self, timeout: Duration) -> Result<Vec<i32>> {
        Ok(self.metadata_of(None, false, timeout)?.broker_ids)
    }

    fn metadata_of(&self, only: Option<&Topic>, all: bool, timeout: Duration) -> Result<Metadata> {
        let started = Instant::now();
        // The call cannot be interrupted, so it is made with growing timeouts and the connection is judged in between.
        let mut attempt = Duration::from_millis(500);
        loop {
            match self.metadata_once(only, all, attempt) {
                Ok(metadata) => {
                    self.observer().set_trouble(None);
                    return Ok(metadata);
                }
                Err(Code::TIMED_OUT) => attempt = (attempt * 4).min(timeout),
                Err(Code::NO_CONNECTION) => {}
                Err(code) if matches!(code.kind(), ErrorKind::Timeout | ErrorKind::Unavailable) => {}
                Err(code) => return Err(Error::from_code(code, "")),
            }
            self.check_reachable(started)?;
            if started.elapsed() >= timeout {
                return Err(self.timed_out(timeout));
            }
        }
    }

    /// The groups that the oldest listing names but cannot describe: those on any protocol newer than the classic one.
    pub fn newer_groups(&self, timeout: Duration) -> Result<Vec<String>> {
        let mut raw = ptr::null();
        // SAFETY: the client is live. A list that comes back, as one can with an error, is ours and has the stated
        // length. Names are copied before it is freed.
        unsafe {
            let code = code::rd_kafka_list_groups(self.ptr(), ptr::null(), &mut raw, millis(timeout));
            let mut names = Vec::new();
            if !raw.is_null() {
                let groups = (0..(*raw).group_cnt as usize).map(|index| (*raw).groups.add(index));
                let newer = groups.filter(|&group| text((*group).state) == "Dead");
                names.extend(newer.map(|group| text((*group).group).into_owned()));
                sys::rd_kafka_group_list_destroy(raw);
            }
            code.check("").map(|()| names)
        }
    }

    /// Fails a call that began at `started` and still waits, if connections are failing and none is up.
    pub fn check_reachable(&self, started: Instant) -> Result<()> {
        let Some(trouble) = self.observer().trouble() else { return Ok(()) };
        let patience = if trouble.kind() == ErrorKind::Authentication { LOGIN_PATIENCE } else { CONNECT_PATIENCE };
        // With no time to wait, the call tells whether a broker is connected.
        let disconnected = || matches!(self.metadata_once(None, true, Duration::ZERO), Err(Code::NO_CONNECTION));
        if started.elapsed() >= patience && disconnected() { Err(trouble) } else { Ok(()) }
    }

    /// The best account of a call that got no answer.
    pub fn timed_out(&self, timeout: Duration) -> Error {
        self.observer().trouble().unwrap_or_else(|| {
            Error::new(ErrorKind::Timeout, format!("Kafka did not answer within {} s", timeout.as_secs()))
                .advise("check the brokers' health")
        })
    }

    /// Known once any metadata has arrived.
    pub fn cluster_id(&self) -> Option<String> {
        // SAFETY: the string is ours, and is freed by the allocator that made it.
        unsafe {
            let id = sys::rd_kafka_clusterid(self.ptr(), 0);
            let copy = (!id.is_null()).then(|| text(id).into_owned())?;
            sys::rd_kafka_mem_free(self.ptr(), id.cast());
            Some(copy)
        }
    }

    fn metadata_once(&self, only: Option<&Topic>, all: bool, timeout: Duration) -> Result<Metadata, Code> {
        let topic = only.map_or(ptr::null_mut(), |topic| topic.handle.ptr);
        let mut raw = ptr::null();
        // SAFETY: the client and the topic are live.
        match unsafe { code::rd_kafka_metadata(self.ptr(), all.into(), topic, &mut raw, millis(timeout)) } {
            Code::NONE => {}
            code => return Err(code),
        }
        // SAFETY: after success `raw` is ours, with arrays of the stated lengths. All is copied before it is freed.
        unsafe {
            let brokers = slice((*raw).brokers, (*raw).broker_cnt as usize).unwrap_or_default();
            let broker_ids = brokers.iter().map(|broker| broker.id).collect();
            let brokers = brokers.iter().map(|broker| format!("{}:{}", text(broker.host), broker.port)).collect();
            let topics = (0..(*raw).topic_cnt as usize).map(|index| {
                let topic = (*raw).topics.add(index);
                let partitions = Code::read(&raw const (*topic).err).check("").map(|()| (*topic).partition_cnt);
                (text((*topic).topic).into_owned(), partitions)
            });
            let metadata = Metadata { brokers, broker_ids, topics: topics.collect() };
            sys::rd_kafka_metadata_destroy(raw);
            Ok(metadata)
        }
    }
}
