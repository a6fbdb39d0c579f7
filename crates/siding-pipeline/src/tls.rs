//! A private CA and a client certificate.

use std::path::PathBuf;

use native_tls::{Certificate, Identity, TlsConnector};
use openssl::pkey::PKey;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::yaml::{self, Document};

/// PEM files, relative to this file.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    /// Certificates to trust, besides the system's.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate, then any that lead to its CA.
    pub cert_file: Option<PathBuf>,
    /// The client's key, unless `cert_file` holds it too.
    pub key_file: Option<PathBuf>,
    pub key_password: Option<String>,
}

impl Tls {
    /// `block` is where these settings are in `document`.
    pub(crate) fn connector(&self, document: &Document, block: &[&str]) -> Result<TlsConnector, yaml::Error> {
        let refuse = |key: &str, problem: &str| document.error(&[block, &[key]].concat(), problem);
        let read = |key, path| yaml::read_text(&document.resolve(path)).map_err(|why| refuse(key, &why));
        let certificates = |key, pem: &str| match Certificate::stack_from_pem(pem.as_bytes()) {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            _ => Err(refuse(key, "the file holds no certificate in PEM form (`-----BEGIN CERTIFICATE-----`)")),
        };
        let mut builder = TlsConnector::builder();
        if let Some(path) = &self.ca_file {
            for certificate in certificates("ca_file", &read("ca_file", path)?)? {
                builder.add_root_certificate(certificate);
            }
        }
        if let Some(path) = &self.cert_file {
            let chain = read("cert_file", path)?;
            certificates("cert_file", &chain)?;
            let key = read("key_file", self.key_file.as_ref().unwrap_or(path))?;
            // Given a password, even an empty one, OpenSSL does not ask the terminal for it.
            let password = self.key_password.as_deref().unwrap_or_default().replace('\0', "");
            let key = PKey::private_key_from_pem_passphrase(key.as_bytes(), password.as_bytes());
            let key = key.and_then(|key| key.private_key_to_pem_pkcs8()).map_err(|_| {
                refuse("key_file", "`key_file` must hold a private key in PEM form, with `key_password` if it has one")
            })?;
            let identity = Identity::from_pkcs8(chain.as_bytes(), &key);
            builder.identity(identity.map_err(|error| refuse("cert_file", &error.to_string()))?);
        } else if self.key_file.is_some() {
            return Err(refuse("key_file", "a key needs its `cert_file`"));
        }
        builder.build().map_err(|error| refuse("key_file", &format!("cannot use this key and certificate: {error}")))
    }
}
