//! The index that a head ConfigMap holds in place of a component, and the names of its parts.

use serde::Serialize;
use serde_json::Value;
use wasched_cluster::Key;
use wasched_sandbox::MAX_COMPONENT_BYTES;

use crate::oci::is_digest;

const MEDIA_TYPE: &str = "application/vnd.wasched.parts.v1+json";
/// The key of a part's `binaryData`.
pub const PART_KEY: &str = "part";
/// A little under the 1 MiB that a ConfigMap holds.
pub const PART_BYTES: usize = 1000 << 10;
/// Enough for the largest component, even if it does not compress.
const MAX_PARTS: usize = MAX_COMPONENT_BYTES.div_ceil(PART_BYTES);
/// How many hexadecimal digits of its digest a part's name has.
const NAME_DIGITS: usize = 16;
/// An object's name has at most 253 characters, and a part's name adds a suffix to its head's.
pub const MAX_HEAD_NAME_BYTES: usize = 253 - "-".len() - NAME_DIGITS;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    media_type: String,
    /// The digest of the unpacked component.
    pub digest: String,
    /// The size of the unpacked component, in bytes.
    pub size: usize,
    /// The digest of each part, in order.
    pub parts: Vec<String>,
    /// The digest of the `KEY.sig` that was pushed with the component. The next push may replace only that signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

impl Index {
    pub fn new(digest: String, size: usize, parts: Vec<String>, signature: Option<String>) -> Self {
        Self { media_type: MEDIA_TYPE.into(), digest, size, parts, signature }
    }

    /// Returns `None` if the bytes lack an index's media type. The error names the invalid field.
    pub fn parse(bytes: &[u8]) -> Option<Result<Self, String>> {
        let json = serde_json::from_slice::<Value>(bytes).ok().filter(|json| json["mediaType"] == MEDIA_TYPE)?;
        Some(Self::of_json(&json))
    }

    fn of_json(json: &Value) -> Result<Self, String> {
        let digest_in = |value: &Value| value.as_str().filter(|text| is_digest(text)).map(str::to_owned);
        let not_a_digest = |field: &str| format!("{field} must be sha256: and 64 hexadecimal digits");
        let digest = digest_in(&json["digest"]).ok_or_else(|| not_a_digest("digest"))?;
        let size = json["size"].as_u64().filter(|size| *size <= MAX_COMPONENT_BYTES as u64);
        let size = size.ok_or_else(|| format!("size must be a number of bytes up to {MAX_COMPONENT_BYTES}"))?;
        let parts = json["parts"].as_array().filter(|parts| (1..=MAX_PARTS).contains(&parts.len()));
        let parts = parts.ok_or_else(|| format!("parts must list from 1 to {MAX_PARTS} digests"))?;
        let part = |(index, part)| digest_in(part).ok_or_else(|| not_a_digest(&format!("parts[{index}]")));
        let parts = parts.iter().enumerate().map(part).collect::<Result<_, _>>()?;
        Ok(Self::new(digest, size as usize, parts, digest_in(&json["signature"])))
    }
}

/// The ConfigMap that holds the part with this digest, which must be well formed.
pub fn part_of(head: &Key, digest: &str) -> Key {
    let digits = &digest["sha256:".len()..][..NAME_DIGITS];
    Key::new(&head.namespace, &format!("{}-{digits}", head.name))
}

/// Whether `object` is named as a part of `head` would be.
pub fn is_part_of(head: &Key, object: &Key) -> bool {
    let digits = object.name.strip_prefix(&*head.name).and_then(|rest| rest.strip_prefix('-'));
    let is_hash = |digits: &str| digits.len() == NAME_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    object.namespace == head.namespace && digits.is_some_and(is_hash)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wasched_sandbox::digest;

    use super::*;

    #[test]
    fn an_index_is_held_to_its_limits_and_the_error_names_the_field() {
        let largest = Index::new(digest(b""), MAX_COMPONENT_BYTES, vec![digest(b""); MAX_PARTS], None);
        let with = |field: &str, value: Value| {
            let mut json = json!(largest);
            json[field] = value;
            Index::parse(json.to_string().as_bytes())
        };
        assert_eq!(with("later", json!(1)).unwrap().as_ref(), Ok(&largest));
        assert_eq!(with("mediaType", json!("application/json")), None);
        assert_eq!(Index::parse(b"\0asm"), None);
        for (field, value, start) in [
            ("size", json!(MAX_COMPONENT_BYTES + 1), "size must"),
            ("size", json!(-1), "size must"),
            ("digest", Value::Null, "digest must"),
            ("parts", json!([]), "parts must"),
            ("parts", json!(vec![digest(b""); MAX_PARTS + 1]), "parts must"),
            ("parts", json!([digest(b""), "../../bank/configmaps/code"]), "parts[1] must"),
        ] {
            let error = with(field, value).unwrap().unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }

    #[test]
    fn a_part_belongs_to_one_head() {
        let head = Key::new("shop", "code");
        let part = part_of(&head, &digest(b""));
        assert!(is_part_of(&head, &part));
        assert!(!is_part_of(&Key::new("bank", "code"), &part));
        assert!(!is_part_of(&head, &part_of(&part, &digest(b""))));
        assert!(!is_part_of(&head, &head));
    }
}
