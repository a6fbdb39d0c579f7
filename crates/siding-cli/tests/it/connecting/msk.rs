//! MSK's IAM login, against a stand-in on loopback that takes the token and refuses it.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::finish_with;
use crate::support::{HttpServer, Output, Reply, Scratch, siding};

const API_VERSIONS: u8 = 18;
const SASL_HANDSHAKE: u8 = 17;
const SASL_AUTHENTICATE: u8 = 36;

/// Answers just enough of Kafka's protocol to be sent a token.
fn take_token(mut stream: TcpStream, tokens: &mpsc::Sender<String>) -> io::Result<()> {
    loop {
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut request)?;
        let body = match request[1] {
            API_VERSIONS => {
                let up_to = |api, version| [0, api, 0, 0, 0, version, 0];
                let apis = [up_to(API_VERSIONS, 3), up_to(SASL_HANDSHAKE, 1), up_to(SASL_AUTHENTICATE, 0)];
                [&[0, 0, 4][..], &apis.concat(), &[0; 5]].concat()
            }
            SASL_HANDSHAKE => [&[0, 0, 0, 0, 0, 1, 0, 11][..], b"OAUTHBEARER"].concat(),
            _ => {
                let text = String::from_utf8_lossy(&request);
                let token = text.split_once("auth=Bearer ").unwrap().1.trim_end_matches('\x01');
                let _ = tokens.send(String::from_utf8(URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap());
                [&[0, 58, 0, 13][..], b"Access denied", &[0; 4]].concat()
            }
        };
        stream.write_all(&[&(body.len() as u32 + 4).to_be_bytes(), &request[4..8], &body].concat())?;
    }
}

/// The signed URL that a command presents, if any, with only these variables and JAAS options to go by.
fn log_in(variables: &[(&str, &str)], options: &str) -> (Option<String>, Output) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let file = format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=AWS_MSK_IAM\n\
         sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required {options};\n\
         sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler",
        listener.local_addr().unwrap()
    );
    let (tokens, taken) = mpsc::channel();
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(take_token(stream, &tokens))));
    let mut command = siding(["history", "orders.dlq"]);
    command.env_clear().env("AWS_REGION", "eu-west-1").envs(variables.iter().copied());
    let output = finish_with(command, &file).expect_status(1);
    (taken.try_recv().ok(), output)
}

#[track_caller]
fn signs_as(id: &str, variables: &[(&str, &str)], options: &str) -> String {
    let (url, output) = log_in(variables, options);
    output.expect_stderr("refused the login (Access denied)");
    let url = url.unwrap();
    assert!(url.starts_with("https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&"), "{url}");
    assert!(url.contains(&format!("&X-Amz-Credential={id}%2F")), "{url}");
    url
}

const STATIC: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "STATIC"), ("AWS_SECRET_ACCESS_KEY", "hunter2")];

#[test]
fn credentials_come_from_variables_or_a_profile() {
    let files = Scratch::new();
    let issued =
        files.write("issued.json", r#"{"Version": 1, "AccessKeyId": "PROCESS", "SecretAccessKey": "hunter2"}"#);
    let config = files.write("config", format!("[profile sso]\ncredential_process = cat {issued}\n"));
    let credentials = files.write(
        "credentials",
        "[default]\r\naws_access_key_id = DEFAULT\r\naws_secret_access_key = hunter2\r\n\
         [ops]\r\naws_access_key_id=OPS\r\naws_secret_access_key=hunter2\r\naws_session_token=a/b=\r\n",
    );
    let in_files = [("AWS_CONFIG_FILE", &*config), ("AWS_SHARED_CREDENTIALS_FILE", &credentials)];
    let in_both = [in_files, STATIC].concat();

    signs_as("STATIC", &in_both, "");
    signs_as("DEFAULT", &in_files, "");
    signs_as("PROCESS", &in_files, "awsProfileName=sso");
    assert!(signs_as("OPS", &in_both, "awsProfileName=\"ops\"").contains("&X-Amz-Security-Token=a%2Fb%3D&"));
    log_in(&in_files, "awsProfileName=absent").1.expect_stderr("AWS profile `absent` has no keys");
}

#[test]
fn credentials_come_from_a_role_or_a_pod() {
    let aws = HttpServer::start(|request| match (request.path.as_str(), request.header("authorization")) {
        ("/pod", Some("hunter2")) => Reply::status(200).body(r#"{"AccessKeyId": "POD", "SecretAccessKey": "hunter2"}"#),
        (path, _) if path.contains("forbidden") => Reply::status(403).body("<Error><Code>AccessDenied</Code></Error>"),
        _ => Reply::status(200).body("<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>hunter2</SecretAccessKey>"),
    });
    let (files, url, pod) = (Scratch::new(), aws.url(), aws.url() + "/pod");
    let (token, sts) = (files.write("token", "hunter2\n"), ("AWS_ENDPOINT_URL_STS", &*url));

    signs_as("ROLE", &[STATIC[0], STATIC[1], sts], "awsRoleArn=\"arn:aws:iam::1:role/r\"");
    signs_as("ROLE", &[("AWS_WEB_IDENTITY_TOKEN_FILE", &token), ("AWS_ROLE_ARN", "r"), sts], "");
    signs_as(
        "POD",
        &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &pod), ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token)],
        "",
    );
    let asked = aws.requests();
    assert!(asked[0].path.starts_with("/?Action=AssumeRole&") && asked[0].path.contains("X-Amz-Credential=STATIC"));
    assert!(asked[1].text().starts_with("Action=AssumeRoleWithWebIdentity&RoleArn=r&WebIdentityToken=hunter2&"));
    log_in(&[STATIC[0], STATIC[1], sts], "awsRoleArn=forbidden").1.expect_stderr("AWS STS answered 403 (AccessDenied)");
}
