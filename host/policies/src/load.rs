//! Compiles and validates components, and loads whole sets of policies for the commands that load only once.

use std::collections::BTreeMap;
use std::sync::Arc;

use wasched_engine::{Candidate, Policy, PolicySet, Provenance, Scope};
use wasched_manifests::{Document, InputError, Origin, Problem};
use wasched_sandbox::{CompileLimits, FailureKind, Hook, LoadError, Plugin, Sandbox};

use crate::admission::{Admitted, admit};
use crate::candidate::{Role, of_candidate, read_candidate};
use crate::fetch::{Fetched, fetch};
use crate::lookup::Lookup;
use crate::object::{Declared, PolicyId};
use crate::oci::ManifestCache;
use crate::quota::{over_quota, quota_refusal};
use crate::readiness::RefusedVersion;
use crate::refusal::{LoadRefusal, Reason};
use crate::reported::{ReportedCandidate, ReportedStatus};
use crate::settings::Settings;

/// Admits, fetches, compiles and validates policies.
#[derive(Clone)]
pub struct PolicyLoader {
    /// Compiles components.
    pub sandbox: Sandbox,
    /// The administrator's requirements.
    pub settings: Settings,
    /// Where ConfigMaps and pull secrets are.
    pub lookup: Lookup,
    /// The names of other plugins, which no cluster policy may take.
    pub taken_names: Vec<String>,
    /// The namespaces whose pods do not wait for a policy that has never been in force.
    pub system_namespaces: Vec<String>,
}

/// The document that is used for a policy, where several may declare it.
pub struct ChosenDocument {
    pub declared: Declared,
    pub origin: Origin,
    pub reported: ReportedStatus,
}

/// Picks one document for each policy, and sorts them by name. A manifest outranks a cluster's object, and two
/// manifests that differ are an error.
pub fn choose(documents: &[Document], namespace: &str) -> Result<Vec<ChosenDocument>, InputError> {
    let mut chosen: BTreeMap<PolicyId, ChosenDocument> = BTreeMap::new();
    for document in documents {
        let (declared, origin) = Declared::of_document(document, namespace)?;
        match chosen.get(&declared.id).filter(|earlier| earlier.declared.file.is_some()) {
            Some(_) if declared.file.is_none() => {}
            Some(earlier) if earlier.declared.body != declared.body => {
                let text = format!("is also defined, differently, in {}", earlier.origin.file);
                return Err(origin.error(Problem::new(text)));
            }
            _ => {
                let reported = ReportedStatus::of(&document.value);
                chosen.insert(declared.id.clone(), ChosenDocument { declared, origin, reported });
            }
        }
    }
    Ok(chosen.into_values().collect())
}

impl PolicyLoader {
    /// Loads every policy, sorted by name as in a cluster, or reports the first that cannot be loaded. A manifest
    /// replaces a dumped object of the same name, as applying it would.
    ///
    /// `namespace` is the default for a `SchedulingPolicy` that names none. Compiling blocks the calling thread.
    pub async fn load_all(&self, documents: &[Document], namespace: &str) -> Result<PolicySet, InputError> {
        let chosen = choose(documents, namespace)?;
        let over_quota = over_quota(&self.settings, chosen.iter().map(|one| &one.declared));
        let mut set = PolicySet::default();
        for ChosenDocument { declared, origin, .. } in &chosen {
            if over_quota.contains(&declared.id) {
                return Err(origin.error(quota_refusal(&self.settings, declared).problem));
            }
            let stable = self.load(&declared.stable(), Role::Stable).await;
            let stable = stable.map_err(|refused| origin.error(refused.refusal.problem))?;
            let candidate = self.load_candidate(declared, &stable, None).await;
            set.candidates.extend(candidate.map_err(|problem| origin.error(problem))?);
            set.policies.push(stable);
        }
        Ok(set)
    }

    /// Loads one version. `declared` comes from [`Declared::stable`] or [`read_candidate`].
    pub(crate) async fn load(&self, declared: &Declared, role: Role) -> Result<Arc<Policy>, RefusedVersion> {
        let admitted = self.admit(declared)?;
        let fetched = self.fetch(&admitted, &ManifestCache::default()).await?;
        let plugin = self.compile(declared, &fetched.wasm, self.settings.compile_limits(declared))?;
        validate(&admitted, &plugin, role, fetched.manifest.as_deref())
    }

    /// Loads a policy's candidate, if it has one. `running` pins the component to the one that a status names.
    pub(crate) async fn load_candidate(
        &self,
        declared: &Declared,
        stable: &Arc<Policy>,
        running: Option<&ReportedCandidate>,
    ) -> Result<Option<Candidate>, Problem> {
        let Some((mut candidate, share)) = read_candidate(declared).transpose()? else { return Ok(None) };
        if let Some(running) = running {
            candidate = candidate.pinned(&running.digest, running.reference.as_deref());
        }
        let loaded = self.load(&candidate, Role::Candidate).await;
        let policy = loaded.map_err(|refused| of_candidate(&refused.refusal.problem))?;
        Ok(Some(Candidate { stable: stable.clone(), policy, share }))
    }

    pub(crate) fn admit(&self, declared: &Declared) -> Result<Admitted, LoadRefusal> {
        if self.taken_names.contains(&declared.id.to_string()) {
            let problem = Problem::invalid("metadata.name", &*declared.id.name, "another plugin has this name");
            return Err(Reason::InvalidSpec.because(problem));
        }
        admit(&self.settings, declared)
    }

    /// Fetches a component, and verifies its digest and signature.
    pub(crate) async fn fetch(&self, policy: &Admitted, manifests: &ManifestCache) -> Result<Fetched, LoadRefusal> {
        fetch(&self.settings, &self.lookup, policy, manifests).await
    }

    /// Compiles a component, and blocks until the compiler has ended.
    ///
    /// With a live cluster this process holds credentials, so a tenant's component goes to its namespace's workers.
    pub(crate) fn compile(
        &self,
        declared: &Declared,
        wasm: &[u8],
        limits: CompileLimits,
    ) -> Result<Plugin, LoadRefusal> {
        let loaded = match (&declared.id.namespace, &self.lookup) {
            (Some(namespace), Lookup::Cluster(_)) => self.sandbox.load_for_tenant(namespace, wasm, limits),
            _ => self.sandbox.load(wasm, limits),
        };
        loaded.map_err(|error| match error {
            LoadError::Invalid(_) => Reason::InvalidComponent.at_source(error.to_string()),
            LoadError::TooCostly(_) | LoadError::NoRoom(_) => Reason::TooCostly.at_source(error.to_string()),
            LoadError::Unconfined(_) => Reason::NotConfined.because(Problem::new(error.to_string())),
            LoadError::Host(_) => Reason::Unavailable.at_source(error.to_string()),
        })
    }
}

/// Has the plugin check its arguments, and builds the `Policy`. This blocks, and needs a stack of 2 MiB. `manifest` is
/// the digest of the OCI manifest, if there is one.
pub fn validate(
    Admitted { declared, spec, setup }: &Admitted,
    plugin: &Plugin,
    role: Role,
    manifest: Option<&str>,
) -> Result<Arc<Policy>, RefusedVersion> {
    let plugin = plugin.validate(setup).map_err(|failure| {
        let (reason, field) = match failure.kind {
            FailureKind::Host(_) | FailureKind::Worker(_) => (Reason::Unavailable, "spec.source"),
            FailureKind::Reported(_) | FailureKind::Arguments(_) => (Reason::ValidationFailed, "spec.args"),
            FailureKind::NeedsKind(_) => (Reason::ValidationFailed, "spec.kinds"),
            FailureKind::NeedsNodeField(_) => (Reason::Forbidden, "spec"),
            FailureKind::OutOfFuel(_) | FailureKind::OutOfTime(_) | FailureKind::OutOfMemory { .. } => {
                (Reason::ValidationFailed, "spec.budget")
            }
            _ => (Reason::ValidationFailed, "spec.source"),
        };
        let refusal = reason.because(Problem::at(field, format!("when the plugin was checked, it {failure}")));
        // Arguments that are refused may still show that the plugin would only have scored.
        let described = plugin.described(setup);
        let has_only_score = !Hook::ALL.into_iter().any(|hook| hook.is_rule() && plugin.exports(hook));
        RefusedVersion { refusal, only_scores: Some(described.map_or(has_only_score, |plugin| plugin.only_scores())) }
    })?;
    Ok(Arc::new(Policy {
        scope: Scope { namespace: declared.id.namespace.clone(), selector: spec.selector.clone() },
        weight: spec.weight,
        shadow: spec.shadow,
        on_failure: spec.on_failure,
        is_candidate: role == Role::Candidate,
        provenance: Provenance {
            generation: Some(declared.generation).filter(|_| declared.file.is_none()),
            reference: declared.reference(manifest),
        },
        ..Policy::new(declared.id.to_string(), plugin, setup.clone())
    }))
}
