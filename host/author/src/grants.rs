//! What a policy under test is given: a cluster policy's grants and budget, or a tenant's.

use std::collections::BTreeMap;

use wasched_cluster::Access;
use wasched_manifests::Problem;
use wasched_sandbox::{Budget, Setup};

/// The grants and budgets that the scheduler would give.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// A cluster policy's budget for one call.
    pub budget: Budget,
    /// What a tenant's policy gets, unless its namespace has an entry in `namespaces`.
    pub tenants: TenantGrants,
    /// What policies get in each namespace that has settings of its own.
    pub namespaces: BTreeMap<String, TenantGrants>,
}

/// What the administrator gives the policies of a namespace.
#[derive(Clone, Debug, Default)]
pub struct TenantGrants {
    /// The budget for one call.
    pub budget: Budget,
    /// The kinds that the policies may ask to read.
    pub kinds: Vec<String>,
    /// The further fields of nodes that the policies may read.
    pub node_fields: Vec<String>,
}

impl Grants {
    /// The setup of a policy with these `args` and `kinds`. With a `namespace`, the policy is a tenant's.
    pub fn setup(&self, namespace: Option<&str>, args: String, kinds: &[String]) -> Result<Setup, Problem> {
        let Some(namespace) = namespace else {
            let mut access = Access::default();
            access.kinds.extend_from_slice(kinds);
            return Ok(Setup { args, access, budget: self.budget });
        };
        let own = self.namespaces.get(namespace);
        let tenant = own.unwrap_or(&self.tenants);
        if let Some(index) = kinds.iter().position(|kind| !tenant.kinds.contains(kind)) {
            let section = if own.is_some() { format!("namespaces.{namespace}") } else { "tenants".to_owned() };
            let text = format!("tenants may not read it; give --policy-settings that list it under {section}.kinds");
            return Err(Problem::invalid(format!("kinds[{index}]"), &*kinds[index], text));
        }
        let node_fields = Some(tenant.node_fields.clone());
        let access = Access { namespace: Some(namespace.to_owned()), kinds: kinds.to_vec(), node_fields };
        Ok(Setup { args, access, budget: tenant.budget })
    }
}
