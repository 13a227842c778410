//! Semantic versions, as semver.org 2.0.0 defines them.

use std::cmp::Ordering;
use std::fmt;

use super::conversions::parsed;
use super::{Context, Overload};
use crate::error::Result;

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "semver"(text: Text) -> Semver = version(context, text, false)?;
    fn "semver"(text: Text, normalize: Bool) -> Semver = version(context, text, normalize)?;
    fn "isSemver"(text: Text) -> Bool = parse(text, false).is_some();
    fn "isSemver"(text: Text, normalize: Bool) -> Bool = parse(text, normalize).is_some();
    method "major"(version: Semver) -> Int = version.numbers[0] as i64;
    method "minor"(version: Semver) -> Int = version.numbers[1] as i64;
    method "patch"(version: Semver) -> Int = version.numbers[2] as i64;
    method "compareTo"(left: Semver, right: Semver) -> Int = left.compare(right) as i64;
    method "isLessThan"(left: Semver, right: Semver) -> Bool = left.compare(right).is_lt();
    method "isGreaterThan"(left: Semver, right: Semver) -> Bool = left.compare(right).is_gt();
};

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
        /// Numbers come before words.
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

fn version<'a>(context: &Context<'a>, text: &'a str, normalize: bool) -> Result<&'a Semver<'a>> {
    let version = parse(text, normalize);
    let wanted = match version.is_none() && parse(text, true).is_some() {
        true => "a strict semantic version; semver(text, true) takes it",
        false => "a semantic version such as '1.2.3'",
    };
    Ok(context.arena.alloc(parsed(version, text, wanted)?))
}

/// With `normalize`, it also takes a `v` in front, leading zeros, and a version that stops before its minor or patch.
fn parse(text: &str, normalize: bool) -> Option<Semver<'_>> {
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
