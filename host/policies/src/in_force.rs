//! A live cluster's policies as its scheduler has them, for the commands that only ask what would happen.
//!
//! The scheduler has settings, rights and last good versions that such a command lacks. So where a policy's status is
//! about its present spec, the status says which version runs or why none does. Otherwise the spec is loaded.

use std::sync::Arc;

use serde_json::Value;
use wasched_engine::{Awaited, Policy, PolicySet};
use wasched_manifests::{Document, InputError, Problem};
use wasched_sandbox::printable;

use crate::load::{Chosen, Loading, choose};
use crate::object::Declared;
use crate::quota;
use crate::refusal::{Reason, Refusal};
use crate::reported::{HOLDING_PODS, InForce, READY, Reported};
use crate::standing::{History, Refused, Standing, State, enforcement};

impl Loading {
    /// As [`load_all`](Self::load_all), for a cluster that has other people's policies too. One of the cluster's that
    /// is not in force is given to `warn`, and holds the pods that the scheduler would hold.
    pub async fn load_in_force(
        &self,
        documents: &[Document],
        namespace: &str,
        mut warn: impl FnMut(InputError),
    ) -> Result<PolicySet, InputError> {
        let chosen = choose(documents, namespace)?;
        let over_quota = self.settings.over_quota(chosen.iter().map(|one| &one.declared));
        let mut set = PolicySet::default();
        let mut surplus = Vec::new();
        for Chosen { declared, origin, reported } in &chosen {
            let is_over_quota = over_quota.contains(&declared.id);
            let (state, in_force) = match reported_state(declared, reported) {
                Some(state) => match self.load_reported(declared, reported).await {
                    Ok(in_force) => (state, in_force),
                    Err(problem) => {
                        set.awaited.extend(unknowable(declared, reported, &problem));
                        warn(origin.error(problem));
                        continue;
                    }
                },
                None if is_over_quota => (State::Refused(self.settings.too_many(declared).into()), None),
                None => match self.load(declared).await {
                    Ok(policy) => (State::Ready, Some(policy)),
                    Err(refused) => {
                        (State::Refused(refused), self.load_reported(declared, reported).await.ok().flatten())
                    }
                },
            };
            if let State::Refused(Refused { refusal, .. }) = &state {
                let error = origin.error(refusal.problem.clone());
                if declared.file.is_some() {
                    return Err(error);
                }
                warn(error);
            }
            let standing = Standing {
                declared,
                state: &state,
                in_force: in_force.as_deref(),
                history: &reported.enforced().map_or(History::Never, History::Enforced),
                system_namespaces: reported.exempt_namespaces.as_ref().unwrap_or(&self.system_namespaces),
            };
            if is_over_quota { &mut surplus } else { &mut set.awaited }.extend(standing.awaited());
            set.policies.extend(in_force);
        }
        set.awaited.extend(quota::summarize(surplus));
        Ok(set)
    }

    /// The version that the status says is in force, if it names one.
    async fn load_reported(&self, declared: &Declared, reported: &Reported) -> Result<Option<Arc<Policy>>, Problem> {
        let Some(in_force) = &reported.in_force else { return Ok(None) };
        let cannot = |why: String| {
            let text = format!("the version in force, {}, cannot be loaded here: {why}", in_force.digest);
            Problem::at("status.inForce", text)
        };
        let mut version = version_of(declared, in_force).ok_or_else(|| cannot("its spec is not recorded".into()))?;
        version.body["spec"]["digest"] = in_force.digest.as_str().into();
        self.load(&version).await.map(Some).map_err(|Refused { refusal, .. }| match refusal.reason {
            Reason::Forbidden => cannot(format!("{}; give the scheduler's --policy-settings", refusal.problem)),
            Reason::Unverified => cannot("its source now holds another component, or one that is not signed".into()),
            _ => cannot(refusal.problem.to_string()),
        })
    }
}

/// `None` unless a scheduler has finished with the spec as it stands.
fn reported_state(declared: &Declared, reported: &Reported) -> Option<State> {
    if declared.file.is_some() || reported.observed_generation != Some(declared.generation) {
        return None;
    }
    let ready = reported.condition(READY)?;
    if ready.status == "True" {
        return Some(State::Ready);
    }
    let refusal = Refusal { reason: Reason::from_name(&ready.reason)?, problem: Problem::new(&*ready.message) };
    // Whether the refused component only scores shows in whether the scheduler holds pods for it.
    let only_scores = reported.condition(HOLDING_PODS).map(|holding| holding.status != "True");
    Some(State::Refused(Refused { refusal, only_scores }))
}

fn version_of(declared: &Declared, in_force: &InForce) -> Option<Declared> {
    let mut version = declared.clone();
    match &in_force.spec {
        Some(spec) => version.body["spec"] = serde_json::from_str(spec).ok().filter(Value::is_object)?,
        None if in_force.generation == declared.generation && declared.body["spec"].is_object() => {}
        None => return None,
    }
    Some(version)
}

/// Any answer for the pods of a required policy that cannot be run here would be a guess. Others get only a warning.
fn unknowable(declared: &Declared, reported: &Reported, problem: &Problem) -> Option<Awaited> {
    let in_force = reported.in_force.as_ref()?;
    let version = version_of(declared, in_force).unwrap_or_else(|| declared.clone());
    enforcement(&version, in_force.only_scores()).is_required().then(|| Awaited {
        name: declared.id.to_string(),
        scope: version.scope(),
        exempt_namespaces: Vec::new(),
        why: printable(&problem.to_string()),
    })
}
