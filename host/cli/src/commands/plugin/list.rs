//! `wasched plugin list`: lists the plugins that each profile runs.

use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;
use wasched_engine::Policy;
use wasched_sandbox::Hook;

use crate::output::{Output, Table, amount};
use crate::policy_flags::PolicyFlags;

/// List the plugins that each profile runs, with their hooks and weights
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched plugin list
  wasched plugin list --config scheduler.yaml --plugin mine.wasm -o json")]
pub struct Args {
    #[command(flatten)]
    rules: PolicyFlags,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Listing<'a> {
    plugins: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    profile: &'a str,
    name: &'a str,
    builtin: bool,
    /// The plugin's hooks that the profile calls.
    hooks: Vec<&'static str>,
    weight: Option<u32>,
    size: usize,
    digest: &'a str,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let profiles = self.rules.profiles(&self.rules.config("default-scheduler")?)?;
        let added = self.rules.policies(Vec::new(), "default", wasched_policies::Lookup::Given(Vec::new()))?.policies;
        let mut plugins = Vec::new();
        for profile in &profiles {
            let filters = profile.predicates.iter().map(|policy| (policy, Hook::Filter, None));
            let scores = profile.scorers.iter().map(|(policy, weight)| (policy, Hook::Score, Some(*weight)));
            let reserves = profile.reservers.iter().map(|policy| (policy, Hook::Reserve, None));
            let assigns = profile.groupers.iter().map(|policy| (policy, Hook::Assign, None));
            let proposes = profile.proposers.iter().map(|policy| (policy, Hook::Propose, None));
            let others = added.iter().flat_map(|policy| {
                Hook::OF_PLACEMENT.map(|hook| (policy, hook, (hook == Hook::Score).then_some(policy.weight)))
            });
            let mut entries: Vec<Entry<'_>> = Vec::new();
            for (policy, hook, weight) in
                filters.chain(scores).chain(reserves).chain(assigns).chain(proposes).chain(others)
            {
                if !policy.plugin.has(hook) {
                    continue;
                }
                let index = entries.iter().position(|entry| entry.name == policy.name).unwrap_or(entries.len());
                if index == entries.len() {
                    let is_builtin = !added.iter().any(|other| Arc::ptr_eq(other, policy));
                    entries.push(Entry::new(&profile.name, policy, is_builtin));
                }
                entries[index].hooks.push(hook.name());
                entries[index].weight = entries[index].weight.or(weight);
            }
            plugins.extend(entries);
        }
        let listing = Listing { plugins };
        self.output.print(&listing, || table(&listing.plugins, profiles.len() > 1))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl<'a> Entry<'a> {
    fn new(profile: &'a str, policy: &'a Policy, builtin: bool) -> Self {
        Self {
            profile,
            name: &policy.name,
            builtin,
            hooks: Vec::new(),
            weight: None,
            size: policy.plugin.size(),
            digest: policy.plugin.digest(),
        }
    }
}

fn table(entries: &[Entry<'_>], with_profile: bool) -> String {
    let first = usize::from(!with_profile);
    let mut table = Table::new(&["PROFILE", "PLUGIN", "HOOKS", ">WEIGHT", ">SIZE", "DIGEST"][first..]);
    for entry in entries {
        let weight = entry.weight.map_or("-".to_owned(), |weight| weight.to_string());
        let digest: String = entry.digest.chars().take("sha256:".len() + 12).collect();
        let hooks = entry.hooks.join(",");
        let size = amount("memory", entry.size as i64);
        let cells = [entry.profile, entry.name, &hooks, &weight, &size, &digest];
        table.row(&cells[first..]);
    }
    table.to_string()
}
