//! Why a connection failed. librdkafka gives most causes one error code, so its words are all there is.

use crate::{Error, ErrorKind};

/// Explains a line such as "ssl://host:9093/bootstrap: SSL handshake failed: ... (after 3ms in state SSL_HANDSHAKE)".
/// `certificate_fault` is what OpenSSL last found wrong with a certificate. `None` for a routine disconnection.
pub(crate) fn diagnose(line: &str, certificate_fault: Option<&str>) -> Option<Error> {
    use ErrorKind::{Authentication, Unreachable};

    let (name, rest) = line.split_once(": ")?;
    // A coordinator goes by its role, and the address comes second.
    let (name, rest) = if name.ends_with("Coordinator") { rest.split_once(": ")? } else { (name, rest) };
    let broker = format!("broker {}", name.rsplit("://").next()?.split('/').next()?);
    let (detail, state) = rest.rsplit_once(" (after ").unwrap_or((rest, ""));
    let says = |words: &str| detail.contains(words);
    let last_words = detail.rsplit(": ").next().unwrap_or(detail);
    let (kind, cause, remedy) = if says("Failed to resolve") {
        (Unreachable, format!("the host name of {broker} does not resolve"), "check the address")
    } else if says("Connect to") || says("Failed to connect") {
        let cause = format!("{broker} cannot be reached ({})", last_words.to_lowercase());
        (Unreachable, cause, "check the address, and that the broker is running")
    } else if says("Connection setup timed out") {
        (Unreachable, format!("{broker} does not answer"), "check the address, the network and any firewall")
    } else if says("certificate verify failed") {
        let fault = certificate_fault.unwrap_or("no reason given");
        (Authentication, format!("the certificate of {broker} is not trusted ({fault})"), certificate_remedy(fault))
    } else if says("alert protocol version") || says("alert handshake failure") {
        let cause = format!("{broker} refused the TLS handshake");
        (Authentication, cause, "check `ssl.enabled.protocols` and `ssl.cipher.suites`, and any client certificate")
    } else if says("alert") && (says("certificate") || says("unknown ca")) {
        let cause = format!("{broker} wants a client certificate that it trusts");
        (Authentication, cause, "check `ssl.keystore.location`, or `ssl.certificate.location` and `ssl.key.location`")
    } else if says("supported mechanisms") {
        let offered = if last_words.contains("n/a") { "none" } else { last_words };
        let cause = format!("{broker} does not offer this SASL mechanism (it offers {offered})");
        (Authentication, cause, "check `sasl.mechanism` and `security.protocol`")
    } else if says("SASL authentication error") || says("SASL OAUTHBEARER") {
        let account = detail.split_once("error: ").map_or(detail, |(_, account)| account);
        (
            Authentication,
            format!("{broker} refused the login ({account})"),
            "check the user name and password, or the token",
        )
    } else if says("PLAINTEXT broker listener") || says("wrong version number") {
        let cause = format!("{broker} hung up on the TLS handshake");
        (Unreachable, cause, "check the port; if it has no TLS, `security.protocol` is PLAINTEXT or SASL_PLAINTEXT")
    } else if says("Disconnected") && state.contains("APIVERSION_QUERY") && !name.contains("ssl://") {
        let cause = format!("{broker} hung up on a plain connection");
        (Unreachable, cause, "check the port; if it has TLS, set `security.protocol` to SSL or SASL_SSL")
    } else if state.contains("state UP") && is_brief(state) && says("Disconnected") && !name.starts_with("sasl_") {
        let cause = format!("{broker} hung up on the first request");
        (Unreachable, cause, "if it wants a login, set `security.protocol` to SASL_SSL or SASL_PLAINTEXT")
    } else if state.contains("state UP") {
        return None;
    } else {
        (
            Unreachable,
            format!("the connection to {broker} failed: {detail}"),
            "check the address and `security.protocol`",
        )
    };
    Some(Error::new(kind, cause).advise(remedy))
}

/// Whether "12ms in state UP" is too short for the connection to have been of any use.
fn is_brief(state: &str) -> bool {
    state.split_once("ms").and_then(|(millis, _)| millis.parse().ok()).is_some_and(|millis: u64| millis < 3000)
}

fn certificate_remedy(fault: &str) -> &'static str {
    if fault.contains("mismatch") {
        "connect by a name that the certificate has"
    } else if fault.contains("expired") || fault.contains("not yet valid") {
        "renew it, or check this machine's clock"
    } else {
        "give its CA in `ssl.truststore.location` or `ssl.ca.location`"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_host_is_named_and_a_routine_disconnection_is_not_trouble() {
        let line = "GroupCoordinator: kafka:9092: Failed to resolve 'kafka:9092': Name or service not known (after 1ms in state CONNECT)";
        assert_eq!(diagnose(line, None).unwrap().reason(), "the host name of broker kafka:9092 does not resolve");
        assert_eq!(
            diagnose("kafka:9092/1: Disconnected: connection closed by peer (after 600001ms in state UP)", None),
            None
        );
    }
}
