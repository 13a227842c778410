//! Which plugins run at an extension point, and in what order, by kube-scheduler's rules.

use std::sync::LazyLock;

use wasched_builtins::{BUILTINS, Builtin, Usage};
use wasched_sandbox::Hook;

use crate::file::{Plugin, PluginSet};

/// The step of a cycle at which a plugin works.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Filter,
    Score,
    Reserve,
    Assign,
    Propose,
}

use Step::{Assign, Filter, Propose, Reserve, Score};

/// kube-scheduler 1.37's default profile. Each plugin has its weight, and the steps for which a configuration may
/// enable it. A plugin without steps stands for work that the host does itself.
const UPSTREAM: [(&str, i32, &[Step]); 20] = [
    ("SchedulingGates", 0, &[]),
    ("PrioritySort", 0, &[]),
    ("NodeUnschedulable", 0, &[Filter]),
    ("NodeName", 0, &[Filter]),
    ("TaintToleration", 3, &[Filter, Score]),
    ("NodeAffinity", 2, &[Filter, Score]),
    ("NodePorts", 0, &[Filter]),
    ("NodeResourcesFit", 1, &[Filter, Score]),
    ("VolumeRestrictions", 0, &[Filter]),
    ("NodeVolumeLimits", 0, &[Filter]),
    ("VolumeBinding", 0, &[Filter, Score, Reserve]),
    ("VolumeZone", 0, &[Filter]),
    ("PodTopologySpread", 2, &[Filter, Score]),
    ("InterPodAffinity", 2, &[Filter, Score]),
    ("DynamicResources", 2, &[Filter, Score, Reserve]),
    ("DefaultPreemption", 0, &[]),
    ("NodeResourcesBalancedAllocation", 1, &[Score]),
    ("ImageLocality", 1, &[Score]),
    ("DefaultBinder", 0, &[]),
    ("NodeDeclaredFeatures", 0, &[Filter]),
];

/// Plugins that kube-scheduler 1.37 has behind feature gates that are off. A configuration may name them, but they
/// never run.
pub(crate) const GATED: [&str; 2] = ["PodGroupPodsCount", "DeferredPodScheduling"];

/// wasched's default profile: [`UPSTREAM`], followed by the other built-in plugins that run by default.
static DEFAULTS: LazyLock<Vec<(&str, i32, Vec<Step>)>> = LazyLock::new(|| {
    let upstream = UPSTREAM.into_iter().map(|(name, weight, steps)| (name, weight, steps.to_vec()));
    let others = BUILTINS.iter().filter(|builtin| builtin.usage == Usage::Default);
    upstream.chain(others.map(|builtin| (builtin.name, 1, exported_steps(builtin)))).collect()
});

fn exported_steps(builtin: &Builtin) -> Vec<Step> {
    let steps = [
        (Hook::Filter, Filter),
        (Hook::Score, Score),
        (Hook::Reserve, Reserve),
        (Hook::Assign, Assign),
        (Hook::Propose, Propose),
    ]
    .into_iter();
    steps.filter(|(hook, _)| builtin.exports.contains(&hook.interface())).map(|(_, step)| step).collect()
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    DEFAULTS.iter().map(|(name, ..)| *name)
}

/// The steps for which a plugin may be enabled, or `None` if the plugin is unknown.
pub(crate) fn steps(name: &str) -> Option<&'static [Step]> {
    let steps = DEFAULTS.iter().find(|(known, ..)| *known == name).map(|(.., steps)| steps.as_slice());
    steps.or(GATED.contains(&name).then_some(&[]))
}

/// Resolves `multiPoint`: the default plugins that `custom` does not disable, followed by the other plugins that it
/// enables. A default plugin that `custom` only enables again keeps its place, and takes the new entry's weight even if
/// that entry states none.
pub(crate) fn multi_point(custom: &PluginSet) -> Vec<Plugin> {
    let kept = DEFAULTS.iter().filter(|(name, ..)| !custom.disables(name));
    let mut plugins: Vec<Plugin> = kept
        .map(|&(name, weight, _)| {
            custom.enabled(name).cloned().unwrap_or_else(|| Plugin { name: name.to_owned(), weight })
        })
        .collect();
    plugins.extend(custom.enabled.iter().filter(|plugin| custom.disables(&plugin.name)).cloned());
    plugins
}

/// Resolves one extension point. First come the plugins that the point enables and would also inherit from
/// `multi_point`, then the rest of the inherited plugins, and last the point's own additions.
pub(crate) fn at_point<'a>(point: &'a PluginSet, multi_point: &'a [Plugin]) -> Vec<&'a Plugin> {
    let inherited: Vec<&Plugin> = multi_point.iter().filter(|plugin| !point.disables(&plugin.name)).collect();
    let (overrides, additions): (Vec<_>, Vec<_>) =
        point.enabled.iter().partition(|own| inherited.iter().any(|plugin| plugin.name == own.name));
    let others = inherited.into_iter().filter(|plugin| point.enabled(&plugin.name).is_none());
    overrides.into_iter().chain(others).chain(additions).collect()
}

/// The plugins that have this step for gangs, unless one of `sets` disables them by name. `*` does not disable them, or
/// else a file written for a kube-scheduler without gangs would have a gang's members placed one by one.
pub(crate) fn for_gangs(step: Step, sets: [&PluginSet; 2]) -> Vec<String> {
    let is_disabled_in = |set: &PluginSet, name: &str| {
        set.disabled.iter().any(|plugin| plugin.name == name) && set.enabled(name).is_none()
    };
    let with_step = DEFAULTS.iter().filter(|(.., steps)| steps.contains(&step)).map(|(name, ..)| *name);
    with_step.filter(|name| !sets.iter().any(|set| is_disabled_in(set, name))).map(String::from).collect()
}
