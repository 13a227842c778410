//! Holds a spec to what its author may have.

use wasched_cluster::{Access, Key};
use wasched_manifests::Problem;
use wasched_sandbox::{Budget, Setup};

use crate::object::{Declared, Spec, WrittenBudget};
use crate::refusal::{Reason, Refusal};
use crate::settings::{Settings, Tenants};
use crate::source::Source;

/// A version of a policy that may be loaded.
#[derive(Clone, Debug)]
pub struct Admitted {
    pub declared: Declared,
    pub spec: Spec,
    pub setup: Setup,
}

impl Settings {
    /// Touches no server, and reads no file.
    pub(crate) fn admit(&self, declared: &Declared) -> Result<Admitted, Refusal> {
        let spec = declared.spec().map_err(|problem| Reason::InvalidSpec.because(problem))?;
        let (access, standard) = match &declared.id.namespace {
            Some(namespace) => {
                let checked = self.tenants.check_source(declared, &spec).and_then(|()| self.tenants.check_wants(&spec));
                checked.map_err(|problem| Reason::Forbidden.because(problem))?;
                let node_fields = Some(self.tenants.node_fields.clone());
                let access = Access { namespace: Some(namespace.clone()), kinds: spec.kinds.clone(), node_fields };
                (access, self.tenant_budget())
            }
            None if matches!(&spec.source, Source::File(path) if path.is_relative() && declared.file.is_none()) => {
                return Err(Reason::InvalidSpec.of_source("a path must be absolute in a cluster's object"));
            }
            None => {
                let mut access = Access::default();
                access.kinds.retain(|standard| !spec.kinds.contains(standard));
                access.kinds.extend(spec.kinds.iter().cloned());
                (access, Budget::default())
            }
        };
        let budget =
            Budget { fuel: spec.fuel.unwrap_or(standard.fuel), memory: spec.memory.unwrap_or(standard.memory) };
        Ok(Admitted { declared: declared.clone(), setup: Setup { args: spec.args.clone(), access, budget }, spec })
    }

    /// The refusal of a policy that is over its namespace's quota.
    pub(crate) fn too_many(&self, _declared: &Declared) -> Refusal {
        let text = format!("the administrator allows a namespace at most {} policies", self.tenants.max_policies);
        Reason::Forbidden.because(Problem::new(text))
    }

    /// The greatest budget that a policy may ask for.
    pub(crate) fn greatest_budget(&self, declared: &Declared) -> Budget {
        match declared.id.namespace {
            Some(_) => self.tenants.max_budget,
            None => Budget { fuel: WrittenBudget::MAX_FUEL.unsigned_abs(), memory: Budget::MAX_MEMORY },
        }
    }

    /// Whether a policy may have a component that was verified earlier. `signer` is as in `Fetched`.
    pub(crate) fn trusts(&self, _declared: &Declared, signer: Option<&str>) -> bool {
        self.signing_keys.is_empty() || self.signing_keys.iter().any(|key| Some(&*key.fingerprint) == signer)
    }
}

impl Tenants {
    fn check_source(&self, declared: &Declared, spec: &Spec) -> Result<(), Problem> {
        let is_own = |key: &Key| Some(&*key.namespace) == declared.id.namespace.as_deref();
        if spec.pull_secret.as_ref().is_some_and(|secret| !is_own(secret)) {
            return Err(Problem::at("spec.pullSecret", "must be in the policy's own namespace"));
        }
        let text = match (&spec.source, declared.directory()) {
            (Source::Builtin(_), _) => return Ok(()),
            (Source::ConfigMap(key, _), _) if is_own(key) => return Ok(()),
            (Source::ConfigMap(..), _) => "the ConfigMap must be in the policy's own namespace".into(),
            (Source::Oci(reference), _) if !self.registries.iter().any(|listed| reference.is_under(listed)) => {
                let listed = if self.registries.is_empty() { "none".into() } else { self.registries.join(", ") };
                format!("not in a registry that the administrator lists for tenants ({listed})")
            }
            (Source::Oci(reference), _) if reference.is_pinned() => return Ok(()),
            (Source::Oci(_), _) => "a tenant's artifact must be named by digest, as in NAME@sha256:...".into(),
            // Whoever could put the policy's file there could put the component beside it.
            (Source::File(path), Some(directory)) => {
                let stays = match (path.canonicalize(), directory.canonicalize()) {
                    (Ok(path), Ok(directory)) => path.starts_with(directory),
                    _ => path.strip_prefix(directory).is_ok_and(|rest| rest.iter().all(|part| part != "..")),
                };
                if stays {
                    return Ok(());
                }
                "a tenant's component must be in or under the directory of its policy's file".into()
            }
            (Source::File(_) | Source::Https(_), _) => {
                "a tenant's component must come from a ConfigMap or a listed registry, or be built in".into()
            }
        };
        Err(Problem::invalid("spec.source", declared.body["spec"]["source"].clone(), text))
    }

    fn check_wants(&self, spec: &Spec) -> Result<(), Problem> {
        let amounts = [
            ("spec.weight", Some(u64::from(spec.weight)), u64::from(self.max_weight)),
            ("spec.budget.fuel", spec.fuel, self.max_budget.fuel),
            ("spec.budget.memory", spec.memory.map(|bytes| bytes as u64), self.max_budget.memory as u64),
        ];
        if let Some((field, wanted, most)) = amounts.into_iter().find(|(_, wanted, most)| *wanted > Some(*most)) {
            return Err(Problem::invalid(field, wanted, format!("the administrator allows tenants at most {most}")));
        }
        match spec.kinds.iter().position(|kind| !self.kinds.contains(kind)) {
            Some(index) => {
                let listed = if self.kinds.is_empty() { "none".into() } else { self.kinds.join(", ") };
                let text = format!("not among the kinds that the administrator lets tenants read ({listed})");
                Err(Problem::invalid(format!("spec.kinds[{index}]"), &*spec.kinds[index], text))
            }
            None => Ok(()),
        }
    }
}
