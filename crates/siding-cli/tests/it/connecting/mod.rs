//! Logging in to a real broker that has TLS, SASL and an authorizer.

mod acls;
mod failures;
mod logins;
mod msk;
mod oidc;

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::x509::X509;

use crate::support::{Certificates, Kafka, Output, Run, Scratch, record, siding};

/// Every password and token in these tests contains this, and no output may.
const SECRET: &str = "hunter2";
const PASSWORD: &str = "hunter2-admin";
const STORE_PASSWORD: &str = "hunter2-store";
const KEY_PASSWORD: &str = "hunter2-key";
/// A PLAIN user's, with all that either kind of file treats specially.
const AWKWARD_PASSWORD: &str = r#"hunter2 "\n;=#"#;

struct Secured {
    kafka: Kafka,
    certificates: Certificates,
    stores: Scratch,
    /// A topic with one record, which `admin`, `awkward` and the client certificate may read.
    topic: String,
}

/// Listeners: `SASL` (SASL_SSL), `MUTUAL` (wants a client certificate) and `OLD` (TLS 1.2 only).
fn secured() -> &'static Secured {
    static SHARED: LazyLock<Secured> = LazyLock::new(|| {
        let (certificates, stores) = (Certificates::new(), Scratch::new());
        make_stores(&certificates, &stores);
        let kafka = Kafka::builder()
            .listener("SASL", "SASL_SSL")
            .listener("MUTUAL", "SSL")
            .listener("OLD", "SSL")
            .scram_user("admin", PASSWORD)
            .settings(broker_settings(&stores).lines())
            .start();
        let topic = kafka.topic("secured", 1);
        kafka.produce(&topic, [record("let in")]);
        Secured { kafka, certificates, stores, topic }
    });
    &SHARED
}

fn broker_settings(stores: &Scratch) -> String {
    let (keys, trust) = (stores.path("server.p12"), stores.path("trust.jks"));
    format!(
        r#"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:ANONYMOUS;User:admin;User:awkward;User:CN=client
        ssl.keystore.type=PKCS12
        ssl.keystore.location={keys}
        ssl.keystore.password={STORE_PASSWORD}
        ssl.truststore.location={trust}
        listener.name.mutual.ssl.client.auth=required
        listener.name.old.ssl.enabled.protocols=TLSv1.2
        listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
        listener.name.sasl.plain.sasl.jaas.config={PLAIN} required user_awkward="{awkward}";
        listener.name.sasl.scram-sha-512.sasl.jaas.config={SCRAM} required;
        listener.name.sasl.oauthbearer.sasl.jaas.config={OAUTH} required unsecuredLoginStringClaim_sub="broker";
        listener.name.sasl.oauthbearer.connections.max.reauth.ms=3600000"#,
        awkward = in_jaas(AWKWARD_PASSWORD),
    )
}

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";
const OAUTH: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";

/// Escaped for JAAS, and then for the properties file around it.
fn in_jaas(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', r#"\""#).replace('\\', r"\\")
}

fn make_stores(certificates: &Certificates, stores: &Scratch) {
    let pem = |name: String| fs::read(certificates.path(&name)).unwrap();
    for name in ["server", "client"] {
        let key = PKey::private_key_from_pem(&pem(format!("{name}.key"))).unwrap();
        let certificate = X509::from_pem(&pem(format!("{name}.pem"))).unwrap();
        let archive = Pkcs12::builder().name(name).pkey(&key).cert(&certificate).build2(STORE_PASSWORD).unwrap();
        stores.write(&format!("{name}.p12"), archive.to_der().unwrap());
    }
    let trust = format!("-importcert -noprompt -file {} -storepass {STORE_PASSWORD}", certificates.path("ca.pem"));
    let commands = [
        format!("{trust} -keystore trust.jks -storetype JKS"),
        format!("{trust} -keystore trust.p12 -storetype PKCS12"),
        format!("{trust} -keystore java8.p12 -storetype PKCS12 -J-Dkeystore.pkcs12.legacy"),
        format!(
            "-importkeystore -srckeystore client.p12 -srcstorepass {STORE_PASSWORD} -srcalias client \
             -destkeystore client.jks -deststoretype JKS -deststorepass {STORE_PASSWORD} -destkeypass {KEY_PASSWORD}"
        ),
    ];
    for words in commands {
        let mut keytool = Command::new("keytool");
        keytool.current_dir(stores.dir()).arg("-J-XX:TieredStopAtLevel=1").args(words.split(' ')).finish().success();
    }
}

impl Secured {
    /// The lines of a Java file that trust the broker.
    fn trust(&self) -> String {
        format!("ssl.truststore.location={}\nssl.truststore.password={STORE_PASSWORD}\n", self.stores.path("trust.jks"))
    }

    /// A whole `client.properties`, as Kafka's documentation writes one.
    fn scram(&self, user: &str, password: &str) -> String {
        format!(
            "bootstrap.servers={}\nsecurity.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n\
             sasl.jaas.config={SCRAM} required \\\n    username=\"{user}\" \\\n    password=\"{password}\";\n{}",
            self.kafka.listener("SASL"),
            self.trust(),
        )
    }

    /// The start of a file for a listener with TLS alone.
    fn tls(&self, listener: &str) -> String {
        format!("bootstrap.servers={}\nsecurity.protocol=SSL\n", self.kafka.listener(listener))
    }

    /// Reads the record with these properties.
    fn show(&self, properties: &str) -> Output {
        finish_with(siding(["show", &format!("{}:0:0", self.topic)]), properties)
    }

    #[track_caller]
    fn lets_in(&self, properties: &str) {
        self.show(properties).success().expect_stdout("let in");
    }
}

/// Runs a command with `properties` as its `-F` file and all logs on, and checks that no secret gets out.
fn finish_with(mut command: Command, properties: &str) -> Output {
    let files = Scratch::new();
    let file = files.write("client.properties", properties);
    let output = command.args(["-F", &file]).env("SIDING_LOG_LEVEL", "debug").finish();
    let leaks = |text: &str| text.contains(SECRET) || text.contains("PRIVATE KEY");
    assert!(!leaks(&output.stdout) && !leaks(&output.stderr), "a secret got out: {output}");
    output
}
