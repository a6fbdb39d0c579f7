//! Java's TLS properties, turned into librdkafka's.

use std::path::Path;

use openssl::x509::X509;

use super::file;
use super::properties::{Properties, Property};
use super::store::{self, Fault, Store, Wanted};
use crate::Result;

/// These choose among Java's own implementations, or are a broker's.
const IRRELEVANT: &[&str] = &["ssl.keymanager.", "ssl.trustmanager.", "ssl.secure.random.", "ssl.client.auth"];
const OPENSSL_FILES: &[&str] = &["ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "ssl.crl.location"];
const PEM_KEY: &[&str] = &["ssl.keystore.key", "ssl.keystore.certificate.chain"];

pub(super) fn translate(properties: &mut Properties) -> Result<()> {
    properties.discard(IRRELEVANT);
    // OpenSSL's own account of a file that it cannot open does not say so.
    for location in OPENSSL_FILES.iter().filter_map(|name| properties.get(name)) {
        if !["", "probe"].contains(&location.value.as_str()) && !Path::new(&location.value).is_dir() {
            read(location)?;
        }
    }
    if let Some(certificates) = take_trust_store(properties)? {
        properties.set("ssl.ca.pem", to_pem(&certificates));
    }
    translate_key_store(properties)?;
    translate_versions(properties)?;

    const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";
    if properties.get(HOST_CHECK).is_some_and(|algorithm| algorithm.is("")) {
        properties.set(HOST_CHECK, "none");
    }
    Ok(())
}

/// The certificates that `ssl.truststore.*` names, if it does.
pub(super) fn take_trust_store(properties: &mut Properties) -> Result<Option<Vec<X509>>> {
    check_type(properties.take("ssl.truststore.type"))?;
    let password = properties.take("ssl.truststore.password");
    let (source, bytes) =
        match (properties.take("ssl.truststore.certificates"), properties.take("ssl.truststore.location")) {
            (Some(inline), _) => (inline.clone(), inline.value.into_bytes()),
            (None, Some(location)) => (location.clone(), read(&location)?),
            (None, None) => return Ok(None),
        };
    let password = password.as_ref().map(|password| password.value.as_str());
    let store = open(&source, &bytes, "ssl.truststore.password", password, Wanted::Certificates)?;
    Ok(Some(store.certificates))
}

fn translate_key_store(properties: &mut Properties) -> Result<()> {
    check_type(properties.take("ssl.keystore.type"))?;
    let password = properties.take("ssl.keystore.password").map(|password| password.value);
    let inline: Vec<Property> = PEM_KEY.iter().filter_map(|name| properties.take(name)).collect();
    let (source, bytes) = match (inline.first(), properties.take("ssl.keystore.location")) {
        (Some(first), _) => (first.clone(), inline.iter().flat_map(|part| part.value.bytes()).collect()),
        (None, Some(location)) => (location.clone(), read(&location)?),
        (None, None) => return Ok(()),
    };
    let key_password = properties.take("ssl.key.password").map(|password| password.value).or(password.clone());
    let wanted = Wanted::Key { password: key_password.as_deref().unwrap_or_default() };
    let store = open(&source, &bytes, "ssl.keystore.password", password.as_deref(), wanted)?;
    let key = store.key.and_then(|key| key.private_key_to_pem_pkcs8().ok());
    let key = key.ok_or_else(|| source.refuse("it holds no private key"))?;
    properties.set("ssl.key.pem", String::from_utf8_lossy(&key));
    properties.set("ssl.certificate.pem", to_pem(&store.certificates));
    Ok(())
}

/// OpenSSL speaks TLS 1.2 and 1.3, and takes the newest that the broker has.
fn translate_versions(properties: &mut Properties) -> Result<()> {
    const SUITES: &str = "ssl.cipher.suites";
    if let Some(suites) = properties.take(SUITES) {
        if suites.value.contains("TLS_") {
            let error = suites.refuse("Java's names for cipher suites are not supported");
            return Err(error.advise("remove it, or give OpenSSL's names for TLS 1.2"));
        }
        properties.insert(suites);
    }
    // Java's `ssl.protocol` is the newest version to offer.
    properties.take("ssl.protocol");
    let Some(versions) = properties.take("ssl.enabled.protocols") else { return Ok(()) };
    match (versions.value.contains("TLSv1.2"), versions.value.contains("TLSv1.3")) {
        (true, _) => {}
        // librdkafka has no setting for versions. With no pre-shared key, this leaves TLS 1.2 no suite to offer.
        (false, true) => properties.set(SUITES, "PSK"),
        (false, false) => return Err(versions.refuse("only TLSv1.2 and TLSv1.3 are supported")),
    }
    Ok(())
}

fn check_type(kind: Option<Property>) -> Result<()> {
    match kind.filter(|kind| !["JKS", "PKCS12", "PEM"].iter().any(|known| kind.is(known))) {
        Some(kind) => Err(kind.refuse("only JKS, PKCS12 and PEM stores are supported")),
        None => Ok(()),
    }
}

fn read(location: &Property) -> Result<Vec<u8>> {
    file::bytes_of(&location.value).map_err(|cause| location.refuse(format!("{}: {cause}", location.value)))
}

fn open(source: &Property, bytes: &[u8], lock: &str, password: Option<&str>, wanted: Wanted<'_>) -> Result<Store> {
    match store::open(bytes, password, wanted) {
        Ok(store) if store.certificates.is_empty() => Err(source.refuse(match wanted {
            Wanted::Certificates => "it holds no certificate",
            Wanted::Key { .. } => "it holds no private key with a certificate",
        })),
        Ok(store) => Ok(store),
        Err(Fault::StorePassword) if password.is_none() => Err(source.refuse(format!("it needs `{lock}`"))),
        Err(Fault::StorePassword) => Err(source.refuse(format!("`{lock}` is wrong, or the store is damaged"))),
        Err(Fault::KeyPassword) => Err(source.refuse("`ssl.key.password` is missing or wrong")),
        Err(Fault::Contents(cause)) => Err(source.refuse(cause)),
    }
}

fn to_pem(certificates: &[X509]) -> String {
    let pem: Vec<u8> = certificates.iter().filter_map(|certificate| certificate.to_pem().ok()).flatten().collect();
    String::from_utf8_lossy(&pem).into_owned()
}
