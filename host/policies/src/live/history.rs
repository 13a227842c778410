//! Maintains `status.history`, the last few versions of a policy that were in force.

use super::clock::now;
use crate::reported::PastVersion;
use crate::version::Version;

const MAX_VERSIONS: usize = 5;
/// An earlier version keeps its spec up to this size. Five of the largest would be more than etcd takes in one object.
const MAX_EARLIER_SPEC_BYTES: usize = 16 << 10;

/// Puts `version` first in the history. If it is first already, its item is refreshed.
pub fn record(history: &mut Vec<PastVersion>, version: &Version) {
    let mut newest = PastVersion {
        revision: version.revision.clone(),
        digest: version.policy.plugin.digest().to_owned(),
        generation: version.declared.generation,
        since: Some(now()),
        reference: pullable_reference(version),
        spec: Some(version.declared.body["spec"].to_string()),
    };
    if let Some(first) = history.first_mut().filter(|first| first.revision == newest.revision) {
        newest.since = first.since.take().or(newest.since);
        *first = PastVersion { generation: first.generation, ..newest };
        return;
    }
    for earlier in history.iter_mut() {
        earlier.spec.take_if(|spec| spec.len() > MAX_EARLIER_SPEC_BYTES);
        // The ConfigMap's key now holds another component, so the earlier one can no longer be pulled.
        if earlier.reference == newest.reference && earlier.digest != newest.digest {
            earlier.reference = None;
        }
    }
    history.insert(0, newest);
    history.truncate(MAX_VERSIONS);
}

/// The version's source, if `wasched plugin pull` takes it.
pub fn pullable_reference(version: &Version) -> Option<String> {
    let is_pullable = |reference: &String| reference.starts_with("oci://") || reference.starts_with("configmap://");
    version.policy.provenance.reference.clone().filter(is_pullable)
}
