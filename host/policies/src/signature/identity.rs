//! Matches a keyless signer against an entry of `signingIdentities`.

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
    /// Compiles a pattern. Unlike cosign's, it must match the whole identity, since anybody can create a repository
    /// whose name contains a trusted one.
    pub fn pattern(text: &str) -> Result<Self, String> {
        // The pattern is first compiled alone, since `a)|(b` would be valid once wrapped, and would undo the anchors.
        let anchored = Regex::new(text).and_then(|_| Regex::new(&format!(r"\A(?:{text})\z")));
        anchored.map(Self::Pattern).map_err(|error| {
            // Only the error's last line gives the cause; the others draw the pattern.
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
