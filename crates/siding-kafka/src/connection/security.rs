//! From the user's security settings to librdkafka's. Each one is honoured, or is an error that names it.

use super::properties::Properties;
use super::token::Issuer;
use super::{providers, sasl, tls};
use crate::Result;

const PROTOCOL: &str = "security.protocol";
const TLS: &[&str] = &["ssl.", "enable.ssl."];
const SASL: &[&str] = &["sasl.", "enable.sasl.", "https."];
/// Whoever gives one of these expects it to be used.
const CREDENTIALS: &[&str] =
    &["sasl.jaas.", "sasl.password", "ssl.truststore.location", "ssl.keystore.location", "ssl.ca.", "ssl.key.location"];

pub(super) fn is_security(name: &str) -> bool {
    TLS.iter().chain(SASL).chain(&["security."]).any(|prefix| name.starts_with(prefix))
}

/// Leaves only properties in librdkafka's spelling, and says who issues tokens if they are needed.
pub(super) fn translate(properties: &mut Properties, brokers: &str) -> Result<Option<Issuer>> {
    providers::resolve(properties)?;
    properties.discard(&["security.inter.broker."]);
    let (uses_tls, uses_sasl) = match properties.take(PROTOCOL) {
        Some(protocol) => {
            let uses = match protocol.value.trim().to_ascii_uppercase().as_str() {
                "PLAINTEXT" => (false, false),
                "SSL" => (true, false),
                "SASL_PLAINTEXT" => (false, true),
                "SASL_SSL" => (true, true),
                _ => return Err(protocol.refuse("it must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")),
            };
            properties.set(PROTOCOL, protocol.value.trim());
            uses
        }
        None => {
            properties.refuse_any(CREDENTIALS, "`security.protocol` is not set, so the connection would be plain")?;
            (false, false)
        }
    };
    if uses_tls {
        tls::translate(properties)?;
    } else {
        properties.discard(TLS);
    }
    if uses_sasl {
        sasl::translate(properties, brokers)
    } else {
        properties.discard(SASL);
        Ok(None)
    }
}
