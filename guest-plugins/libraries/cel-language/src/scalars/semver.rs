//! Semantic versions, as semver.org 2.0.0 defines them.

use std::cmp::Ordering;
use std::fmt;

/// A version without its build metadata, which no comparison looks at.
#[derive(Clone, Copy, Debug)]
pub struct Semver<'a> {
    /// Major, minor and patch.
    pub(crate) numbers: [u64; 3],
    /// Empty for a release.
    pub(crate) prerelease: &'a str,
}

impl<'a> Semver<'a> {
    /// Reads a version strictly: three numbers, with no `v` and no leading zeros.
    pub fn parse(text: &'a str) -> Option<Self> {
        parse(text, false)
    }

    /// Compares by precedence.
    pub fn compare(&self, other: &Semver) -> Ordering {
        /// Splits a prerelease into identifiers: `Ok` for a number and `Err` for a word, so that numbers sort first.
        fn identifiers(prerelease: &str) -> impl Iterator<Item = std::result::Result<u64, &str>> {
            prerelease.split('.').map(|identifier| number(identifier, false).ok_or(identifier))
        }
        let by_release = (self.numbers, self.prerelease.is_empty()).cmp(&(other.numbers, other.prerelease.is_empty()));
        by_release.then_with(|| identifiers(self.prerelease).cmp(identifiers(other.prerelease)))
    }
}

impl fmt::Display for Semver<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        let dash = if self.prerelease.is_empty() { "" } else { "-" };
        write!(formatter, "{major}.{minor}.{patch}{dash}{}", self.prerelease)
    }
}

/// With `normalize`, it also takes a `v` in front, leading zeros, and a version that stops before its minor or patch.
pub(crate) fn parse(text: &str, normalize: bool) -> Option<Semver<'_>> {
    let text = text.strip_prefix('v').filter(|_| normalize).unwrap_or(text);
    let (rest, build) = split_off(text, '+');
    let (release, prerelease) = split_off(rest, '-');

    let may_be_short = normalize && release.len() == text.len();
    let mut parts = release.splitn(3, '.');
    let mut numbers = [0; 3];
    for slot in &mut numbers {
        *slot = number(parts.next().or(may_be_short.then_some("0"))?, normalize)?;
    }

    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_identifier = |word: &str| is_word(word) && (!is_digits(word) || number(word, false).is_some());
    let is_valid = build.is_none_or(|build| build.split('.').all(is_word))
        && prerelease.is_none_or(|prerelease| prerelease.split('.').all(is_identifier));
    is_valid.then_some(Semver { numbers, prerelease: prerelease.unwrap_or_default() })
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn number(text: &str, allow_zeros: bool) -> Option<u64> {
    text.parse().ok().filter(|_| is_digits(text) && (allow_zeros || text == "0" || !text.starts_with('0')))
}
