//! The administrator's settings: who must sign components, and the limits on tenants.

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
use crate::spec::MAX_FUEL;
use crate::web::AllowedHosts;

/// The contents of `--policy-settings`. By default no signature is needed, and tenants may use no registry. Clones
/// share their data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(Arc<Resolved>);

/// The settings, with every field that was left out filled in.
#[derive(Debug, PartialEq)]
struct Resolved {
    /// The signers of cluster policies.
    signers: Signers,
    /// Hosts that are reached without TLS.
    plain_http: Vec<String>,
    time_share_percent: u32,
    /// The settings of the namespaces that have no entry in `namespaces`.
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

/// The limits on one namespace's policies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TenantLimits {
    /// The most that a policy may ask for, and what it gets if it states no budget.
    pub max_budget: Budget,
    /// The kinds that a policy may ask to read.
    pub kinds: Vec<String>,
    /// What a policy may read of nodes, besides names, labels, taints and totals.
    pub node_fields: Vec<String>,
    /// The allowed registries, as `HOST` or `HOST/PREFIX`.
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
            // This lets every supported language loop over 5,000 nodes. JavaScript needs the most.
            max_budget: Budget { fuel: 400_000_000, memory: 64 << 20 },
            kinds: Vec::new(),
            node_fields: Vec::new(),
            registries: Vec::new(),
            redirect_hosts: Vec::new(),
            max_policies: 5,
            // This equals the weight of spreading in the default profile, and is below that of taints.
            max_weight: 2,
            max_compile_seconds: CompileLimits::default().cpu_time.as_secs() as u32,
        }
    }
}

impl Settings {
    /// Reads the settings from one YAML or JSON file. An unknown field is an error, and the error lists every problem.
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

    /// The limits on a tenant's policy. A cluster policy has none.
    pub(crate) fn limits(&self, declared: &Declared) -> Option<&TenantLimits> {
        declared.id.namespace.as_ref().map(|namespace| &self.tenant(namespace).limits)
    }

    pub(crate) fn signers(&self, declared: &Declared) -> &Signers {
        declared.id.namespace.as_ref().map_or(&self.0.signers, |namespace| &self.tenant(namespace).signers)
    }

    pub(crate) fn allowed_hosts(&self, declared: &Declared) -> AllowedHosts {
        let only = self.limits(declared).map(|limits| limits.redirect_hosts.clone());
        AllowedHosts { plain_http: self.0.plain_http.clone(), only }
    }

    pub(crate) fn compile_limits(&self, declared: &Declared) -> CompileLimits {
        let standard = CompileLimits::default();
        let for_tenant = self.limits(declared).map(|limits| Duration::from_secs(limits.max_compile_seconds.into()));
        CompileLimits { cpu_time: for_tenant.unwrap_or(standard.cpu_time), ..standard }
    }

    /// Whether `self` and `other` could admit, fetch, verify or compile any version of this policy differently.
    pub(crate) fn differs_for(&self, other: &Settings, declared: &Declared) -> bool {
        self.limits(declared) != other.limits(declared)
            || self.signers(declared) != other.signers(declared)
            || self.0.plain_http != other.0.plain_http
    }

    /// The greatest budget that a policy may ask for.
    pub(crate) fn greatest_budget(&self, declared: &Declared) -> Budget {
        self.limits(declared).map_or(Budget { fuel: MAX_FUEL, memory: Budget::MAX_MEMORY }, |limits| limits.max_budget)
    }

    /// Whether these settings accept a component that was verified earlier. `signer` is from `Fetched::signer`.
    pub(crate) fn trusts(&self, declared: &Declared, signer: Option<&str>) -> bool {
        let signers = self.signers(declared);
        !signers.are_required() || signer.is_some_and(|signer| signers.include(signer))
    }
}
