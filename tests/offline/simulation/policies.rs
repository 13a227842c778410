//! The profile that histories run under, and the policies that come and go.

use std::sync::{Arc, LazyLock};

use serde_json::json;
use wasched_engine::{Awaited, Candidate, Options, Policy, PolicySet, Profile, Scheduler, Share};

use super::objects::{OUR_SCHEDULER, pick};
use super::world::World;
use crate::engine::{DEFAULT_PROFILE, puppet, tenant};

/// The annotation that [`Rule::OneCachePerNode`] gives to the pods that it places.
pub const EXCLUSIVE: &str = "example.com/exclusive";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// A cluster policy: pods of the app `db` need a node with `disk: ssd`.
    DatabasesOnSsd,
    /// A cluster policy: pods of the app `cache` get [`EXCLUSIVE`], and keep away from pods that have it.
    OneCachePerNode,
    /// The policy of the tenant `t2`: its pods of the app `web` stay in the zone `x`.
    TenantInOneZone,
    /// A cluster policy that fails on every pod of the app `web`.
    Failing,
}

const RULES: [Rule; 4] = [Rule::DatabasesOnSsd, Rule::OneCachePerNode, Rule::TenantInOneZone, Rule::Failing];

impl Rule {
    /// The app whose pods it runs for.
    pub fn app(self) -> &'static str {
        match self {
            Self::DatabasesOnSsd => "db",
            Self::OneCachePerNode => "cache",
            Self::TenantInOneZone | Self::Failing => "web",
        }
    }

    fn build(self) -> Policy {
        let mut policy = puppet(match self {
            Self::DatabasesOnSsd => json!({"filter": {"require": ["disk", "ssd"]}}),
            Self::OneCachePerNode => {
                json!({"filter": {"avoid": EXCLUSIVE}, "reserve": {"annotate": [EXCLUSIVE, "yes"]}})
            }
            Self::TenantInOneZone => json!({"filter": {"require": ["zone", "x"]}}),
            Self::Failing => json!({"filter": "error"}),
        });
        policy.name = format!("{self:?}");
        policy.scope.selector = serde_json::from_value(json!({"matchLabels": {"app": self.app()}})).unwrap();
        if self == Self::TenantInOneZone { tenant(policy, "t2") } else { policy }
    }

    fn new_version(self) -> Arc<Policy> {
        static BUILT: LazyLock<[Policy; 4]> = LazyLock::new(|| RULES.map(Rule::build));
        Arc::new(BUILT[self as usize].clone())
    }
}

#[derive(Clone)]
struct Declared {
    rule: Rule,
    policy: Arc<Policy>,
    /// It decides as `policy` does, or else always fails, so the checker need not know of it.
    candidate: Option<Arc<Policy>>,
    is_loaded: bool,
}

/// The policies that are declared at one time.
#[derive(Clone, Default)]
pub struct Policies {
    /// Rises with each change.
    pub revision: u32,
    declared: Vec<Declared>,
}

impl Policies {
    /// Adds, replaces or removes one policy. Any that fails or is not loaded goes too.
    pub fn change(&mut self, world: &mut World) {
        // The one policy with an effect has to meet pods that are waiting for volumes, so it changes most often.
        let rule = if world.one_in(3) { Rule::OneCachePerNode } else { pick(&mut world.rng, &RULES) };
        let earlier = self.declared.extract_if(.., |declared| declared.rule == rule).count();
        self.declared.retain(|declared| declared.rule != Rule::Failing && declared.is_loaded);
        if earlier == 0 || world.one_in(3) {
            let policy = rule.new_version();
            let behaviour = [Some(rule), Some(Rule::Failing), None][self.revision as usize % 3];
            let candidate = behaviour.map(|behaviour| {
                let mut candidate = Policy { is_candidate: true, ..Policy::clone(&policy) };
                candidate.setup.args.clone_from(&behaviour.new_version().setup.args);
                Arc::new(candidate)
            });
            self.declared.push(Declared { rule, policy, candidate, is_loaded: !world.one_in(4) });
        }
        self.next_revision(world);
    }

    /// Loads every policy, and removes the one that fails.
    pub fn repair(&mut self, world: &mut World) {
        self.declared.retain(|declared| declared.rule != Rule::Failing);
        self.declared.iter_mut().for_each(|declared| declared.is_loaded = true);
        self.next_revision(world);
    }

    /// Each rule, with whether it is loaded.
    pub fn rules(&self) -> impl Iterator<Item = (Rule, bool)> {
        self.declared.iter().map(|declared| (declared.rule, declared.is_loaded))
    }

    pub fn set(&self) -> PolicySet {
        let mut set = PolicySet::default();
        for Declared { policy, candidate, is_loaded, .. } in &self.declared {
            if *is_loaded {
                set.policies.push(policy.clone());
                let beside = |next| Candidate { stable: policy.clone(), policy: next, share: Share(50) };
                set.candidates.extend(candidate.clone().map(beside));
            } else {
                set.awaited.push(Awaited::new(policy.name.clone(), policy.scope.clone(), "it is being fetched".into()));
            }
        }
        set
    }

    fn next_revision(&mut self, world: &mut World) {
        self.revision += 1;
        world.note(format_args!("policies {}: {:?}", self.revision, Vec::from_iter(self.rules())));
    }
}

/// A live scheduler with those plugins of the default profile that the simulated objects concern.
pub fn scheduler(reuse: bool) -> Scheduler {
    const PREDICATES: [&str; 8] = [
        "TaintToleration",
        "NodeAffinity",
        "NodeResourcesFit",
        "VolumeBinding",
        "PodTopologySpread",
        "InterPodAffinity",
        "DynamicResources",
        "lvm",
    ];
    const SCORERS: [&str; 2] = ["NodeResourcesFit", "lvm"];
    let mut profile = Profile { name: OUR_SCHEDULER.into(), ..DEFAULT_PROFILE[0].clone() };
    profile.predicates.retain(|policy| PREDICATES.contains(&policy.name.as_str()));
    profile.scorers.retain(|(policy, _)| SCORERS.contains(&policy.name.as_str()));
    Scheduler::new(vec![profile], Options { reuse, live: true, ..Options::default() })
}
