//! The Kubernetes release whose behaviour the scheduler follows.
//!
//! The release is stored in the cluster as an object, so it reaches copies and recordings like any other object.

use std::fmt;
use std::str::FromStr;

use serde_json::json;

use crate::object::Object;

/// A minor release of Kubernetes 1. It displays as `1.36`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    /// 36 for 1.36.
    pub minor: u32,
}

impl Default for Release {
    /// The release whose decisions the conformance corpus holds.
    fn default() -> Self {
        Self { minor: 34 }
    }
}

impl Release {
    /// The release of the newest kubelet among `nodes`, if any of them reports a version.
    pub fn of_newest_kubelet<'a>(nodes: impl Iterator<Item = &'a Object>) -> Option<Self> {
        nodes.filter_map(|node| node.field("/status/nodeInfo/kubeletVersion")?.parse().ok()).max()
    }

    /// The object that sets a cluster's release when it is applied.
    pub fn to_object(self) -> Object {
        let json = json!({
            "apiVersion": "wasched.io/v1alpha1",
            "kind": "KubernetesRelease",
            "metadata": {"name": "cluster"},
            "version": self.to_string(),
        });
        Object::from_json(json).expect("it has a kind and a name")
    }

    pub(crate) fn of_object(object: &Object) -> Option<Self> {
        object.field("/version")?.parse().ok()
    }

    /// From 1.37, a resizing pod's requested, allocated and actual resources are each summed over its containers before
    /// the greatest is taken.
    pub(crate) fn sums_resizes_first(self) -> bool {
        self.minor >= 37
    }
}

impl FromStr for Release {
    type Err = String;

    /// Accepts `1.36`, and distributions' spellings such as `v1.36.2-gke.100` and `1.36+`.
    fn from_str(text: &str) -> Result<Self, String> {
        let after_major = text.strip_prefix('v').unwrap_or(text).strip_prefix("1.");
        let minor = after_major.and_then(|rest| rest.split(['.', '+', '-']).next()?.parse().ok());
        minor.map(|minor| Self { minor }).ok_or_else(|| "must be a Kubernetes version such as 1.36".to_owned())
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "1.{}", self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_distributions_spell_them() {
        for text in ["1.36", "v1.36", "1.36+", "v1.36.2-gke.100", "v1.36.0+k3s1"] {
            assert_eq!(text.parse(), Ok(Release { minor: 36 }), "{text}");
        }
        for text in ["", "36", "2.1", "1.", "1.x", "latest"] {
            assert!(text.parse::<Release>().is_err(), "{text}");
        }
    }
}
