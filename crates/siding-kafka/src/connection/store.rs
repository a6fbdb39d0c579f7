//! Key stores and trust stores: JKS, PKCS#12 and PEM. As in Java, the contents tell which one a file is.

use jks::{KeyStore, KeyStoreError, KeyStoreOptions};
use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::X509;

const JKS: &[u8] = b"\xfe\xed\xfe\xed";
const JCEKS: &[u8] = b"\xce\xce\xce\xce";
const PEM: &str = "-----BEGIN ";
const PEM_LINE: usize = 64;

#[derive(Default)]
pub(super) struct Store {
    /// A key's own certificate comes first, then its issuers.
    pub certificates: Vec<X509>,
    pub key: Option<PKey<Private>>,
}

pub(super) enum Fault {
    StorePassword,
    KeyPassword,
    Contents(&'static str),
}

impl From<ErrorStack> for Fault {
    fn from(_: ErrorStack) -> Self {
        Self::Contents("a certificate or key in it is damaged")
    }
}

#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Certificates,
    Key { password: &'a str },
}

pub(super) fn open(bytes: &[u8], password: Option<&str>, wanted: Wanted<'_>) -> Result<Store, Fault> {
    if bytes.starts_with(JKS) {
        from_jks(bytes, password, wanted)
    } else if bytes.starts_with(JCEKS) {
        Err(Fault::Contents("JCEKS is not supported; `keytool -importkeystore` converts it to PKCS#12"))
    } else if let Ok(archive) = Pkcs12::from_der(bytes) {
        from_pkcs12(&archive, password.unwrap_or_default())
    } else {
        from_pem(&String::from_utf8_lossy(bytes), wanted)
    }
}

fn from_jks(bytes: &[u8], password: Option<&str>, wanted: Wanted<'_>) -> Result<Store, Fault> {
    // The crate's own check takes only ASCII passwords, and comes after it has trusted the lengths in the file.
    if let Some(password) = password {
        let (body, digest) = bytes.split_last_chunk().ok_or(Fault::StorePassword)?;
        if openssl::sha::sha1(&[&utf16(password.as_bytes()), &b"Mighty Aphrodite"[..], body].concat()) != *digest {
            return Err(Fault::StorePassword);
        }
    } else if matches!(wanted, Wanted::Key { .. }) {
        return Err(Fault::StorePassword);
    }
    let mut jks =
        KeyStore::with_options(KeyStoreOptions { ordered_aliases: true, password_bytes: utf16, ..Default::default() });
    if !matches!(jks.load(bytes, b""), Ok(()) | Err(KeyStoreError::InvalidDigest)) {
        return Err(Fault::Contents("it is damaged"));
    }
    let mut store = Store::default();
    for alias in jks.aliases() {
        match wanted {
            Wanted::Certificates => {
                let trusted = jks.get_trusted_certificate_entry(&alias).ok().map(|entry| entry.certificate);
                let own = || jks.get_private_key_entry_certificate_chain(&alias).ok()?.into_iter().next();
                store.certificates.extend(trusted.or_else(own).map(|it| X509::from_der(&it.content)).transpose()?);
            }
            Wanted::Key { .. } if !jks.is_private_key_entry(&alias) => {}
            Wanted::Key { .. } if store.key.is_some() => return Err(Fault::Contents("it holds several private keys")),
            Wanted::Key { password } => {
                let entry = jks.get_private_key_entry(&alias, password.as_bytes()).map_err(|_| Fault::KeyPassword)?;
                let chain = entry.certificate_chain.iter().map(|certificate| X509::from_der(&certificate.content));
                store.certificates = chain.collect::<Result<_, _>>()?;
                store.key = Some(PKey::private_key_from_der(&entry.private_key)?);
            }
        }
    }
    Ok(store)
}

fn utf16(password: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(password).encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn from_pkcs12(archive: &Pkcs12, password: &str) -> Result<Store, Fault> {
    if password.contains('\0') {
        return Err(Fault::StorePassword);
    }
    // Java 8 and OpenSSL 1 encrypt with RC2.
    let with_old_ciphers = |_| Provider::try_load(None, "legacy", true).and_then(|_loaded| archive.parse2(password));
    let parsed = archive.parse2(password).or_else(with_old_ciphers).map_err(|_| Fault::StorePassword)?;
    Ok(Store {
        certificates: parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect(),
        key: parsed.pkey,
    })
}

fn from_pem(text: &str, wanted: Wanted<'_>) -> Result<Store, Fault> {
    if !text.contains(PEM) {
        return Err(Fault::Contents("it is not JKS, PKCS#12 or PEM"));
    }
    let mut store = Store::default();
    for block in text.split(PEM).skip(1) {
        let mut parts = block.split("-----");
        let (label, body) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        // PEM that was written into a properties file has lost its line ends.
        let digits: Vec<char> = body.chars().filter(|digit| !digit.is_whitespace()).collect();
        let lines: Vec<String> = digits.chunks(PEM_LINE).map(String::from_iter).collect();
        let pem = format!("{PEM}{label}-----\n{}\n-----END {label}-----\n", lines.join("\n"));
        match wanted {
            _ if label.ends_with("CERTIFICATE") => store.certificates.push(X509::from_pem(pem.as_bytes())?),
            Wanted::Key { password } if label.ends_with("PRIVATE KEY") && !password.contains('\0') => {
                let key = PKey::private_key_from_pem_passphrase(pem.as_bytes(), password.as_bytes());
                let is_encrypted = label.starts_with("ENCRYPTED");
                store.key = Some(key.map_err(|error| if is_encrypted { Fault::KeyPassword } else { error.into() })?);
            }
            _ => {}
        }
    }
    Ok(store)
}
