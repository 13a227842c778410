//! From bytes to a policy that the engine can use, and the whole way for commands that load once.

use std::collections::BTreeMap;
use std::sync::Arc;

use wasched_engine::{Awaited, Policy, Scope};
use wasched_kube::PolicySet;
use wasched_manifests::{Document, InputError, Origin, Problem};
use wasched_sandbox::{CompileLimits, FailureKind, LoadError, Plugin, Sandbox, printable};

use crate::grants::Admitted;
use crate::lookup::Lookup;
use crate::object::{Declared, Id};
use crate::refusal::{Reason, Refusal};
use crate::settings::Settings;

/// All that loading policies needs.
#[derive(Clone)]
pub struct Loading {
    /// Compiles components.
    pub sandbox: Sandbox,
    /// The administrator's requirements.
    pub settings: Settings,
    /// Where ConfigMaps and pull secrets are.
    pub lookup: Lookup,
    /// The names of other plugins, which no cluster policy may take.
    pub taken_names: Vec<String>,
}

impl Loading {
    /// Loads every policy, or says what is wrong with the first that cannot be loaded. They are sorted by name, as in
    /// a cluster. One written in a file replaces a dumped one of its name, as applying it would.
    ///
    /// `namespace` is for a `SchedulingPolicy` that names none. It compiles on the calling thread's time.
    pub async fn load_all(&self, documents: &[Document], namespace: &str) -> Result<Vec<Arc<Policy>>, InputError> {
        self.load_each(documents, namespace, |_, _, error| Err(error)).await
    }

    /// As [`load_all`](Self::load_all), for a cluster that has other people's policies too. One of the cluster's that
    /// cannot be loaded is given to `warn`, and holds the pods that may not be placed without it.
    pub async fn load_around_faults(
        &self,
        documents: &[Document],
        namespace: &str,
        mut warn: impl FnMut(InputError),
    ) -> Result<PolicySet, InputError> {
        let mut awaited = Vec::new();
        let on_fault = |declared: &Declared, why, error| {
            if declared.file.is_some() {
                return Err(error);
            }
            if !declared.says("mode", "Shadow") && !declared.says("failurePolicy", "Ignore") {
                awaited.push(Awaited { name: declared.id.to_string(), scope: declared.scope(), why });
            }
            warn(error);
            Ok(())
        };
        let policies = self.load_each(documents, namespace, on_fault).await?;
        Ok(PolicySet { policies, awaited })
    }

    async fn load_each(
        &self,
        documents: &[Document],
        namespace: &str,
        mut on_fault: impl FnMut(&Declared, String, InputError) -> Result<(), InputError>,
    ) -> Result<Vec<Arc<Policy>>, InputError> {
        let mut chosen: BTreeMap<Id, (Declared, Origin)> = BTreeMap::new();
        for document in documents {
            let (declared, origin) = Declared::of_document(document, namespace)?;
            match chosen.get(&declared.id) {
                Some((earlier, _)) if earlier.file.is_some() && declared.file.is_none() => {}
                Some((earlier, first)) if earlier.file.is_some() && earlier.body != declared.body => {
                    return Err(origin.error(Problem::new(format!("is also defined, differently, in {}", first.file))));
                }
                _ => drop(chosen.insert(declared.id.clone(), (declared, origin))),
            }
        }
        let mut policies: Vec<Arc<Policy>> = Vec::new();
        for (declared, origin) in chosen.values() {
            let load = async {
                let namespace = &declared.id.namespace;
                let siblings = policies.iter().filter(|earlier| earlier.scope.namespace == *namespace).count();
                if namespace.is_some() && siblings >= self.settings.tenants.max_policies as usize {
                    return Err(self.settings.tenants.too_many());
                }
                let admitted = self.admit(declared)?;
                let plugin =
                    self.compile(&self.fetch(&admitted).await?.wasm, self.settings.compile_limits(declared))?;
                validate(&admitted, plugin)
            };
            match load.await {
                Ok(policy) => policies.push(policy),
                Err(Refusal { problem, .. }) => {
                    on_fault(declared, printable(&problem.to_string()), origin.error(problem))?;
                }
            }
        }
        Ok(policies)
    }

    pub(crate) fn admit(&self, declared: &Declared) -> Result<Admitted, Refusal> {
        if self.taken_names.contains(&declared.id.to_string()) {
            let problem = Problem::invalid("metadata.name", &*declared.id.name, "another plugin has this name");
            return Err(Reason::InvalidSpec.because(problem));
        }
        self.settings.admit(declared)
    }

    /// Blocks until the compiler has ended.
    pub(crate) fn compile(&self, wasm: &[u8], limits: CompileLimits) -> Result<Plugin, Refusal> {
        self.sandbox.load(wasm, limits).map_err(|error| {
            let reason = match error {
                LoadError::Invalid(_) => Reason::InvalidComponent,
                LoadError::TooCostly(_) => Reason::TooCostly,
                LoadError::Host(_) => Reason::Unavailable,
            };
            reason.of_source(error.to_string())
        })
    }
}

/// Calls the plugin, so it blocks, and needs a stack of 2 MiB.
pub fn validate(Admitted { declared, spec, setup }: &Admitted, plugin: Plugin) -> Result<Arc<Policy>, Refusal> {
    plugin.validate(setup).map_err(|failure| {
        let (reason, field) = match failure.kind {
            FailureKind::Host(_) => (Reason::Unavailable, "spec.source"),
            FailureKind::Reported(_) => (Reason::ValidationFailed, "spec.args"),
            FailureKind::OutOfFuel(_) | FailureKind::OutOfTime(_) | FailureKind::OutOfMemory { .. } => {
                (Reason::ValidationFailed, "spec.budget")
            }
            _ => (Reason::ValidationFailed, "spec.source"),
        };
        reason.because(Problem::at(field, format!("when the plugin was checked, it {failure}")))
    })?;
    Ok(Arc::new(Policy {
        scope: Scope { namespace: declared.id.namespace.clone(), selector: spec.selector.clone() },
        weight: spec.weight,
        shadow: spec.shadow,
        on_failure: spec.on_failure,
        ..Policy::new(declared.id.to_string(), plugin, setup.clone())
    }))
}
