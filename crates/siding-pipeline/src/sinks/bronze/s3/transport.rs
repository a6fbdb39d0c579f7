//! The HTTP client and the hashes that `object_store` runs on, so that the program has one TLS and crypto library.

use std::io;
use std::time::Duration;

use http::header::HOST;
use http_body_util::BodyExt;
use native_tls::TlsConnector;
use object_store::client::{
    CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, HttpClient, HttpConnector, HttpError, HttpErrorKind,
    HttpRequest, HttpResponse, HttpService, Signer, SigningAlgorithm,
};
use object_store::{ClientOptions, Error, Result};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::Sha256;

use crate::sinks::http::{Client, Url};

const TIMEOUT: Duration = Duration::from_secs(20);
/// The timeout grows with the upload, as if it went this slowly.
const SLOWEST_BYTES_A_SECOND: usize = 250_000;

#[derive(Clone, Debug)]
pub struct Transport(pub TlsConnector);

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    /// Requests are large and seconds apart, so each has a connection of its own.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let failed = |why: String| HttpError::new(HttpErrorKind::Request, io::Error::other(why));
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let url = Url::plain(&head.uri.to_string()).map_err(|why| failed(why.to_owned()))?;
        head.uri = url.fixed().cloned().unwrap_or_default();
        head.headers.entry(HOST).or_insert(url.origin.authority.parse().map_err(|_| failed("a bad host".into()))?);
        let timeout = TIMEOUT + Duration::from_secs((body.len() / SLOWEST_BYTES_A_SECOND) as u64);
        let client = Client::new(url.origin.clone(), url.origin.secure.then(|| self.0.clone()), timeout);
        let response = client.send(http::Request::from_parts(head, body)).await;
        Ok(response.map_err(|failure| failed(failure.to_string()))?.map(Into::into))
    }
}

#[derive(Debug)]
pub struct OpenSsl;

impl CryptoProvider for OpenSsl {
    fn digest(&self, algorithm: DigestAlgorithm) -> Result<Box<dyn DigestContext>> {
        only_sha256(algorithm)?;
        Ok(Box::new(Digest { state: Sha256::new(), sum: [0; 32] }))
    }

    fn hmac(&self, algorithm: DigestAlgorithm, secret: &[u8]) -> Result<Box<dyn HmacContext>> {
        only_sha256(algorithm)?;
        Ok(Box::new(Hmac { secret: secret.to_vec(), message: Vec::new(), sum: Vec::new() }))
    }

    fn sign(&self, _: SigningAlgorithm, _: &[u8]) -> Result<Box<dyn Signer>> {
        Err(Error::NotSupported { source: "S3 signs with no private key".into() })
    }
}

fn only_sha256(algorithm: DigestAlgorithm) -> Result<()> {
    (algorithm == DigestAlgorithm::Sha256).then_some(()).ok_or(Error::NotSupported { source: "only SHA-256".into() })
}

struct Digest {
    state: Sha256,
    sum: [u8; 32],
}

impl DigestContext for Digest {
    fn update(&mut self, data: &[u8]) {
        self.state.update(data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.sum = self.state.clone().finish();
        Ok(&self.sum)
    }
}

struct Hmac {
    secret: Vec<u8>,
    message: Vec<u8>,
    sum: Vec<u8>,
}

impl HmacContext for Hmac {
    fn update(&mut self, data: &[u8]) {
        self.message.extend_from_slice(data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        let sum = PKey::hmac(&self.secret).and_then(|key| {
            openssl::sign::Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(&self.message)
        });
        self.sum = sum.map_err(|error| Error::Generic { store: "S3", source: error.into() })?;
        Ok(&self.sum)
    }
}
