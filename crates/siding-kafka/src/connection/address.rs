//! The list of bootstrap servers.

use crate::{Error, Result};

/// The list as librdkafka takes it, which would pass over a malformed address and then wait for no broker at all.
pub(super) fn check(list: &str) -> Result<String> {
    let entries = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty());
    // Java ignores a listener's name, as in `SASL_SSL://host:9093`.
    let addresses: Vec<&str> = entries.filter_map(|entry| entry.rsplit("://").next()).collect();
    let problem = match addresses.iter().position(|address| !is_address(address)) {
        _ if addresses.is_empty() => "the list of brokers is empty".to_owned(),
        // Not quoted, since it may be `user:password@host`.
        Some(index) => format!("entry {} in the list of brokers is not HOST:PORT", index + 1),
        None => return Ok(addresses.join(",")),
    };
    Err(Error::config(problem).advise("write it as kafka-1:9092,kafka-2:9092"))
}

fn is_address(address: &str) -> bool {
    let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "9092"));
    let is_ipv6 = host.starts_with('[') && host.ends_with(']') && host.contains(':');
    let is_name = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    (is_name || is_ipv6) && port.parse::<u16>().is_ok_and(|port| port > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_tidied_or_refused() {
        assert_eq!(check("SASL_SSL://a.b:9093, kafka_1 ,[::1]:9092,").unwrap(), "a.b:9093,kafka_1,[::1]:9092");
        for wrong in ["", " , ", "a:port", "a:99999", "a:1;b:1", "\"a:1\"", "me:secret@a:1", "a:1/path"] {
            assert!(check(wrong).is_err_and(|error| !error.to_string().contains("secret")), "{wrong}");
        }
    }
}
