//! Finds the fields of a pending pod's spec that are newer than wasched, and might be constraints.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use wasched_cluster::json::Json;
use wasched_sandbox::printable;

const MAX_REMEMBERED: usize = 1024;

thread_local! {
    /// Earlier results, by the hash of a spec's keys. Checking a spec costs as much as scheduling its pod, and few
    /// specs differ in their keys.
    static FOUND: RefCell<HashMap<u64, Option<Arc<str>>>> = RefCell::default();
}

/// Returns the paths of the unknown fields, separated by commas. `text` is the pod's JSON, and `spec` its parsed spec.
pub fn find(spec: &Json, text: &str) -> Option<Arc<str>> {
    let mut hasher = FixedState::default().build_hasher();
    hash_keys(spec, &mut hasher);
    FOUND.with_borrow_mut(|found| {
        if found.len() >= MAX_REMEMBERED {
            found.clear();
        }
        let check = || {
            let fields = wasched_manifests::unknown_spec_fields(&serde_json::from_str(text).ok()?);
            (!fields.is_empty()).then(|| printable(&fields.join(", ")).into())
        };
        found.entry(hasher.finish()).or_insert_with(check).clone()
    })
}

fn hash_keys(value: &Json, hasher: &mut impl Hasher) {
    value.elements().iter().for_each(|element| hash_keys(element, hasher));
    for (key, member) in value.members() {
        key.hash(hasher);
        hash_keys(member, hasher);
    }
    hasher.write_u8(0);
}
