//! What a policy may do. This is the only place that tells a tenant's policy from a cluster policy.

use wasched_cluster::{Access, Effect};
use wasched_sandbox::{Budget, Setup};

/// The prefix of every annotation that a tenant's policy sets ends in this.
const TENANT_DOMAIN: &str = ".tenant.wasched.io/";

/// Whether an annotation's key is one of those that are kept for tenants' policies.
pub fn is_tenants_annotation(key: &str) -> bool {
    key.contains(TENANT_DOMAIN)
}

/// All that a policy may read, cause and use.
#[derive(Clone, Copy, Debug)]
pub struct Privileges<'a> {
    /// What it may read.
    pub reads: &'a Access,
    /// What each call may use.
    pub budget: Budget,
    /// What its `reserve` may ask for.
    pub effects: AllowedEffects<'a>,
    /// The namespace whose share of time its calls use up. `None` is the scheduler's own time, and such policies run first.
    pub charged_to: Option<&'a str>,
    /// It is asked about evictions that might happen. If not, no eviction can be its doing: nobody is evicted for a pod
    /// from a node that it refuses, nor while it refuses a node that has room.
    pub takes_part_in_preemption: bool,
    /// The capacities that it reports count, and it may read those of others. They rest on every namespace's pods.
    pub shares_capacity: bool,
    /// Other policies leave to it the resources that it says it accounts for. Every namespace's pods use those up.
    pub may_account_for_resources: bool,
    /// Other policies are given what it publishes.
    pub may_publish: bool,
    /// Its errors may be quoted in a pod's status, as it reads nothing that the pod's owner may not.
    pub may_be_quoted: bool,
    /// How many eighths of the usual memory its kept answers may take.
    pub memory_eighths: usize,
}

/// The effects that a policy may have.
#[derive(Clone, Copy, Debug)]
pub enum AllowedEffects<'a> {
    /// Annotations, volumes and both kinds of claims.
    All,
    /// Annotations whose keys start with `NAME.NAMESPACE.tenant.wasched.io/`.
    OwnAnnotations {
        /// The policy's name, without its namespace.
        name: &'a str,
        /// Its namespace.
        namespace: &'a str,
    },
}

impl<'a> Privileges<'a> {
    /// A policy whose reads are confined to a namespace is a tenant's.
    pub(crate) fn of(name: &'a str, setup: &'a Setup) -> Self {
        let of_cluster = Self {
            reads: &setup.access,
            budget: setup.budget,
            effects: AllowedEffects::All,
            charged_to: None,
            takes_part_in_preemption: true,
            shares_capacity: true,
            may_account_for_resources: true,
            may_publish: true,
            may_be_quoted: false,
            memory_eighths: 8,
        };
        let Some(namespace) = setup.access.namespace.as_deref() else { return of_cluster };
        Self {
            effects: AllowedEffects::OwnAnnotations { name: name.rsplit('/').next().unwrap_or(name), namespace },
            charged_to: Some(namespace),
            takes_part_in_preemption: false,
            shares_capacity: false,
            may_account_for_resources: false,
            may_publish: false,
            may_be_quoted: true,
            memory_eighths: 1,
            ..of_cluster
        }
    }
}

impl AllowedEffects<'_> {
    /// The error says what would be allowed instead.
    pub(crate) fn check(self, effect: &Effect) -> Result<(), String> {
        let Self::OwnAnnotations { name, namespace } = self else { return Ok(()) };
        let prefix = format!("{name}.{namespace}{TENANT_DOMAIN}");
        match effect {
            Effect::AnnotatePod { key, .. } if key.starts_with(&prefix) => Ok(()),
            _ => Err(format!("a tenant's policy may only set annotations whose keys start with {prefix}")),
        }
    }
}
