//! TLS, OAuth 2 and token files.

use serde_json::json;

use super::{Job, ids, to_http};
use crate::support::{Certificates, HttpServer, Nginx, Reply, eventually};

#[test]
fn a_private_ca_and_a_client_certificate_work_and_the_lack_of_either_is_an_outage() {
    let (job, api, certificates) = (Job::numbered(2, 20), HttpServer::always(200), Certificates::new());
    let [ca, server, server_key, client, client_key] =
        ["ca.pem", "server.pem", "server.key", "client.pem", "client.key"].map(|name| certificates.path(name));
    let block = format!(
        "ssl_certificate {server}; ssl_certificate_key {server_key}; ssl_client_certificate {ca}; ssl_verify_client on;
         location / {{ proxy_pass {}; }}",
        api.url()
    );
    let gateway = Nginx::start("ssl", &block);
    let url = format!("https://localhost:{}", gateway.port);
    for (sink, remedy) in [
        (json!({"url": url}), "set `tls.ca_file`"),
        (json!({"url": url, "tls": {"ca_file": ca}}), "set `tls.cert_file`"),
        (json!({"url": gateway.url()}), "must start with https://"),
    ] {
        let mut run = job.start(to_http(sink));
        run.wait_for_log(remedy);
        run.terminate().success();
    }
    job.run(to_http(json!({"url": url, "tls": {"ca_file": ca, "cert_file": client, "key_file": client_key}})));
    assert_eq!((ids(&api.accepted()), job.letters().len()), (Vec::from_iter(0..20), 0));
}

#[test]
fn one_oauth_token_serves_all_calls_and_is_replaced_when_the_sink_refuses_it() {
    let job = Job::numbered(8, 80);
    let mut numbers = 0..;
    let issuer = HttpServer::start(move |_| match numbers.next().unwrap() {
        0 => Reply::status(503),
        number => Reply::json(&json!({"access_token": format!("token-{number}"), "expires_in": "3600"})),
    });
    let mut calls = 0;
    let api = HttpServer::start(move |request| {
        calls += 1;
        let valid = if calls <= 40 { "Bearer token-1" } else { "Bearer token-2" };
        Reply::status(if request.header("authorization") == Some(valid) { 200 } else { 401 })
    });
    let oauth2 = json!({
        "token_url": issuer.url() + "/token", "client_id": "app", "client_secret": "s3 cret",
        "scopes": ["a", "b"], "params": {"audience": "cases"},
    });
    let output = job.run(to_http(json!({"url": api.url(), "oauth2": oauth2})));

    assert_eq!((ids(&api.accepted()), job.letters().len()), (Vec::from_iter(0..80), 0));
    let [_, asked, _] = &issuer.requests()[..] else { panic!("asked {} times", issuer.requests().len()) };
    assert_eq!(asked.text(), "grant_type=client_credentials&scope=a%20b&audience=cases");
    assert_eq!(asked.header("authorization"), Some("Basic YXBwOnMzJTIwY3JldA=="));
    assert!(!output.stderr.contains("token-1") && !output.stderr.contains("cret"), "{output}");
}

#[test]
fn a_token_file_is_waited_for_and_read_again_when_it_changes() {
    let (job, api) = (Job::numbered(1, 1), HttpServer::always(200));
    let mut run = job.start(to_http(json!({"url": api.url(), "token_file": "token"})));
    run.wait_for_log("`token_file`: cannot read");
    job.files.write("token", "\u{feff}first\r\n");
    assert_eq!(api.wait_for_accepted(1)[0].header("authorization"), Some("Bearer first"));

    job.files.write("token", "second");
    eventually("the new token", || {
        job.add_numbered(1, 1..2);
        api.accepted().iter().any(|request| request.header("authorization") == Some("Bearer second"))
    });
    run.terminate().success();
    assert!(job.letters().is_empty());
}
