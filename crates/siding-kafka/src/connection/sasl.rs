//! Java's login properties, turned into librdkafka's or into a source of tokens.

use super::jaas;
use super::properties::{Properties, Property};
use super::token::{Issuer, Msk, Oidc};
use crate::{Error, Result};

const MECHANISM: &str = "sasl.mechanism";
const SUPPORTED: &str = "use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM";

/// Timing of Java's own login thread, and what only a broker reads.
const IRRELEVANT: &[&str] = &[
    "sasl.login.refresh.",
    "sasl.login.retry.",
    "sasl.login.connect.timeout.ms",
    "sasl.login.read.timeout.ms",
    "sasl.enabled.mechanisms",
    "sasl.mechanism.",
    "sasl.kerberos.",
];

/// The Java classes whose work is done here.
const KNOWN_CLASSES: &[&str] = &[
    "OAuthBearerLoginCallbackHandler",
    "OAuthBearerSaslClientCallbackHandler",
    "JaasClientOauthLoginCallbackHandler",
    "ClientCredentialsJwtRetriever",
    "DefaultJwtRetriever",
    "FileJwtRetriever",
    "IAMClientCallbackHandler",
    "IAMOAuthBearerLoginCallbackHandler",
];

pub(super) fn translate(properties: &mut Properties, brokers: &str) -> Result<Option<Issuer>> {
    properties.discard(IRRELEVANT);
    let Some(mechanism) = properties.take(MECHANISM) else {
        return Err(
            Error::config("`security.protocol` asks for SASL, and `sasl.mechanism` is not set").advise(SUPPORTED)
        );
    };
    let name = mechanism.value.trim().to_ascii_uppercase();
    let modules: &[&str] = match name.as_str() {
        "PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512" => &["PlainLoginModule", "ScramLoginModule"],
        "OAUTHBEARER" | "AWS_MSK_IAM" => &["OAuthBearerLoginModule", "IAMLoginModule"],
        "GSSAPI" => return Err(mechanism.refuse("Kerberos is not supported").advise(SUPPORTED)),
        _ => return Err(mechanism.refuse("there is no such mechanism").advise(SUPPORTED)),
    };
    let mut options = take_jaas_options(properties, modules)?;
    let is_msk = take_classes(properties)?.iter().any(|class| class.starts_with("IAM")) || name == "AWS_MSK_IAM";
    let issuer = if is_msk {
        Some(Issuer::Msk(Msk::new(&mut options, &mechanism, brokers)?))
    } else if name == "OAUTHBEARER" {
        Some(Issuer::Oidc(Oidc::new(properties, &mut options, &mechanism)?))
    } else {
        for (own, option) in [("sasl.username", "username"), ("sasl.password", "password")] {
            let missing = || mechanism.refuse(format!("it needs `{own}`, or `{option}` in `sasl.jaas.config`"));
            let value = properties.take(own).or(options.take(option)).ok_or_else(missing)?.value;
            properties.set(own, value);
        }
        None
    };
    properties.set(MECHANISM, if issuer.is_some() { "OAUTHBEARER" } else { &name });
    options.discard(&["serviceName", "debug"]);
    options.refuse_any(&[""], "this option of `sasl.jaas.config` is not supported")?;
    properties.refuse_any(&["sasl.oauthbearer.", "enable.sasl."], "it is not supported with this way to log in")?;
    Ok(issuer)
}

fn take_jaas_options(properties: &mut Properties, modules: &[&str]) -> Result<Properties> {
    let mut options = Properties::default();
    let Some(config) = properties.take("sasl.jaas.config") else { return Ok(options) };
    let login = jaas::parse(&config.value).map_err(|cause| config.refuse(cause))?;
    if !modules.contains(&login.module.as_str()) {
        return Err(config.refuse(format!("this `{MECHANISM}` takes {}", modules.join(" or "))));
    }
    for (name, value) in login.options {
        options.insert(Property { name, value, file: config.file.clone() });
    }
    Ok(options)
}

fn take_classes(properties: &mut Properties) -> Result<Vec<&'static str>> {
    let names = [
        "sasl.login.class",
        "sasl.login.callback.handler.class",
        "sasl.client.callback.handler.class",
        "sasl.oauthbearer.jwt.retriever.class",
    ];
    let known = |class: Property| {
        let found = KNOWN_CLASSES.iter().find(|known| class.value.rsplit('.').next() == Some(known));
        found.copied().ok_or_else(|| class.refuse(format!("Siding cannot run the Java class `{}`", class.value)))
    };
    names.iter().filter_map(|name| properties.take(name)).map(known).collect()
}
