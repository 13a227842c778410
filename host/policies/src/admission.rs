//! Admits a policy: checks its spec against the administrator's settings, and works out its grants and budget.

use wasched_cluster::{Access, Key};
use wasched_manifests::Problem;
use wasched_sandbox::{Budget, Setup};

use crate::object::{Declared, Spec};
use crate::problems::Problems;
use crate::refusal::{LoadRefusal, Reason};
use crate::settings::{Settings, TenantLimits};
use crate::source::Source;
use crate::spec::PartialSpec;

/// A version of a policy whose spec is valid and within its limits.
#[derive(Clone, Debug)]
pub struct Admitted {
    pub declared: Declared,
    pub spec: Spec,
    pub setup: Setup,
}

/// Checks a spec, without contacting any server. A refusal lists every invalid field and every exceeded limit.
pub(crate) fn admit(settings: &Settings, declared: &Declared) -> Result<Admitted, LoadRefusal> {
    let mut problems = Problems::default();
    let partial = PartialSpec::read(declared, &mut problems);
    let limits = settings.limits(declared);
    let is_relative = matches!(&partial.source, Some(Source::File(path)) if path.is_relative());
    if is_relative && limits.is_none() && declared.file.is_none() {
        problems.add(Problem::at("spec.source", "a path must be absolute in a cluster's object"));
    }
    let reason = if problems.count() == 0 { Reason::Forbidden } else { Reason::InvalidSpec };
    if let Some(limits) = limits {
        limits.check_source(declared, &partial, &mut problems);
        limits.check_requests(&partial, &mut problems);
    }
    let spec = partial.finish(problems).map_err(|problem| reason.because(problem))?;

    let access = match limits {
        Some(limits) => Access {
            namespace: declared.id.namespace.clone(),
            kinds: spec.kinds.clone(),
            node_fields: Some(limits.node_fields.clone()),
        },
        None => {
            let mut access = Access::default();
            access.kinds.retain(|standard| !spec.kinds.contains(standard));
            access.kinds.extend(spec.kinds.iter().cloned());
            access
        }
    };
    let standard = limits.map_or(Budget::default(), |limits| limits.max_budget);
    let budget = Budget { fuel: spec.fuel.unwrap_or(standard.fuel), memory: spec.memory.unwrap_or(standard.memory) };
    Ok(Admitted { declared: declared.clone(), setup: Setup { args: spec.args.clone(), access, budget }, spec })
}

impl TenantLimits {
    fn check_source(&self, declared: &Declared, partial: &PartialSpec<'_>, problems: &mut Problems) {
        let is_own = |key: &Key| Some(&*key.namespace) == declared.id.namespace.as_deref();
        if partial.pull_secret.as_ref().is_some_and(|secret| !is_own(secret)) {
            problems.add(Problem::at("spec.pullSecret", "must be in the policy's own namespace"));
        }
        let Some(source) = &partial.source else { return };
        let mut refuse =
            |text: &str| problems.add(Problem::invalid("spec.source", declared.body["spec"]["source"].clone(), text));
        match (source, declared.directory()) {
            (Source::Builtin(_), _) => {}
            (Source::ConfigMap(key, _), _) if is_own(key) => {}
            (Source::ConfigMap(..), _) => refuse("the ConfigMap must be in the policy's own namespace"),
            (Source::Oci(reference), _) => {
                if !self.registries.iter().any(|listed| reference.is_under(listed)) {
                    let listed = join_or_none(&self.registries);
                    refuse(&format!("not in a registry that the administrator lists for tenants ({listed})"));
                }
                if !reference.is_pinned() {
                    refuse("a tenant's artifact must be named by digest, as in NAME@sha256:...");
                }
            }
            // A path under the manifest's directory is safe: whoever wrote the manifest could write there too.
            (Source::File(path), Some(directory)) => {
                let stays = match (path.canonicalize(), directory.canonicalize()) {
                    (Ok(path), Ok(directory)) => path.starts_with(directory),
                    _ => path.strip_prefix(directory).is_ok_and(|rest| rest.iter().all(|part| part != "..")),
                };
                if !stays {
                    refuse("a tenant's component must be in or under the directory of its policy's file");
                }
            }
            (Source::File(_) | Source::Https(_), _) => {
                refuse("a tenant's component must come from a ConfigMap or a listed registry, or be built in");
            }
        }
    }

    fn check_requests(&self, partial: &PartialSpec<'_>, problems: &mut Problems) {
        let amounts = [
            ("spec.weight", partial.weight.map(u64::from), u64::from(self.max_weight)),
            ("spec.budget.fuel", partial.fuel, self.max_budget.fuel),
            ("spec.budget.memory", partial.memory.map(|bytes| bytes as u64), self.max_budget.memory as u64),
        ];
        for (field, wanted, max) in amounts.into_iter().filter(|(_, wanted, max)| *wanted > Some(*max)) {
            problems.add(Problem::invalid(field, wanted, format!("the administrator allows tenants at most {max}")));
        }
        let rule =
            format!("not among the kinds that the administrator lets tenants read ({})", join_or_none(&self.kinds));
        for (field, _) in partial.kinds.iter().filter(|(_, kind)| !self.kinds.contains(kind)) {
            problems.add(field.invalid(&rule));
        }
    }
}

fn join_or_none(list: &[String]) -> String {
    if list.is_empty() { "none".into() } else { list.join(", ") }
}
