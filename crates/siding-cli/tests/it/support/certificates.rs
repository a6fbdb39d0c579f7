//! A private CA, with a certificate for a server on loopback and one for a client.

use openssl::asn1::{Asn1Integer, Asn1Time};
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};

use super::Scratch;

pub struct Certificates(Scratch);

impl Certificates {
    pub fn new() -> Self {
        let files = Scratch::new();
        let ca = issue("ca", None).unwrap();
        let [server, client] = ["server", "client"].map(|name| issue(name, Some(&ca)).unwrap());
        for (name, (certificate, key)) in [("ca", ca), ("server", server), ("client", client)] {
            files.write(&format!("{name}.pem"), certificate.to_pem().unwrap());
            files.write(&format!("{name}.key"), key.ec_key().unwrap().private_key_to_pem().unwrap());
        }
        Self(files)
    }

    /// `ca`, `server` or `client`, then `.pem` or `.key`.
    pub fn path(&self, name: &str) -> String {
        self.0.path(name)
    }
}

type Issued = (X509, PKey<Private>);

fn issue(name: &str, issuer: Option<&Issued>) -> Result<Issued, ErrorStack> {
    let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
    let mut subject = X509Name::builder()?;
    subject.append_entry_by_nid(Nid::COMMONNAME, name)?;
    let subject = subject.build();
    let mut builder = X509::builder()?;
    builder.set_version(2)?;
    builder.set_serial_number(&*Asn1Integer::from_bn(&*BigNum::from_u32(fastrand::u32(1..))?)?)?;
    builder.set_subject_name(&subject)?;
    builder.set_issuer_name(issuer.map_or(&subject, |(ca, _)| ca.subject_name()))?;
    builder.set_pubkey(&key)?;
    builder.set_not_before(&*Asn1Time::from_unix(0)?)?;
    builder.set_not_after(&*Asn1Time::days_from_now(30)?)?;
    builder.append_extension(match issuer {
        None => BasicConstraints::new().critical().ca().build()?,
        Some(_) => {
            SubjectAlternativeName::new().dns("localhost").ip("127.0.0.1").build(&builder.x509v3_context(None, None))?
        }
    })?;
    builder.sign(issuer.map_or(&key, |(_, key)| key), MessageDigest::sha256())?;
    Ok((builder.build(), key))
}
