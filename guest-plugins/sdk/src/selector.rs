//! Label selectors as they stand in Kubernetes objects.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer};

use crate::{Requirement, Selections};

/// A `metav1.LabelSelector`, for deserializing from a field or from arguments.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    /// The requirements, all of which must hold.
    pub fn into_requirements(self) -> Vec<Requirement> {
        let labels = self.match_labels.iter().map(|(key, value)| Requirement::equals(key, value));
        labels.chain(self.match_expressions).collect()
    }
}

impl Selections {
    /// The rows that one object's selector picks. Panics if there is no such object.
    #[inline]
    pub fn of(&self, object: usize) -> &[u32] {
        let selector = self.index[object] as usize;
        let start = selector.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.rows[start as usize..self.ends[selector] as usize]
    }
}

impl Requirement {
    /// Requires a label to have exactly this value.
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), operator: "In".to_owned(), values: vec![value.to_owned()] }
    }

    /// Whether a label's value, or its absence, meets this requirement of a label selector.
    /// Nothing meets one whose operator is not `In`, `NotIn`, `Exists` or `DoesNotExist`.
    pub fn admits(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        match self.operator.as_str() {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }
}

/// `zone=a` for one allowed value, and otherwise as in `zone NotIn [a, b]` or `zone Exists`.
impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { key, operator, values } = self;
        match values.as_slice() {
            [] => write!(formatter, "{key} {operator}"),
            [value] if operator == "In" => write!(formatter, "{key}={value}"),
            _ => write!(formatter, "{key} {operator} [{}]", values.join(", ")),
        }
    }
}

/// Whether Kubernetes allows this as the key of a label, or the name of a resource: `name` or `dns.prefix/name`.
#[doc(alias = "IsQualifiedName")]
pub fn is_label_key(key: &str) -> bool {
    let is_dns_label = |part: &str| is_word(part, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|prefix| prefix.len() <= 253 && prefix.split('.').all(is_dns_label))
        && !name.is_empty()
        && is_label_value(name)
}

pub(crate) fn is_label_value(value: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.');
    value.is_empty() || (value.len() <= 63 && is_word(value, allowed))
}

/// Whether the text starts and ends with a letter or digit, and has only allowed bytes.
fn is_word(text: &str, allowed: impl Fn(u8) -> bool) -> bool {
    let ends = [text.bytes().next(), text.bytes().next_back()];
    ends.iter().all(|end| end.is_some_and(|byte| byte.is_ascii_alphanumeric())) && text.bytes().all(allowed)
}

impl<'de> Deserialize<'de> for Requirement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a key, an operator and values")]
        struct Fields {
            key: String,
            operator: String,
            values: Option<Vec<String>>,
        }
        let Fields { key, operator, values } = Fields::deserialize(deserializer)?;
        Ok(Self { key, operator, values: values.unwrap_or_default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_key_is_a_short_name_with_an_optional_dns_prefix() {
        for key in ["a", "A_b.c-9", "example.com/Name", &"x".repeat(63)] {
            assert!(is_label_key(key), "{key}");
        }
        for key in ["", "-a", "a-", "a b", "/a", "a/", "a/b/c", "Example.com/a", "a..b/c", "é", &"x".repeat(64)] {
            assert!(!is_label_key(key), "{key}");
        }
    }

    #[test]
    fn match_labels_and_expressions_both_become_requirements() {
        let json = r#"{"matchLabels":{"app":"web"},"matchExpressions":[{"key":"tier","operator":"DoesNotExist"}]}"#;
        let requirements = serde_json::from_str::<LabelSelector>(json).unwrap().into_requirements();
        let verdicts = |value| requirements.iter().map(|one| one.admits(value)).collect::<Vec<_>>();
        assert_eq!(verdicts(Some("web")), [true, false]);
        assert_eq!(verdicts(None), [false, true]);
    }
}
