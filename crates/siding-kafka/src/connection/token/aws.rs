//! AWS credentials, from where the environment says they are. They are looked up afresh for each token.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use reqwest::Url;
use serde_json::Value;

use super::{ask, no_token, refusal, secret_in, signing};
use crate::Result;
use crate::connection::file;
use crate::connection::properties::Properties;

pub(super) struct Credentials {
    pub id: String,
    pub secret: String,
    pub session: Option<String>,
    pub expires: Option<Timestamp>,
}

pub(super) struct Identity {
    profile: Option<String>,
    role: Option<String>,
    external_id: Option<String>,
    session_name: String,
    sts_region: String,
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Identity {
    pub fn new(options: &mut Properties, region: &str) -> Self {
        options.discard(&["awsDebugCreds", "awsMaxRetries", "awsMaxBackOffTimeMs"]);
        let mut take = |name| options.take(name).map(|option| option.value);
        Self {
            profile: take("awsProfileName"),
            role: take("awsRoleArn"),
            external_id: take("awsRoleExternalId"),
            session_name: take("awsRoleSessionName").unwrap_or_else(|| "siding".into()),
            sts_region: take("awsStsRegion").unwrap_or_else(|| region.into()),
        }
    }

    pub fn credentials(&self) -> Result<Credentials> {
        let own = self.own_credentials()?;
        let Some(role) = &self.role else { return Ok(own) };
        let mut parameters = vec![("Action", "AssumeRole"), ("RoleArn", role)];
        parameters.extend(self.external_id.as_deref().map(|id| ("ExternalId", id)));
        self.ask_sts(parameters, Some(&own))
    }

    /// In the order of Amazon's Java library.
    fn own_credentials(&self) -> Result<Credentials> {
        if let Some(profile) = &self.profile {
            return from_profile(profile)?.ok_or_else(|| no_profile(profile));
        }
        if let Some((id, secret)) = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY")) {
            return Ok(Credentials { id, secret, session: variable("AWS_SESSION_TOKEN"), expires: None });
        }
        if let Some((path, role)) = variable("AWS_WEB_IDENTITY_TOKEN_FILE").zip(variable("AWS_ROLE_ARN")) {
            let token = secret_in(&path)?;
            let action = ("Action", "AssumeRoleWithWebIdentity");
            return self.ask_sts(vec![action, ("RoleArn", &role), ("WebIdentityToken", &token)], None);
        }
        if let Some(profile) = variable("AWS_PROFILE") {
            return from_profile(&profile)?.ok_or_else(|| no_profile(&profile));
        }
        match (from_profile("default")?, variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
            (Some(credentials), _) => Ok(credentials),
            (None, Some(url)) => from_container(&url),
            (None, None) => Err(no_token("there are no AWS credentials")
                .advise("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile in AWS_PROFILE")),
        }
    }

    fn ask_sts<'a>(
        &'a self,
        mut parameters: Vec<(&'a str, &'a str)>,
        signer: Option<&Credentials>,
    ) -> Result<Credentials> {
        const WHO: &str = "AWS STS";
        let region = &self.sts_region;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let url = variable("AWS_ENDPOINT_URL_STS").unwrap_or_else(|| format!("https://sts.{region}.{domain}"));
        let mut url = Url::parse(&url).map_err(|_| no_token("AWS_ENDPOINT_URL_STS or `awsStsRegion` is malformed"))?;
        parameters.extend([("RoleSessionName", &*self.session_name), ("Version", "2011-06-15")]);
        let (status, xml) = ask(WHO, &[], |http| match signer {
            Some(signer) => {
                let request = signing::Request { host: url.authority(), service: "sts", region, now: Timestamp::now() };
                let query = request.presign(&parameters, signer);
                url.set_query(Some(&query));
                http.get(url)
            }
            None => http.post(url).form(&parameters),
        })?;
        // No value in the reply has a character that XML escapes.
        let element = |name: &str| Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim());
        if !status.is_success() {
            return Err(refusal(WHO, status, element("Code")).advise("check the role and its trust policy"));
        }
        from_fields(WHO, element)
    }
}

fn from_fields<'a>(who: &str, field: impl Fn(&str) -> Option<&'a str>) -> Result<Credentials> {
    let required = |name| field(name).map(str::to_owned).ok_or_else(|| no_token(format!("{who} gave no `{name}`")));
    Ok(Credentials {
        id: required("AccessKeyId")?,
        secret: required("SecretAccessKey")?,
        session: field("SessionToken").or_else(|| field("Token")).map(str::to_owned),
        expires: field("Expiration").and_then(|time| time.parse().ok()),
    })
}

fn from_json(who: &str, json: &[u8]) -> Result<Credentials> {
    let json: Value = serde_json::from_slice(json).unwrap_or_default();
    from_fields(who, |name| json[name].as_str())
}

/// As EKS Pod Identity offers them.
fn from_container(url: &str) -> Result<Credentials> {
    const WHO: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
    let in_file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(|path| secret_in(&path)).transpose()?;
    let token = in_file.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    let authorized = |request: reqwest::blocking::RequestBuilder, token| request.header("authorization", token);
    let (status, json) = ask(WHO, &[], |http| token.into_iter().fold(http.get(url), authorized))?;
    if status.is_success() { from_json(WHO, json.as_bytes()) } else { Err(refusal(WHO, status, None)) }
}

fn from_profile(name: &str) -> Result<Option<Credentials>> {
    let mut settings = HashMap::new();
    for (variable_name, usual) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
        let path = variable(variable_name).or_else(|| Some(format!("{}/.aws/{usual}", variable("HOME")?)));
        settings.extend(section(&path.and_then(|path| file::text_of(path).ok()).unwrap_or_default(), name));
    }
    if settings.contains_key("role_arn") {
        return Err(no_profile(name));
    }
    if let Some((id, secret)) = settings.remove("aws_access_key_id").zip(settings.remove("aws_secret_access_key")) {
        return Ok(Some(Credentials { id, secret, session: settings.remove("aws_session_token"), expires: None }));
    }
    let Some(command) = settings.get("credential_process") else { return Ok(None) };
    let who = format!("the `credential_process` of AWS profile `{name}`");
    match Command::new("sh").args(["-c", command]).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => from_json(&who, &output.stdout).map(Some),
        _ => Err(no_token(format!("{who} failed")).advise("run it by hand to see why")),
    }
}

fn section(text: &str, profile: &str) -> Vec<(String, String)> {
    let (mut inside, mut settings) = (false, Vec::new());
    for line in text.lines().map(str::trim) {
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            inside = title.trim().trim_start_matches("profile ").trim() == profile;
        } else if let (true, Some((name, value))) = (inside, line.split_once('=')) {
            settings.push((name.trim().to_ascii_lowercase(), value.trim().to_owned()));
        }
    }
    settings
}

fn no_profile(name: &str) -> crate::Error {
    no_token(format!("AWS profile `{name}` has no keys of its own")).advise(format!(
        "for a role or SSO, use a profile with `credential_process = aws configure export-credentials --profile {name}`"
    ))
}
