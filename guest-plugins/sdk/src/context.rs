//! Functions that any hook may call: the time, the log, derived values and quantities.

use std::sync::OnceLock;

use crate::bindings::wasched::policy::context;

/// Promises that, in this call, each node's answer would be the same in any batch, so that the host may ask about
/// changed nodes alone. Reading [`Nodes::all`](crate::Nodes::all) keeps the promise; normalizing scores breaks it.
pub fn rows_are_independent() {
    context::rows_are_independent();
}

/// Whether the [details](crate::Rejection::detail) of rejections will be shown, as under `wasched explain`.
pub fn wants_detail() -> bool {
    static WANTED: OnceLock<bool> = OnceLock::new();
    *WANTED.get_or_init(context::wants_detail)
}

/// Whether this time has passed. If it has not, the host calls the policy again once it has.
pub fn reached(unix_seconds: i64) -> bool {
    context::reached(unix_seconds)
}

/// Adds a line to the call's log, which operators see under `wasched explain` and when the call fails.
pub fn log(message: &str) {
    context::log(message);
}

/// What the policy's own [`Deriver`](crate::Deriver) returns for `key`. The host keeps the value for later calls, for as
/// long as what `derive` read is unchanged, so this suits work that is the same for every pod, such as parsing.
pub fn derived(key: &str) -> Vec<u8> {
    context::derived(key)
}

/// Reads a Kubernetes quantity such as `1.5Gi`, rounded up to a whole number.
pub fn parse_quantity(text: &str) -> Option<i64> {
    context::parse_quantity(text, 0)
}

/// Reads a Kubernetes quantity in thousandths, rounded up: `0.25` and `250m` are both 250.
pub fn parse_millis(text: &str) -> Option<i64> {
    context::parse_quantity(text, 3)
}

/// The Kubernetes release to decide as, for rules that differ between releases: 36 stands for 1.36.
pub fn kubernetes_minor_version() -> u32 {
    context::kubernetes_minor_version()
}
