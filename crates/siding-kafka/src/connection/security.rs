//! From the user's security settings to librdkafka's. Each one is honoured, or is an error that names it.

use super::properties::Properties;
use super::token::Issuer;
use super::{providers, sasl, tls};
use crate::Result;

const PROTOCOL: &str = "security.protocol";
const NO_PROTOCOL: &str = "`security.protocol` is not set, so the connection would be plain";
const TLS: &[&str] = &["ssl.", "enable.ssl."];
const SASL: &[&str] = &["sasl.", "enable.sasl.", "https."];
/// Whoever gives one of these expects it to be used.
const CREDENTIALS: &[&str] = &[
    "sasl.jaas.",
    "sasl.username",
    "sasl.password",
    "sasl.oauthbearer.token.",
    "ssl.truststore.location",
    "ssl.truststore.certificates",
    "ssl.keystore.location",
    "ssl.keystore.key",
    "ssl.ca.",
    "ssl.certificate.",
];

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
            properties.refuse_any(CREDENTIALS, NO_PROTOCOL)?;
            let unused = properties
                .iter()
                .find(|it| it.file.is_none() && is_security(&it.name) && !it.name.starts_with("security."));
            unused.map_or(Ok((false, false)), |property| Err(property.refuse(NO_PROTOCOL)))?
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
