//! OAUTHBEARER, with tokens from a provider on loopback. The broker checks their claims and takes them unsigned.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::json;
use siding_kafka::{Admin, Connection};

use super::{OAUTH, secured};
use crate::support::{HttpServer, Reply, Scratch, eventually};

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn jwt(expires: u64) -> String {
    let parts = [json!({"alg": "none"}), json!({"sub": "admin", "exp": expires})];
    parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}

fn provider(life_seconds: u64) -> HttpServer {
    let expected = format!("Basic {}", STANDARD.encode("billing:hunter2-client"));
    HttpServer::start(move |request| match request.header("authorization") == Some(&expected) {
        true => Reply::json(&json!({"access_token": jwt(now() + life_seconds), "token_type": "Bearer"})),
        false => Reply::status(401).body(r#"{"error": "invalid_client", "error_description": "not hunter2"}"#),
    })
}

fn bearer() -> String {
    secured().tls("SASL") + &secured().trust() + "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"
}

fn java_file(provider: &HttpServer, secret: &str) -> String {
    format!(
        "{}sasl.oauthbearer.token.endpoint.url={}/token?key=hunter2\n\
         sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\n\
         sasl.jaas.config={OAUTH} required clientId='billing' clientSecret='{secret}' scope='kafka read' extension_pool='a';\n",
        bearer(),
        provider.url(),
    )
}

#[test]
fn java_strimzi_and_librdkafka_settings_all_fetch_a_token() {
    let provider = provider(600);
    let url = provider.url();
    let files = [
        java_file(&provider, "hunter2-client") + "debug=all",
        format!(
            "{}sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n\
             sasl.jaas.config={OAUTH} required oauth.client.id=billing oauth.client.secret=\"hunter2-client\" \
             oauth.scope=\"kafka read\" oauth.token.endpoint.uri=\"{url}\";",
            bearer()
        ),
        format!(
            "{}sasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=billing\nsasl.oauthbearer.scope=kafka read\n\
             sasl.oauthbearer.client.secret=hunter2-client\nsasl.oauthbearer.token.endpoint.url={url}",
            bearer()
        ),
    ];
    for file in &files {
        let output = secured().show(file).success().expect_stdout("let in");
        assert!(!output.stderr.contains(&jwt(0)[..20]), "the token got out: {output}");
    }
    let bodies: Vec<_> = provider.requests().iter().map(|request| request.text()).collect();
    assert_eq!(bodies, ["grant_type=client_credentials&scope=kafka+read"; 3]);
}

#[test]
fn a_token_is_read_from_a_file() {
    let files = Scratch::new();
    let reading =
        |token: String| format!("{}sasl.oauthbearer.token.endpoint.url=file:{}", bearer(), files.write("token", token));
    secured().lets_in(&reading(jwt(now() + 600) + "\n"));
    secured().show(&reading(jwt(1))).expect_status(1).expect_stderr("expired");
    secured().show(&reading("hunter2".into())).expect_status(1).expect_stderr("refused the login");
}

#[test]
fn a_provider_that_refuses_or_is_down_is_named() {
    let mut provider = provider(600);
    let refused = format!("the token endpoint at {} answered 401 (invalid_client)", provider.url());
    secured().show(&java_file(&provider, "hunter2-wrong")).expect_status(1).expect_stderr(&refused);
    provider.stop();
    let down = format!("the token endpoint at {} cannot be reached", provider.url());
    secured().show(&java_file(&provider, "hunter2-client")).expect_status(1).expect_stderr(&down);
}

#[test]
fn a_client_outlives_its_first_token_and_an_outage_of_the_provider() {
    let (mut provider, files) = (provider(4), Scratch::new());
    let mut connection = Connection::default();
    connection.load_file(files.write("client.properties", java_file(&provider, "hunter2-client"))).unwrap();
    let admin = Admin::new(&connection).unwrap();
    eventually("a first answer", || admin.topic(&secured().topic));

    provider.stop();
    eventually("the token's end", || admin.topic(&secured().topic).is_err());
    provider.restart();
    eventually("an answer with a new token", || admin.topic(&secured().topic));
}
