//! The files that people already have.

use std::fs;

use openssl::pkey::PKey;
use openssl::symm::Cipher;

use super::{AWKWARD_PASSWORD, KEY_PASSWORD, PASSWORD, PLAIN, STORE_PASSWORD, finish_with, in_jaas, secured};
use crate::support::{Run, Scratch, siding};

#[test]
fn a_java_file_that_kafkas_own_tools_take_works_unchanged() {
    let it = secured();
    let file = it.scram("admin", PASSWORD)
        + &format!(
            "sasl.mechanism = PLAIN\n\
             sasl.jaas.config: {PLAIN} required username=awkward \\\n\tpassword=\"{}\";\n\
             ! the rest is for Java\n\
             ssl.protocol=TLSv1.3\nssl.enabled.protocols=TLSv1.2,TLSv1.3\nssl.endpoint.identification.algorithm=HTTPS\n\
             client.dns.lookup=use_all_dns_ips\nacks=1\ngroup.id=theirs\nauto.offset.reset=earliest\n\
             key.serializer=org.apache.kafka.common.serialization.StringSerializer\n\
             basic.auth.user.info=registry:hunter2\ndebug=all\n",
            in_jaas(AWKWARD_PASSWORD)
        );
    let files = Scratch::new();
    let mut java = std::process::Command::new(crate::support::project_path("scripts/kafka"));
    java.args(["tool", "TopicCommand", "--list", "--bootstrap-server", &it.kafka.listener("SASL"), "--command-config"]);
    java.arg(files.write("client.properties", &file)).finish().success().expect_stdout(&it.topic);

    it.lets_in(&file);
    it.lets_in(&format!("\u{feff}{}", file.replace('\n', "\r\n")));
}

#[test]
fn a_kcat_file_that_kcat_takes_works_unchanged() {
    let it = secured();
    let file = format!(
        "# production\nmetadata.broker.list={}\nsecurity.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\n\
         sasl.username=awkward\nsasl.password={AWKWARD_PASSWORD}\nssl.ca.location={}\nmessage.max.bytes=20000000\n",
        it.kafka.listener("SASL"),
        it.certificates.path("ca.pem"),
    );
    let files = Scratch::new();
    let mut kcat = std::process::Command::new("kcat");
    kcat.args(["-L", "-F", &files.write("kcat.conf", &file)]).finish().success().expect_stdout(&it.topic);
    it.lets_in(&file);
}

#[test]
fn every_kind_of_trust_store_works() {
    let it = secured();
    let at = |name: &str| format!("ssl.truststore.location={}\n", it.stores.path(name));
    let password = format!("ssl.truststore.password={STORE_PASSWORD}\n");
    let ca = it.certificates.path("ca.pem");
    let stores = [
        at("trust.jks"),
        at("trust.p12") + &password + "ssl.truststore.type=PKCS12",
        at("java8.p12") + &password,
        format!("ssl.truststore.type=PEM\nssl.truststore.location={ca}"),
        format!(
            "ssl.truststore.type=PEM\nssl.truststore.certificates={}",
            continued(&fs::read_to_string(&ca).unwrap())
        ),
    ];
    stores.iter().for_each(|store| it.lets_in(&(it.tls("OLD") + store)));
}

#[test]
fn every_kind_of_client_certificate_works() {
    let it = secured();
    let at = |name: &str| {
        format!("ssl.keystore.location={}\nssl.keystore.password={STORE_PASSWORD}\n", it.stores.path(name))
    };
    let (certificate, key) = (it.certificates.path("client.pem"), it.certificates.path("client.key"));
    let chain = fs::read_to_string(&certificate).unwrap();
    let private = PKey::private_key_from_pem(&fs::read(&key).unwrap()).unwrap();
    let locked = private.private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), KEY_PASSWORD.as_bytes()).unwrap();
    let locked = String::from_utf8(locked).unwrap();
    let both = it.stores.write("both.pem", format!("{locked}{chain}"));
    let password = format!("ssl.key.password={KEY_PASSWORD}\n");
    let stores = [
        at("client.jks") + &password + "debug=all",
        at("client.p12"),
        format!("{password}ssl.keystore.type=PEM\nssl.keystore.location={both}"),
        format!(
            "{password}ssl.keystore.key={}\nssl.keystore.certificate.chain={}",
            continued(&locked),
            continued(&chain)
        ),
        format!("ssl.certificate.location={certificate}\nssl.key.location={key}"),
    ];
    stores.iter().for_each(|store| it.lets_in(&(it.tls("MUTUAL") + &it.trust() + store)));
}

#[test]
fn a_password_comes_from_a_config_provider_or_the_command_line() {
    let (it, files) = (secured(), Scratch::new());
    let secrets = files.write("secrets.properties", "user=admin");
    let providers = "config.providers=file,env\n\
        config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider\n\
        config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider";
    let show = || siding(["show", &format!("{}:0:0", it.topic)]);

    let mut command = show();
    command.env("KAFKA_PASSWORD", PASSWORD);
    finish_with(command, &(it.scram(&format!("${{file:{secrets}:user}}"), "${env:KAFKA_PASSWORD}") + providers))
        .success();

    let mut command = show();
    command.args(["-X", &format!("sasl.password={PASSWORD}")]);
    finish_with(command, &it.scram("admin", "stale")).success();
}

fn continued(pem: &str) -> String {
    pem.trim().replace('\n', " \\\n  ")
}
