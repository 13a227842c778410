//! What a policy under test is given: a cluster policy's grants and budget, or a tenant's.

use wasched_cluster::Access;
use wasched_manifests::Problem;
use wasched_sandbox::{Budget, Setup};

/// The grants and budgets that the scheduler would give.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// For a cluster policy.
    pub budget: Budget,
    /// For a tenant's policy.
    pub tenant_budget: Budget,
    /// The kinds that the administrator lets tenants read.
    pub tenant_kinds: Vec<String>,
    /// Likewise, the further fields of nodes.
    pub tenant_node_fields: Vec<String>,
}

impl Grants {
    /// The setup of a policy with these `args` and `kinds`. It is a tenant's if it has a `namespace`.
    pub fn setup(&self, namespace: Option<&str>, args: String, kinds: &[String]) -> Result<Setup, Problem> {
        let Some(namespace) = namespace else {
            let mut access = Access::default();
            access.kinds.extend_from_slice(kinds);
            return Ok(Setup { args, access, budget: self.budget });
        };
        if let Some(index) = kinds.iter().position(|kind| !self.tenant_kinds.contains(kind)) {
            let text = "tenants may not read it; give --policy-settings that list it under tenants.kinds";
            return Err(Problem::invalid(format!("kinds[{index}]"), &*kinds[index], text));
        }
        let node_fields = Some(self.tenant_node_fields.clone());
        let access = Access { namespace: Some(namespace.to_owned()), kinds: kinds.to_vec(), node_fields };
        Ok(Setup { args, access, budget: self.tenant_budget })
    }
}
