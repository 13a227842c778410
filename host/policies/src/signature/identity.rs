//! A keyless signer, as the administrator names it.

use regex::Regex;

/// An account of an OpenID Connect provider, or a pattern of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub issuer: String,
    pub subject: Subject,
}

impl Identity {
    pub fn matches(&self, issuer: &str, identity: &str) -> bool {
        self.issuer == issuer
            && match &self.subject {
                Subject::Exact(exact) => exact == identity,
                Subject::Pattern(pattern) => pattern.is_match(identity),
            }
    }
}

/// What the email address or URI in a certificate must be.
#[derive(Clone, Debug)]
pub enum Subject {
    Exact(String),
    Pattern(Regex),
}

impl Subject {
    /// Unlike cosign's, a pattern must match the whole identity: anybody can name a repository so that it holds a part.
    pub fn pattern(text: &str) -> Result<Self, String> {
        // Alone at first, since `a)|(b` would pass once it is wrapped, and undo the anchors.
        let anchored = Regex::new(text).and_then(|_| Regex::new(&format!(r"\A(?:{text})\z")));
        anchored.map(Self::Pattern).map_err(|error| {
            // The lines before the last draw the pattern.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("not a regular expression: {cause}")
        })
    }
}

impl PartialEq for Subject {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Exact(one), Self::Exact(other)) => one == other,
            (Self::Pattern(one), Self::Pattern(other)) => one.as_str() == other.as_str(),
            _ => false,
        }
    }
}
