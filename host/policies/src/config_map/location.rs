//! Names a key of a ConfigMap, in the form that `plugin push` and `plugin pull` take.

use std::fmt;

use wasched_cluster::Key;

use crate::source::Source;

/// Where a component, or the index of its parts, is kept. It displays as a `spec.source`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigMapLocation {
    /// The ConfigMap.
    pub object: Key,
    /// The key in its `data` or `binaryData`.
    pub key: String,
}

impl ConfigMapLocation {
    /// The prefix of every location.
    pub const SCHEME: &str = "configmap://";

    /// Reads a `spec.source`, or `configmap://NAME`, which stands for the key `policy.wasm`.
    pub fn parse(text: &str, default_namespace: &str) -> Result<Self, String> {
        let has_key = text.trim_start_matches(Self::SCHEME).contains('/');
        let source = if has_key { text.to_owned() } else { format!("{text}/policy.wasm") };
        match Source::parse(&source, Some(default_namespace)) {
            Ok(Source::ConfigMap(object, key)) => Ok(Self { object, key }),
            _ => Err("must be configmap://NAME[/KEY] or configmap://NAMESPACE/NAME/KEY, with valid names".into()),
        }
    }
}

impl fmt::Display for ConfigMapLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}/{}", Self::SCHEME, self.object, self.key)
    }
}
