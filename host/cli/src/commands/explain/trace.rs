//! Shows each call's reads with their answers, for `explain --trace`. Preemption trials are not traced.

use std::collections::BTreeSet;

use serde::Serialize;
use wasched_engine::{Policy, TracedCall};
use wasched_sandbox::TracedRead;

use crate::exit::bad_input;

#[derive(Serialize)]
pub struct Call {
    plugin: String,
    hook: &'static str,
    reads: Vec<TracedRead>,
}

impl Call {
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let what = if self.reads.is_empty() { "read nothing." } else { "read:" };
        let title = format!("{}, in {}, {what}", self.plugin, self.hook);
        std::iter::once(title).chain(self.reads.iter().map(|read| format!("  {read}")))
    }
}

/// Keeps the calls of the named plugin and of its candidate. An empty name keeps all calls.
pub fn calls_of(calls: Vec<TracedCall>, plugin: &str) -> anyhow::Result<Vec<Call>> {
    let is_wanted = |call: &TracedCall| plugin.is_empty() || Policy::name_in(&call.policy) == plugin;
    if !calls.is_empty() && !calls.iter().any(is_wanted) {
        let called = BTreeSet::from_iter(calls.iter().map(|call| Policy::name_in(&call.policy)));
        let called = Vec::from_iter(called).join(", ");
        return Err(bad_input(format!("--trace: no plugin called {plugin:?} ran for this pod; these did: {called}")));
    }
    let shown = |call: TracedCall| Call { plugin: call.policy, hook: call.hook.name(), reads: call.reads };
    Ok(calls.into_iter().filter(is_wanted).map(shown).collect())
}
