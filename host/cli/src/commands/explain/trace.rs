//! What `explain --trace` shows: each call's reads with their answers.

use std::collections::BTreeSet;

use serde::Serialize;
use wasched_engine::TracedCall;
use wasched_sandbox::TracedRead;

use crate::failure::bad_input;

#[derive(Serialize)]
pub struct Call<'a> {
    plugin: &'a str,
    hook: &'static str,
    reads: &'a [TracedRead],
}

impl Call<'_> {
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let what = if self.reads.is_empty() { "read nothing." } else { "read:" };
        let title = format!("{}, in {}, {what}", self.plugin, self.hook);
        std::iter::once(title).chain(self.reads.iter().map(|read| format!("  {read}")))
    }
}

/// The calls of the plugin that has this name, or all calls if it is empty.
pub fn calls_of<'a>(calls: &'a [TracedCall], plugin: &str) -> anyhow::Result<Vec<Call<'a>>> {
    let wanted = calls.iter().filter(|call| plugin.is_empty() || call.policy == plugin);
    let wanted: Vec<Call> =
        wanted.map(|call| Call { plugin: &call.policy, hook: call.hook.name(), reads: &call.reads }).collect();
    if wanted.is_empty() && !calls.is_empty() {
        let called = Vec::from_iter(BTreeSet::from_iter(calls.iter().map(|call| call.policy.as_str()))).join(", ");
        return Err(bad_input(format!("--trace: no plugin called {plugin:?} ran for this pod; these did: {called}")));
    }
    Ok(wanted)
}
