//! Loads a live cluster's policies as its scheduler has them, for commands such as `explain` and `capacity`.
//!
//! The scheduler has settings, rights and last good versions that such a command lacks. So where a policy's status is
//! about its present spec, the status says which version runs or why none does. Otherwise the spec is loaded.

use std::sync::Arc;

use wasched_engine::{Awaited, Candidate, Policy, PolicySet, Share};
use wasched_manifests::{Document, InputError, Problem};
use wasched_sandbox::printable;

use crate::candidate::{Role, read_candidate};
use crate::load::{ChosenDocument, PolicyLoader, choose};
use crate::object::Declared;
use crate::quota::{self, over_quota, quota_refusal};
use crate::readiness::{EnforcementHistory, LoadState, Readiness, RefusedVersion, enforcement};
use crate::refusal::{LoadRefusal, Reason};
use crate::reported::{HOLDING_PODS, READY, ReportedStatus};

/// Like [`PolicyLoader::load_all`], but a cluster's policy that cannot be loaded is no error, since it may be
/// somebody else's. It is passed to `warn`, and holds the pods that the scheduler would hold.
pub async fn load_in_force(
    loader: &PolicyLoader,
    documents: &[Document],
    namespace: &str,
    mut warn: impl FnMut(InputError),
) -> Result<PolicySet, InputError> {
    let chosen = choose(documents, namespace)?;
    let over_quota = over_quota(&loader.settings, chosen.iter().map(|one| &one.declared));
    let mut set = PolicySet::default();
    let mut surplus = Vec::new();
    for ChosenDocument { declared: whole, origin, reported } in &chosen {
        let declared = &whole.stable();
        let is_over_quota = over_quota.contains(&declared.id);
        let (state, in_force) = match reported_state(declared, reported) {
            Some(state) => match load_reported(loader, declared, reported).await {
                Ok(in_force) => (state, in_force),
                Err(problem) => {
                    set.awaited.extend(await_unloadable(declared, reported, &problem));
                    warn(origin.error(problem));
                    continue;
                }
            },
            None if is_over_quota => (LoadState::Refused(quota_refusal(&loader.settings, declared).into()), None),
            None => match loader.load(declared, Role::Stable).await {
                Ok(policy) => (LoadState::Ready, Some(policy)),
                Err(refused) => {
                    (LoadState::Refused(refused), load_reported(loader, declared, reported).await.ok().flatten())
                }
            },
        };
        if let LoadState::Refused(RefusedVersion { refusal, .. }) = &state {
            let error = origin.error(refusal.problem.clone());
            if declared.file.is_some() {
                return Err(error);
            }
            warn(error);
        }
        let readiness = Readiness {
            declared,
            state: &state,
            in_force: in_force.as_deref(),
            history: &reported.enforced().map_or(EnforcementHistory::Never, EnforcementHistory::Enforced),
            system_namespaces: reported.exempt_namespaces.as_ref().unwrap_or(&loader.system_namespaces),
        };
        if is_over_quota {
            surplus.extend(readiness.awaited());
        } else {
            set.awaited.extend(readiness.awaited());
        }
        if let Some(stable) = &in_force {
            match load_running_candidate(loader, whole, reported, stable).await {
                Ok(candidate) => set.candidates.extend(candidate),
                Err(problem) if declared.file.is_some() => return Err(origin.error(problem)),
                Err(problem) => {
                    set.awaited.extend(await_unloadable_share(stable, reported, &problem));
                    warn(origin.error(problem));
                }
            }
        }
        set.policies.extend(in_force);
    }
    set.awaited.extend(quota::summarize(surplus));
    Ok(set)
}

/// Loads the candidate that the status says is in force, or the declared one if the status is out of date.
async fn load_running_candidate(
    loader: &PolicyLoader,
    declared: &Declared,
    reported: &ReportedStatus,
    stable: &Arc<Policy>,
) -> Result<Option<Candidate>, Problem> {
    if reported_state(declared, reported).is_none() {
        return loader.load_candidate(declared, stable, None).await;
    }
    let Some(running) = &reported.candidate else { return Ok(None) };
    let Some(Ok((promoted, _))) = read_candidate(declared) else { return Ok(None) };
    if promoted.revision(&running.digest) != running.revision {
        return Err(Problem::at("status.candidate", "an earlier candidate is running, whose spec is not recorded"));
    }
    let candidate = loader.load_candidate(declared, stable, Some(running)).await?;
    Ok(candidate.map(|candidate| Candidate { share: Share(running.percent), ..candidate }))
}

/// Loads the version in `status.inForce`, if there is one.
async fn load_reported(
    loader: &PolicyLoader,
    declared: &Declared,
    reported: &ReportedStatus,
) -> Result<Option<Arc<Policy>>, Problem> {
    let Some(in_force) = &reported.in_force else { return Ok(None) };
    let cannot = |why: String| {
        let text = format!("the version in force, {}, cannot be loaded here: {why}", in_force.digest);
        Problem::at("status.inForce", text)
    };
    let version = in_force.version_of(declared).ok_or_else(|| cannot("its spec is not recorded".into()))?;
    let pinned = version.pinned(&in_force.digest, None);
    let refusal = match loader.load(&pinned, Role::Stable).await {
        Ok(policy) => return Ok(Some(policy)),
        Err(refused) => refused.refusal,
    };
    Err(cannot(match refusal.reason {
        Reason::Forbidden => format!("{}; give the scheduler's --policy-settings", refusal.problem),
        Reason::Unverified => "its source now holds another component, or one that is not signed".into(),
        _ => refusal.problem.to_string(),
    }))
}

/// The state according to the status. Returns `None` unless a scheduler has loaded or refused the present spec.
fn reported_state(declared: &Declared, reported: &ReportedStatus) -> Option<LoadState> {
    if declared.file.is_some() || reported.observed_generation != Some(declared.generation) {
        return None;
    }
    let ready = reported.condition(READY)?;
    if ready.status == "True" {
        return Some(LoadState::Ready);
    }
    let refusal = LoadRefusal { reason: Reason::from_name(&ready.reason)?, problem: Problem::new(&*ready.message) };
    // Whether the refused component only scores shows in whether the scheduler holds pods for it.
    let only_scores = reported.condition(HOLDING_PODS).map(|holding| holding.status != "True");
    Some(LoadState::Refused(RefusedVersion { refusal, only_scores }))
}

/// Holds the pods of a required policy that is in force but cannot be loaded here, since any answer for them would be a
/// guess. A policy that is not required holds none.
fn await_unloadable(declared: &Declared, reported: &ReportedStatus, problem: &Problem) -> Option<Awaited> {
    let in_force = reported.in_force.as_ref()?;
    let version = in_force.version_of(declared).unwrap_or_else(|| declared.clone());
    enforcement(&version, in_force.only_scores())
        .is_required()
        .then(|| Awaited::new(declared.id.to_string(), version.scope(), printable(&problem.to_string())))
}

/// Like [`await_unloadable`], for the pods in a candidate's share.
fn await_unloadable_share(stable: &Policy, reported: &ReportedStatus, problem: &Problem) -> Option<Awaited> {
    let share = Share(reported.candidate.as_ref()?.percent);
    let awaited = Awaited::new(stable.name.clone(), stable.scope.clone(), printable(&problem.to_string()));
    stable.enforcement().is_required().then_some(Awaited { share: Some(share), ..awaited })
}
