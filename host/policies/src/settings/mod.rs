//! What the administrator requires of policies, and allows to tenants.

mod file;
mod signers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use wasched_manifests::{InputError, Origin, Problem, read_documents};
use wasched_sandbox::{Budget, CompileLimits};

use crate::object::Declared;
use crate::signature::Signers;
use crate::web::Reach;

/// The contents of `--policy-settings`. By default no signature is needed, and tenants get their ConfigMaps alone.
/// Clones share their data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(Arc<Resolved>);

/// The settings, with every field that was left out filled in.
#[derive(Debug, PartialEq)]
struct Resolved {
    /// Of cluster policies.
    signers: Signers,
    /// Hosts that are reached without TLS.
    plain_http: Vec<String>,
    time_share_percent: u32,
    /// For the namespaces that have no entry of their own.
    tenants: Tenant,
    namespaces: BTreeMap<String, Tenant>,
}

impl Default for Resolved {
    fn default() -> Self {
        Self {
            signers: Signers::default(),
            plain_http: Vec::new(),
            time_share_percent: 10,
            tenants: Tenant::default(),
            namespaces: BTreeMap::new(),
        }
    }
}

/// The settings of one namespace.
#[derive(Debug, Default, PartialEq)]
pub struct Tenant {
    pub limits: TenantLimits,
    signers: Signers,
}

/// What the policies of a namespace may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TenantLimits {
    /// The most that a policy may ask for, and what it gets if it states no budget.
    pub max_budget: Budget,
    /// The kinds that a policy may ask to read.
    pub kinds: Vec<String>,
    /// What a policy may read of nodes, besides names, labels, taints and totals.
    pub node_fields: Vec<String>,
    /// Each a host, or a host and the start of its repositories' names.
    pub(crate) registries: Vec<String>,
    /// The hosts to which those registries may send us for tokens and blobs.
    pub(crate) redirect_hosts: Vec<String>,
    pub(crate) max_policies: u32,
    pub(crate) max_weight: u32,
    pub(crate) max_compile_seconds: u32,
}

impl Default for TenantLimits {
    fn default() -> Self {
        Self {
            // A simple loop over 5,000 nodes takes 61 million in Python, and 273 million in JavaScript.
            max_budget: Budget { fuel: 400_000_000, memory: 64 << 20 },
            kinds: Vec::new(),
            node_fields: Vec::new(),
            registries: Vec::new(),
            redirect_hosts: Vec::new(),
            max_policies: 5,
            // As much as a spreading rule of the default profile, and less than its taints.
            max_weight: 2,
            max_compile_seconds: CompileLimits::default().cpu_time.as_secs() as u32,
        }
    }
}

impl Settings {
    /// Reads a YAML or JSON file, and no other. An unknown field is an error, and the error lists every problem.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        match &read_documents(path)?[..] {
            // A file that a failed export left empty must not lift the need for signatures.
            [] => Err(Origin::file(&path.display().to_string()).error(Problem::new("is empty; {} gives the defaults"))),
            [only] => file::read(&only.value).map_err(|problem| Origin::file(&only.origin.file).error(problem)),
            [_, second, ..] => Err(second.origin.error(Problem::new("the settings must be a single document"))),
        }
    }

    /// The share of the scheduler's time, above 0 and at most 1, that one namespace's policies may use.
    pub fn time_share(&self) -> f64 {
        f64::from(self.0.time_share_percent) / 100.0
    }

    /// The limits of a namespace that has no settings of its own.
    pub fn tenant_limits(&self) -> &TenantLimits {
        &self.0.tenants.limits
    }

    /// The budget in [`Self::tenant_limits`].
    pub fn tenant_budget(&self) -> Budget {
        self.tenant_limits().max_budget
    }

    /// The namespaces that have settings of their own, and their limits.
    pub fn namespace_limits(&self) -> impl Iterator<Item = (&str, &TenantLimits)> {
        self.0.namespaces.iter().map(|(namespace, tenant)| (namespace.as_str(), &tenant.limits))
    }

    pub(crate) fn tenant(&self, namespace: &str) -> &Tenant {
        self.0.namespaces.get(namespace).unwrap_or(&self.0.tenants)
    }

    /// `None` for a cluster policy.
    pub(crate) fn limits(&self, declared: &Declared) -> Option<&TenantLimits> {
        declared.id.namespace.as_ref().map(|namespace| &self.tenant(namespace).limits)
    }

    pub(crate) fn signers(&self, declared: &Declared) -> &Signers {
        declared.id.namespace.as_ref().map_or(&self.0.signers, |namespace| &self.tenant(namespace).signers)
    }

    pub(crate) fn reach(&self, declared: &Declared) -> Reach {
        let only = self.limits(declared).map(|limits| limits.redirect_hosts.clone());
        Reach { plain_http: self.0.plain_http.clone(), only }
    }

    pub(crate) fn compile_limits(&self, declared: &Declared) -> CompileLimits {
        let standard = CompileLimits::default();
        let for_tenant = self.limits(declared).map(|limits| Duration::from_secs(limits.max_compile_seconds.into()));
        CompileLimits { cpu_time: for_tenant.unwrap_or(standard.cpu_time), ..standard }
    }

    /// Whether the two could admit, fetch, verify or compile any version of this policy differently.
    pub(crate) fn differs_for(&self, other: &Settings, declared: &Declared) -> bool {
        self.limits(declared) != other.limits(declared)
            || self.signers(declared) != other.signers(declared)
            || self.0.plain_http != other.0.plain_http
    }
}
