//! Amazon MSK's IAM access control. The token is a presigned URL for `kafka-cluster:Connect`, which is never called.

use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;

use super::aws::{Credentials, Identity, variable};
use super::{Token, signing};
use crate::Result;
use crate::connection::properties::{Properties, Property};

pub(in crate::connection) struct Msk {
    region: String,
    identity: Identity,
}

impl Msk {
    /// Takes the JAAS `options` of Amazon's Java library.
    pub fn new(options: &mut Properties, mechanism: &Property, brokers: &str) -> Result<Self> {
        let region = region_in(brokers).or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"));
        let region = region.filter(|region| is_region(region)).ok_or_else(|| {
            mechanism.refuse("the brokers' names do not tell the AWS region").advise("set AWS_REGION")
        })?;
        Ok(Self { identity: Identity::new(options, &region), region })
    }

    pub fn token(&self) -> Result<Token> {
        Ok(sign(&self.identity.credentials()?, &self.region, Timestamp::now()))
    }
}

fn sign(credentials: &Credentials, region: &str, now: Timestamp) -> Token {
    let host = format!("kafka.{region}.amazonaws.com");
    let request = signing::Request { host: &host, service: "kafka-cluster", region, now };
    let query = request.presign(&[("Action", "kafka-cluster:Connect")], credentials);
    let url = format!("https://{host}/?{query}&User-Agent=siding%2F{}", env!("CARGO_PKG_VERSION"));
    let expires = now + Duration::from_secs(signing::LIFE_SECONDS);
    let expires = credentials.expires.map_or(expires, |credentials| credentials.min(expires));
    let expires = UNIX_EPOCH + Duration::from_secs(expires.as_second().max(0) as u64);
    Token { value: URL_SAFE_NO_PAD.encode(url), expires, extensions: Vec::new() }
}

/// As in `b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com:9098`.
fn region_in(brokers: &str) -> Option<String> {
    Some(brokers.split_once(".amazonaws.com")?.0.rsplit('.').next()?.to_owned()).filter(|region| is_region(region))
}

fn is_region(name: &str) -> bool {
    name.contains('-') && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected signature is botocore's for the same request.
    #[test]
    fn the_token_is_signed_as_the_aws_sdk_signs_it() {
        let credentials = Credentials {
            id: "AKIDEXAMPLE".into(),
            secret: "example/secret+key".into(),
            session: Some("session/token+with=signs".into()),
            expires: None,
        };
        let region = region_in("boot-x1.c2.kafka-serverless.eu-west-1.amazonaws.com:9098,other:9098").unwrap();
        let token = sign(&credentials, &region, "2026-03-01T12:30:45Z".parse().unwrap());
        let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token.value).unwrap()).unwrap();
        assert!(url.starts_with("https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&"), "{url}");
        assert!(
            url.contains("&X-Amz-Signature=5c1dd7670f08bc43797bbe3c14a6b649788095a240e1905862f879da2aacbd4d&"),
            "{url}"
        );
    }
}
