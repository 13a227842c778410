//! Parses and prints references to OCI artifacts.

use std::fmt;
use std::str::FromStr;

use wasched_cluster::syntax::is_name;

/// `[oci://]HOST/REPOSITORY[:TAG][@DIGEST]`. No part can hold anything that has a meaning in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub(crate) host: String,
    pub(crate) repository: String,
    pub(crate) tag: Option<String>,
    /// The digest of the manifest, not of the component.
    pub(crate) digest: Option<String>,
}

impl Reference {
    /// The tag or digest to request. A digest outranks a tag.
    pub(crate) fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }

    /// Whether `prefix` is the reference's host, or its host and whole leading segments of its repository.
    pub(crate) fn is_under(&self, prefix: &str) -> bool {
        format!("{}/{}/", self.host, self.repository).starts_with(&format!("{prefix}/"))
    }

    /// Whether the reference has a digest.
    pub fn is_pinned(&self) -> bool {
        self.digest.is_some()
    }

    /// The last segment of the repository.
    pub fn name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        fn split(text: &str, mark: char) -> (&str, Option<&str>) {
            text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
        }
        let (name, digest) = split(text.strip_prefix("oci://").unwrap_or(text), '@');
        let (host, path) = split(name, '/');
        let (repository, tag) = split(path.unwrap_or_default(), ':');
        let is_tag = |tag: &str| {
            let is_plain = tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            is_plain && (1..=128).contains(&tag.len()) && !tag.starts_with(['.', '-'])
        };
        if path.is_none() || !is_host(host) || !(host.contains(['.', ':']) || host == "localhost") {
            Err("must start with a registry's host, as in oci://registry.example.com/policies/mine:1.0".into())
        } else if !is_repository(repository) {
            Err("needs a repository of lower-case letters, digits and separators after the host".into())
        } else if !tag.is_none_or(is_tag) {
            Err("its tag must be at most 128 letters, digits, '-', '_' and '.'".into())
        } else if !digest.is_none_or(is_digest) {
            Err("its digest must be sha256: and 64 hexadecimal digits".into())
        } else {
            let tag = tag.map(String::from);
            let digest = digest.map(String::from);
            Ok(Self { host: host.into(), repository: repository.into(), tag, digest })
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.host, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

/// Whether `text` is a host name or an IPv4 address, with an optional port.
pub fn is_host(text: &str) -> bool {
    // The URL parser must leave the name unchanged: it would read `010.0.0.1` as 8.0.0.1.
    let url = reqwest::Url::parse(&format!("https://{text}"));
    let is_name = |name| is_name(name) && url.as_ref().is_ok_and(|url| url.host_str() == Some(name));
    text.split_once(':').map_or(is_name(text), |(name, port)| {
        is_name(name) && port.parse::<u16>().is_ok_and(|number| number.to_string() == port)
    })
}

pub fn is_repository(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_segment = |segment: &str| {
        segment.starts_with(is_plain)
            && segment.ends_with(is_plain)
            && segment.chars().all(|c| is_plain(c) || "-_.".contains(c))
    };
    text.len() <= 255 && text.split('/').all(is_segment)
}

/// Whether this is `sha256:` and 64 lower-case hexadecimal digits.
pub fn is_digest(text: &str) -> bool {
    let is_hex = |hex: &str| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(is_hex)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_displays_as_it_was_written() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for text in ["oci://localhost/a".to_owned(), format!("oci://r.example:5000/a/b_c:v1.0@{digest}")] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn nothing_that_would_change_a_url_gets_through() {
        let bad = [
            "r.example/a/../b",
            "r.example/a/%2e%2e/b",
            "r.example//a",
            "r.example/a?b",
            "r.example/a#b",
            "r.example/a:..",
            "r.example/a:v1/../b",
            "r.example/a@sha256:../b",
            "r.example@other.example/a",
            "r.example\\.other.example/a",
            "r.example:+80/a",
            "010.0.0.1/a",
            "0x7f.1/a",
            "r.example",
            "policies/mine",
        ];
        for text in bad {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_listed_prefix_covers_whole_segments_only() {
        let is_under = |text: &str, prefix| text.parse::<Reference>().unwrap().is_under(prefix);
        assert!(is_under("r.example/team/a", "r.example") && is_under("r.example/team/a", "r.example/team"));
        assert!(is_under("r.example/team", "r.example/team"));
        assert!(!is_under("r.example/team-b/a", "r.example/team"));
        assert!(!is_under("r.example.other/a", "r.example") && !is_under("r.example:5000/a", "r.example"));
    }
}
