//! The changes to the recorded policies under which a replay runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use wasched_cluster::Object;
use wasched_engine::{Policy, Profile};
use wasched_sandbox::Plugin;

use crate::format::Decision;
use crate::read::Rules;

/// What to replace in a replay. The default replaces nothing, not even the recorded built-in plugins.
#[derive(Clone, Default)]
pub struct Changes {
    /// This program's built-in plugins take the place of the recorded ones.
    pub uses_own_builtins: bool,
    /// These take the place of the recorded profiles.
    pub profiles: Option<Vec<Profile>>,
    /// Each of these replaces the recorded policy of its name, with that policy's candidate, or else is added.
    pub policies: Vec<Arc<Policy>>,
    /// New components, by policy name. Each is enforced with the recorded policy's arguments, grants and scope.
    pub components: BTreeMap<String, Plugin>,
}

impl Changes {
    /// The names of the policies that are replaced, added, or given another component.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.policies.iter().map(|policy| &policy.name).chain(self.components.keys())
    }

    /// Whether these changes could alter the decision for `pod`.
    pub fn bear_on(&self, decision: &Decision, pod: &Object, rules: &Rules) -> bool {
        let is_changed = |name: &str| self.names().any(|changed| changed == name);
        let awaited = rules.policies.awaited.iter().map(|awaited| awaited.restored());
        let affects_other_pods = || {
            self.policies.iter().any(|policy| policy.scope.reaches(pod.namespace()))
                || rules.reaching_namespace(pod.namespace()).any(|version| is_changed(&version.name))
        };
        self.uses_own_builtins
            || self.profiles.is_some()
            || self.policies.iter().any(|policy| policy.scope.covers(pod))
            || rules.of_profiles().any(|version| is_changed(&version.name))
            || rules.selecting(pod).any(|version| is_changed(&version.name))
            || awaited.into_iter().any(|awaited| is_changed(&awaited.name) && awaited.scope.covers(pod))
            || (decision.involves_other_pods() && affects_other_pods())
    }

    pub(super) fn replaces(&self, name: &str) -> bool {
        self.policies.iter().any(|policy| policy.name == name)
    }
}
