//! Parses `spec.source`, which says where a component comes from.

use std::path::PathBuf;

use reqwest::Url;
use wasched_cluster::Key;
use wasched_cluster::syntax::is_name;

use crate::oci::Reference;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A path as written, which may be relative.
    File(PathBuf),
    Https(Url),
    /// A ConfigMap, and the key that holds the component or the index of its parts.
    ConfigMap(Key, String),
    Oci(Reference),
    /// A plugin that is part of this program, by name.
    Builtin(&'static str),
}

impl Source {
    /// Whether the component is fetched from a registry or a web server.
    pub fn is_on_server(&self) -> bool {
        matches!(self, Self::Https(_) | Self::Oci(_))
    }

    /// `namespace` is the policy's own, and the default for a ConfigMap.
    pub fn parse(text: &str, namespace: Option<&str>) -> Result<Self, String> {
        match text.split_once("://") {
            _ if text.is_empty() => Err("must not be empty".into()),
            None => Ok(Self::File(text.into())),
            Some(("oci", _)) => text.parse().map(Self::Oci),
            Some(("builtin", name)) => Ok(Self::Builtin(wasched_builtins::named(name)?.name)),
            Some(("https", _)) => match Url::parse(text) {
                Ok(url) if url.username().is_empty() && url.password().is_none() => Ok(Self::Https(url)),
                Ok(_) => Err("must not hold a user name or password".into()),
                Err(error) => Err(format!("not a URL: {error}")),
            },
            Some(("configmap", path)) => {
                let form = if namespace.is_some() { "NAME/KEY" } else { "NAMESPACE/NAME/KEY" };
                let (object, key) = path.rsplit_once('/').unwrap_or_default();
                let is_key = !key.is_empty() && key.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
                let object = object_key(object, namespace).filter(|_| is_key);
                Ok(Self::ConfigMap(object.ok_or(format!("must be written as configmap://{form}"))?, key.to_owned()))
            }
            Some(_) => Err("must be a file's path, or start with builtin://, oci://, https:// or configmap://".into()),
        }
    }
}

/// Parses `NAMESPACE/NAME`, or a bare `NAME` if `namespace` gives a default.
pub fn object_key(text: &str, namespace: Option<&str>) -> Option<Key> {
    let (namespace, name) = text.split_once('/').or(namespace.map(|own| (own, text)))?;
    (is_name(namespace) && is_name(name)).then(|| Key::new(namespace, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_map_defaults_to_the_policys_namespace_and_cannot_leave_its_url_path() {
        let wanted = Ok(Source::ConfigMap(Key::new("shop", "rules"), "a.wasm".into()));
        assert_eq!(Source::parse("configmap://rules/a.wasm", Some("shop")), wanted);
        assert_eq!(Source::parse("configmap://shop/rules/a.wasm", None), wanted);
        for bad in ["rules", "rules/", "../secrets/x/key", "a/b/c/d", "rules?watch=1/key", "../key", "%2e%2e/key"] {
            assert!(Source::parse(&format!("configmap://{bad}"), Some("shop")).is_err(), "{bad}");
        }
        assert!(Source::parse("configmap://rules/a.wasm", None).is_err());
    }

    #[test]
    fn other_schemes_and_passwords_are_refused() {
        for bad in ["", "http://example.com/a.wasm", "file:///a.wasm", "https://me:pw@example.com/a.wasm", "https://"] {
            assert!(Source::parse(bad, None).is_err(), "{bad}");
        }
    }
}
