//! What Kubernetes accepts as a name, a label's key and a label's value.

/// Whether this is a DNS subdomain, as the names of most Kubernetes objects are. It is then safe in a URL or a path.
pub fn is_name(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('-')
            && !part.ends_with('-')
            && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    text.len() <= 253 && text.split('.').all(is_part)
}

/// Whether this may be a label's value. It may be empty.
pub fn is_label_value(text: &str) -> bool {
    let is_edge = |edge: Option<u8>| edge.is_none_or(|byte| byte.is_ascii_alphanumeric());
    text.len() <= 63
        && is_edge(text.bytes().next())
        && is_edge(text.bytes().last())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Whether this may be a label's key: a value that is not empty, perhaps after a name and a slash.
pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    !name.is_empty() && is_label_value(name) && prefix.is_none_or(is_name)
}
