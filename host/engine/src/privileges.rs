//! What a policy may do. This is the only place in the engine that tells a tenant's policy from a cluster policy.
//!
//! A tenant's reads are confined by its [`Access`]: it sees no object outside namespaces, and may not read published
//! values or device pools. It takes no part in preemption, so it never sees the state of such a trial.

use wasched_cluster::{Access, Effect};
use wasched_sandbox::{Budget, Setup};

/// The end of the key prefix of every annotation that a tenant's policy sets.
const TENANT_DOMAIN: &str = ".tenant.wasched.io/";

/// Whether an annotation's key is reserved for tenants' policies.
pub fn is_tenants_annotation(key: &str) -> bool {
    key.contains(TENANT_DOMAIN)
}

/// All that a policy may read, cause and use.
#[derive(Clone, Copy, Debug)]
pub struct Privileges<'a> {
    /// What the policy may read.
    pub reads: &'a Access,
    /// What each call may use.
    pub budget: Budget,
    /// What its `reserve` may ask for.
    pub effects: AllowedEffects<'a>,
    /// The namespace whose share of time the policy's calls use up. `None` means the scheduler's own time, and such
    /// policies run first.
    pub charged_to: Option<&'a str>,
    /// The policy is asked about trial evictions. A policy that is not asked must not cause evictions: no pod is
    /// evicted from a node that it rejects, nor anywhere while it rejects a node that has room.
    pub takes_part_in_preemption: bool,
    /// The capacities that the policy reports count, and it may read other policies' capacities. Capacities depend on
    /// every namespace's pods.
    pub shares_capacity: bool,
    /// Other policies leave to this one the resources that it says it accounts for. Every namespace's pods use those
    /// resources.
    pub may_account_for_resources: bool,
    /// Other policies are given what this one publishes.
    pub may_publish: bool,
    /// The policy's errors may be quoted in a pod's status, because it reads nothing that the pod's owner may not.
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
        /// The policy's namespace.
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
    /// Checks that `effect` is allowed. The error says what would be allowed instead.
    pub(crate) fn check(self, effect: &Effect) -> Result<(), String> {
        let Self::OwnAnnotations { name, namespace } = self else { return Ok(()) };
        let prefix = format!("{name}.{namespace}{TENANT_DOMAIN}");
        match effect {
            Effect::AnnotatePod { key, .. } if key.starts_with(&prefix) => Ok(()),
            _ => Err(format!("a tenant's policy may only set annotations whose keys start with {prefix}")),
        }
    }
}
