//! Text that no message may show.

/// Anything shorter turns up in messages by chance.
const SHORTEST: usize = 4;
const HIDDEN: &str = "***";

/// Each secret with what stands in for it, the longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Any variable may hold a secret.
    pub fn add_variable(&mut self, name: &str, content: &str) {
        for form in [content.trim().to_owned(), content.escape_debug().to_string()] {
            self.add(form, format!("${{{name}}}"));
        }
    }

    /// Adds the value of a header or a parameter whose name suggests a secret, without a scheme such as `Bearer`.
    pub fn add_if_secret(&mut self, name: &str, value: &str) {
        let name = name.to_ascii_lowercase();
        if ["auth", "cookie", "credential", "key", "passw", "secret", "sig", "token"].iter().any(|it| name.contains(it))
        {
            let scheme = value.split_once(' ').filter(|_| name.ends_with("authorization"));
            self.add(scheme.map_or(value, |(_, rest)| rest).trim().to_owned(), HIDDEN.into());
        }
    }

    fn add(&mut self, secret: String, stand_in: String) {
        if secret.len() >= SHORTEST && self.0.iter().all(|(known, _)| *known != secret) {
            self.0.insert(self.0.partition_point(|(known, _)| known.len() >= secret.len()), (secret, stand_in));
        }
    }

    pub fn conceal(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (secret, stand_in)| text.replace(secret, stand_in))
    }
}
