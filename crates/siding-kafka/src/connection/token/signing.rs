//! AWS Signature Version 4, for a GET of `/` with everything in its query.

use jiff::Timestamp;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::sha256;
use openssl::sign::Signer;

use super::aws::Credentials;
use super::escape;

pub(super) const LIFE_SECONDS: u64 = 900;
const ALGORITHM: &str = "AWS4-HMAC-SHA256";

pub(super) struct Request<'a> {
    pub host: &'a str,
    pub service: &'a str,
    pub region: &'a str,
    pub now: Timestamp,
}

impl Request<'_> {
    /// The query, with its signature.
    pub fn presign(&self, parameters: &[(&str, &str)], credentials: &Credentials) -> String {
        let time = self.now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope_parts = [&time[..8], self.region, self.service, "aws4_request"];
        let scope = scope_parts.join("/");
        let (credential, life) = (format!("{}/{scope}", credentials.id), LIFE_SECONDS.to_string());

        let mut parameters = parameters.to_vec();
        parameters.extend([
            ("X-Amz-Algorithm", ALGORITHM),
            ("X-Amz-Credential", &credential),
            ("X-Amz-Date", &time),
            ("X-Amz-Expires", &life),
            ("X-Amz-SignedHeaders", "host"),
        ]);
        parameters.extend(credentials.session.as_deref().map(|token| ("X-Amz-Security-Token", token)));
        parameters.sort_unstable();
        let query: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={}", escape(value))).collect();
        let query = query.join("&");

        let canonical = format!("GET\n/\n{query}\nhost:{}\n\nhost\n{}", self.host, hex(&sha256(b"")));
        let summary = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex(&sha256(canonical.as_bytes())));
        let secret = format!("AWS4{}", credentials.secret).into_bytes();
        let signature = scope_parts.into_iter().chain([&*summary]).fold(secret, |key, text| hmac(&key, text));
        format!("{query}&X-Amz-Signature={}", hex(&signature))
    }
}

fn hmac(key: &[u8], text: &str) -> Vec<u8> {
    let sign = |key: PKey<_>| Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(text.as_bytes());
    PKey::hmac(key).and_then(sign).expect("OpenSSL has HMAC-SHA256")
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
