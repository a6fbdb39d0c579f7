//! Siding's Kafka clients. No other crate sees librdkafka.

mod connection;

pub use connection::Connection;
