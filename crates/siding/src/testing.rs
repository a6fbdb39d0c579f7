//! Trying a pipeline's steps and handler on records, with no Kafka.
//!
//! ```
//! use siding::testing::{Fate, Rig};
//! use siding::{Failure, Message, Pipeline, Reason};
//!
//! async fn apply(_: (), cents: Message<i64>) -> Result<(), Failure> {
//!     if *cents < 0 { Err(Failure::bad_record("negative price")) } else { Ok(()) }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let mut rig = Rig::new(Pipeline::builder("pricing").handle((), apply));
//! assert_eq!(rig.send("sku-1", "250").await, Fate::Delivered);
//! assert_eq!(rig.send("sku-1", "-1").await, Fate::DeadLetter(Reason::Rejected, "negative price".into()));
//! assert!(matches!(rig.send("sku-1", "1 2").await, Fate::DeadLetter(Reason::DeserializationError, _)));
//! # }
//! ```

use std::time::Duration;

use siding_core::engine::Verdict;
use siding_core::{Failure, Fault, Reason, Record, TopicPartition};

use crate::Pipeline;
use crate::runtime::steps::Stepper;
use crate::sink::Sink;

/// What a running pipeline would do after one try at a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Delivered,
    Filtered,
    /// With its `dlq.reason` and `dlq.detail`.
    DeadLetter(Reason, String),
    /// Try again, and let the evidence decide whose fault it is.
    Unclear(String),
    /// Wait, and try again.
    Outage(String),
}

impl From<Failure> for Fate {
    fn from(failure: Failure) -> Self {
        let detail = failure.detail().to_owned();
        match failure.fault() {
            Fault::Record(reason) | Fault::Shared(reason) => Self::DeadLetter(reason, detail),
            Fault::Unclear => Self::Unclear(detail),
            Fault::Outage | Fault::Unreachable => Self::Outage(detail),
        }
    }
}

/// Gives records to a pipeline one try at a time. A handler or another sink that answers calls is really called; with
/// a topic or a stream as the sink, a record that passes the steps counts as delivered.
pub struct Rig {
    source: TopicPartition,
    stepper: Stepper,
    sink: Sink,
    next_offset: i64,
}

impl Rig {
    /// # Panics
    ///
    /// For a pipeline with a handler, outside a tokio runtime.
    pub fn new(pipeline: Pipeline) -> Self {
        let Pipeline { settings, sink } = pipeline;
        let source = TopicPartition::new(settings.topics.first().unwrap_or(&settings.name).as_str(), 0);
        Self { source, stepper: Stepper(settings.steps), sink: sink(), next_offset: 0 }
    }

    pub async fn send(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Fate {
        self.next_offset += 1;
        self.send_record(&Record::new(self.next_offset - 1, None, Some(key.as_ref()), Some(value.as_ref()), &[])).await
    }

    /// For tombstones, null keys, headers and timestamps.
    pub async fn send_record(&mut self, record: &Record) -> Fate {
        let item = loop {
            match self.stepper.apply(&self.source, record) {
                Ok(item) => break item,
                Err(Verdict::Unfit(failure)) => return failure.into(),
                Err(Verdict::Filtered) => return Fate::Filtered,
                Err(_) => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        };
        let Sink::Calls(sink) = &self.sink else { return Fate::Delivered };
        sink.call(&[item]).await.map_or_else(Fate::from, |()| Fate::Delivered)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::{Blame, Message};

    #[derive(Deserialize)]
    struct Order {
        lines: Vec<Line>,
    }

    #[derive(Deserialize)]
    struct Line {
        cents: i64,
    }

    async fn handler(_: (), order: Message<Order>) -> Result<(), Failure> {
        match order.lines[0].cents {
            1 => Err(std::io::Error::other("refused")).or_outage(),
            2 => Err(std::io::Error::other("reset"))?,
            3 => std::future::pending().await,
            _ => Ok(()),
        }
    }

    #[tokio::test]
    async fn each_way_to_fail_has_its_fate() {
        let pipeline = Pipeline::builder("orders").handler_timeout(Duration::from_millis(200)).handle((), handler);
        let mut rig = Rig::new(pipeline);
        let mut send = async |lines: &str| rig.send("k", format!(r#"{{"lines":{lines}}}"#)).await;

        assert_eq!(send(r#"[{"cents":1}]"#).await, Fate::Outage("refused".into()));
        assert_eq!(send(r#"[{"cents":2}]"#).await, Fate::Unclear("reset".into()));
        assert_eq!(send(r#"[{"cents":3}]"#).await, Fate::Unclear("the handler did not finish within 200ms".into()));
        let fate = send("[]").await;
        assert!(
            matches!(&fate, Fate::DeadLetter(Reason::Panic, detail) if detail.contains("out of bounds")),
            "{fate:?}"
        );
        let fate = send(r#"[{"cents":"4"}]"#).await;
        assert!(
            matches!(&fate, Fate::DeadLetter(Reason::DeserializationError, why) if why.starts_with("lines[0].cents: ")),
            "{fate:?}"
        );
    }

    #[tokio::test]
    async fn a_tombstone_needs_a_handler_that_takes_an_option() {
        let tombstone = Record::new(0, None, Some(b"k"), None, &[]);
        let fate = Rig::new(Pipeline::builder("orders").handle((), handler)).send_record(&tombstone).await;
        assert!(matches!(&fate, Fate::DeadLetter(_, detail) if detail.contains("tombstone")), "{fate:?}");

        let deletes =
            async |(), order: Message<Option<Order>>| order.is_none().then_some(()).ok_or("kept").or_bad_record();
        let fate = Rig::new(Pipeline::builder("orders").handle((), deletes)).send_record(&tombstone).await;
        assert_eq!(fate, Fate::Delivered);
    }
}
