//! Storing files in an S3-compatible bucket. One PUT is atomic, and durable once it is answered.

mod transport;

use std::sync::Arc;

use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::path::Path;
use object_store::{ObjectStoreExt, RetryConfig, StaticCredentialProvider};
use siding_core::failure::describe;

use self::transport::{OpenSsl, Transport};
use super::settings::refuse;
use super::{S3, Store};
use crate::sinks::http::Url;
use crate::yaml::{Document, Error};

pub struct Bucket {
    store: AmazonS3,
    name: String,
    prefix: Path,
}

impl Bucket {
    /// `location` is what follows `s3://`.
    pub fn new(location: &str, settings: &S3, document: &Document) -> Result<Self, Error> {
        let (name, prefix) = location.split_once('/').unwrap_or((location, ""));
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let prefix = Path::parse(prefix).ok().filter(|_| is_name);
        let prefix = prefix.ok_or_else(|| refuse(document, "dir", "expected s3://BUCKET or s3://BUCKET/PREFIX"))?;
        let tls = settings.tls.connector(document, &["sink", "file", "s3", "tls"])?;
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            .with_http_connector(Transport(tls))
            .with_crypto_provider(Arc::new(OpenSsl))
            // The writer retries, and says meanwhile what is wrong.
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        if let Some(endpoint) = &settings.endpoint {
            let url = Url::plain(endpoint).map_err(|why| refuse(document, "s3.endpoint", why))?;
            if url.login.is_some() {
                return Err(refuse(document, "s3.endpoint", "keys go in `access_key_id` and `secret_access_key`"));
            }
            builder = builder.with_config(Key::S3Endpoint, endpoint.trim());
        }
        if let Some(region) = &settings.region {
            builder = builder.with_region(region);
        }
        let builder = with_credentials(builder, settings).map_err(|why| refuse(document, "s3", why))?;
        let store = builder.build().map_err(|error| refuse(document, "s3", error))?;
        Ok(Self { store, name: name.to_owned(), prefix })
    }
}

/// With no credentials the library would ask a cloud's metadata address, so that takes the user's word.
fn with_credentials(builder: AmazonS3Builder, settings: &S3) -> Result<AmazonS3Builder, &'static str> {
    let has = |key| builder.get_config_value(&key).is_some_and(|value| !value.is_empty());
    let in_environment = has(Key::AccessKeyId) || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn));
    let text = |key: &Option<String>| key.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned);
    match (text(&settings.access_key_id), text(&settings.secret_access_key)) {
        (Some(key_id), Some(secret_key)) => {
            let credential = AwsCredential { key_id, secret_key, token: text(&settings.session_token) };
            Ok(builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential))))
        }
        (None, None) if in_environment || settings.instance_role => Ok(builder),
        (None, None) => Err("the bucket needs credentials: set `s3.access_key_id` and `s3.secret_access_key`, or \
            AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `s3.instance_role: true` on EC2, ECS or EKS"),
        _ => Err("`access_key_id` and `secret_access_key` go together"),
    }
}

impl Store for Bucket {
    fn put(&mut self, name: &str, content: Bytes) -> Result<(), String> {
        let path: Path = self.prefix.parts().chain(name.split('/').map(Into::into)).collect();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let stored = runtime.map_err(|error| error.to_string())?.block_on(self.store.put(&path, content.into()));
        stored.map(drop).map_err(|error| format!("cannot write to the bucket {}: {}", self.name, cause(&error)))
    }
}

/// An S3 error's code, or else the innermost error. The rest of the answer echoes the key id and the session token.
fn cause(error: &object_store::Error) -> String {
    let text = describe(error);
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
    let Some(code) = code.filter(|code| code.len() < 60 && code.chars().all(|c| c.is_ascii_alphanumeric())) else {
        let innermost = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
        let text = innermost.map_or(text, ToString::to_string);
        return text.chars().take_while(|&c| c != '<' && !c.is_control()).take(300).collect();
    };
    let remedy = match code {
        "NoSuchBucket" => "; create the bucket",
        "AccessDenied" => "; the credentials need s3:PutObject",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" => "; check the credentials",
        "PermanentRedirect" | "AuthorizationHeaderMalformed" => "; check `s3.region`",
        _ => "",
    };
    format!("the server answered {code}{remedy}")
}
