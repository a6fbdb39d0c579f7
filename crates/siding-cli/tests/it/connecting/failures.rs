//! Each mistake fails, and says which it was.

use std::net::TcpListener;

use super::{PASSWORD, STORE_PASSWORD, secured};
use crate::support::{Certificates, free_port};

/// Side by side, since a failure to connect takes a few seconds to be sure of.
fn each_fails(status: i32, cases: &[(String, &str)]) {
    std::thread::scope(|scope| {
        for (file, named) in cases {
            scope.spawn(move || {
                let output = secured().show(file).expect_status(status);
                let error = output.stderr.lines().find(|line| line.starts_with("error: ")).unwrap_or_default();
                assert!(error.contains(named), "expected {named:?} for\n{file}\nfound {output}");
            });
        }
    });
}

#[test]
fn a_wrong_address_or_protocol_is_named() {
    let it = secured();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let at = |address: String| format!("bootstrap.servers={address}\n");
    let cases = [
        (at(format!("127.0.0.1:{}", free_port())), "cannot be reached (connection refused)"),
        (at(silent.local_addr().unwrap().to_string()), "does not answer"),
        (at(it.kafka.listener("OLD")), "if it has TLS, set `security.protocol`"),
        (it.tls("PLAINTEXT") + &it.trust(), "if it has no TLS"),
        (it.tls("SASL") + &it.trust(), "if it wants a login"),
    ];
    each_fails(1, &cases);
}

#[test]
fn a_wrong_certificate_is_named() {
    let (it, strangers) = (secured(), Certificates::new());
    let other_name = it.tls("OLD").replace("127.0.0.1", "127.1") + &it.trust();
    let stranger = format!(
        "ssl.certificate.location={}\nssl.key.location={}",
        strangers.path("client.pem"),
        strangers.path("client.key")
    );
    let cases = [
        (it.tls("OLD"), "is not trusted (unable to get local issuer certificate); give its CA"),
        (it.tls("OLD") + "ssl.ca.location=" + &strangers.path("ca.pem"), "is not trusted"),
        (other_name.clone(), "mismatch); connect by a name"),
        (it.tls("MUTUAL") + &it.trust(), "wants a client certificate"),
        (it.tls("MUTUAL") + &it.trust() + &stranger, "wants a client certificate"),
        (it.tls("OLD") + &it.trust() + "ssl.enabled.protocols=TLSv1.3", "check `ssl.enabled.protocols`"),
    ];
    each_fails(1, &cases);
    it.lets_in(&(other_name + "ssl.endpoint.identification.algorithm="));
    it.lets_in(&(it.scram("admin", PASSWORD) + "ssl.enabled.protocols=TLSv1.3"));
}

#[test]
fn a_wrong_login_is_named() {
    let it = secured();
    let cases = [
        (it.scram("admin", "hunter2-wrong") + "debug=all", "refused the login"),
        (it.scram("admin", "hunter2-wrong") + "sasl.mechanism=PLAIN", "refused the login"),
        (it.scram("admin", PASSWORD) + "sasl.mechanism=SCRAM-SHA-256", "does not offer this SASL mechanism (it offers"),
        (
            it.scram("admin", PASSWORD) + &it.tls("OLD") + "security.protocol=SASL_SSL",
            "does not offer this SASL mechanism",
        ),
    ];
    each_fails(1, &cases);
}

#[test]
fn a_setting_that_cannot_be_honoured_is_named() {
    let it = secured();
    let with = |line: &str| it.scram("admin", PASSWORD) + line;
    let keys =
        format!("ssl.keystore.location={}\nssl.keystore.password={STORE_PASSWORD}\n", it.stores.path("client.jks"));
    let cases = [
        (with("bootstrap.servers="), "the list of brokers is empty"),
        (with("security.protocol=\"SASL_SSL\""), "the quotes count as part of its value"),
        (with(&format!("ssl.ca.location={}", it.stores.path("absent.pem"))), "absent.pem: No such file"),
        (with("sasl.mechanism=GSSAPI"), "Kerberos is not supported"),
        (with("security.protocol=TLS"), "`security.protocol`"),
        (with("").replace("security.protocol", "#"), "`security.protocol` is not set"),
        (with("").replace("required \\", "required \\ "), "it does not end in `;`"),
        (with("").replace("username=", "tokenauth=true username="), "`tokenauth`"),
        (with("sasl.login.callback.handler.class=com.example.Vault"), "cannot run the Java class `com.example.Vault`"),
        (with("ssl.engine.factory.class=com.example.Engine"), "`ssl.engine.factory.class`"),
        (with("ssl.cipher.suites=TLS_AES_256_GCM_SHA384"), "`ssl.cipher.suites`"),
        (with("ssl.truststore.type=PKCS11"), "`ssl.truststore.type`"),
        (with("ssl.truststore.password=hunter2-wrong"), "`ssl.truststore.password` is wrong"),
        (with(&format!("ssl.truststore.location={}", it.stores.path("absent.jks"))), "absent.jks: No such file"),
        (
            with(&format!("ssl.truststore.location={}\nssl.truststore.password=", it.stores.path("trust.p12"))),
            "it needs `ssl.truststore.password`",
        ),
        (with(&keys), "`ssl.key.password` is missing or wrong"),
        (with(&keys.replace("client.jks", "trust.jks")), "it holds no private key"),
    ];
    each_fails(2, &cases);
}
