//! Turns the path that an expression selects into the JSON Pointer that the host is asked for.

use cel_language::Type;

use crate::environment::{NODE, type_of_member, type_of_variable};

/// The contract's limit.
const MAX_POINTER_BYTES: usize = 1024;

/// No pointer stands for a whole object, so a whole object is read as these fields.
pub const TOP_LEVEL: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// The longest start of a path that the host can be asked for, and the keys that remain.
pub struct Pointer<'p> {
    /// Empty for the whole object.
    pub text: String,
    /// The declared type of what it points at.
    pub declared: Type<'static>,
    /// The keys to look up in the value that the host returns.
    pub rest: &'p [&'p str],
}

impl<'p> Pointer<'p> {
    pub fn new(variable: usize, path: &'p [&'p str]) -> Self {
        let capacity = path.iter().map(|key| key.len() + 2).sum();
        let mut pointer =
            Self { text: String::with_capacity(capacity), declared: type_of_variable(variable), rest: path };
        while let [key, rest @ ..] = pointer.rest {
            // If the parent turns out to be an array, the host would take these keys for its elements.
            let is_ambiguous = || *key == "*" || key.bytes().all(|byte| byte.is_ascii_digit());
            if matches!(pointer.declared, Type::Dyn) && is_ambiguous() {
                break;
            }
            let parent_length = pointer.text.len();
            push_segment(&mut pointer.text, key);
            if pointer.text.len() > MAX_POINTER_BYTES {
                pointer.text.truncate(parent_length);
                break;
            }
            pointer.declared = type_of_member(pointer.declared, key);
            pointer.rest = rest;
        }
        pointer
    }
}

/// The pointers that are read for a path within a node.
pub fn of_node(path: &[&str]) -> Vec<String> {
    match Pointer::new(NODE, path).text {
        whole if whole.is_empty() => TOP_LEVEL.iter().map(|field| format!("/{field}")).collect(),
        pointer => vec![pointer],
    }
}

/// As the SDK's `escape_key`, without the allocations: this runs for each node that differs from the others.
fn push_segment(pointer: &mut String, mut key: &str) {
    pointer.push('/');
    while let Some(special) = key.bytes().position(|byte| byte == b'/' || byte == b'~') {
        pointer.push_str(&key[..special]);
        pointer.push_str(if key.as_bytes()[special] == b'/' { "~1" } else { "~0" });
        key = &key[special + 1..];
    }
    pointer.push_str(key);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split<'p>(path: &'p [&'p str]) -> (String, &'p [&'p str]) {
        let pointer = Pointer::new(NODE, path);
        (pointer.text, pointer.rest)
    }

    #[test]
    fn keys_are_escaped() {
        assert_eq!(split(&["metadata", "labels", "a/b~1/"]), ("/metadata/labels/a~1b~01~1".into(), &[][..]));
    }

    #[test]
    fn a_star_or_a_number_goes_to_the_host_only_under_a_known_map() {
        for key in ["*", "0"] {
            assert_eq!(split(&["metadata", "labels", key]).0, format!("/metadata/labels/{key}"));
            assert_eq!(split(&["spec", "future", key, "x"]), ("/spec/future".into(), &[key, "x"][..]));
        }
    }

    #[test]
    fn a_key_that_is_too_long_for_a_pointer_is_looked_up_in_its_parent() {
        let longest = "k".repeat(MAX_POINTER_BYTES - "/metadata/labels/".len());
        assert_eq!(split(&["metadata", "labels", &longest]).0.len(), MAX_POINTER_BYTES);
        assert_eq!(split(&["metadata", "labels", &(longest + "k")]).0, "/metadata/labels");
    }
}
