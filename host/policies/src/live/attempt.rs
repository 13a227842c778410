//! One attempt to put one version of a policy in force.
//!
//! ```text
//! admit -> fetch -> compile -> trial, against the version in force or the last good one -> Loaded or Refused
//!   \-> after two seconds, or before a trial or a refusal: restore the last good version -> Restored
//! ```

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use wasched_manifests::Problem;

use super::compiling::Compiler;
use super::last_good::{ClusterStore, DiskStore, Kept, Place, Staged, Stores};
use super::trial::{Trial, Trials};
use crate::candidate::Role;
use crate::load::Loading;
use crate::object::{Declared, Spec};
use crate::oci::ManifestCache;
use crate::refusal::Reason;
use crate::reported::{FailedTrial, PastVersion};
use crate::source::Source;
use crate::standing::Refused;
use crate::version::Version;

/// How long pods wait for the declared version before the last good one from before a restart stands in, or, if the
/// failure policy allows it, they go on without any.
const HEAD_START: Duration = Duration::from_secs(2);
/// Pods wait for a first version, and its trial guards no other. So after this long it goes into force untried.
const FIRST_TRIAL_PATIENCE: Duration = Duration::from_secs(10);

/// What an attempt starts from.
pub struct Job {
    /// With the settings as they are now.
    pub loading: Loading,
    pub declared: Declared,
    pub role: Role,
    pub manifests: ManifestCache,
    /// The version in force, if it is in line with the settings.
    pub in_force: Option<Version>,
    /// A version in force that is not, or the candidate that is being promoted. Its component needs no fetching.
    pub loaded_earlier: Option<Version>,
    /// The newest version that the status says was in force.
    pub reported: Option<PastVersion>,
    pub failed_trial: Option<FailedTrial>,
    /// No version has ever been enforced, and there is a status in which to say that this one is over its budget.
    pub is_first: bool,
}

pub enum Outcome {
    /// With a warning from its trial.
    Loaded(Version, Staged, Option<String>),
    /// The last good version from before a restart. The attempt goes on.
    Restored(Version),
    /// The head start is over. The attempt goes on.
    Overdue,
    /// `Refused` follows.
    FailedTrial(FailedTrial),
    Refused(Refused),
}

pub struct Loader {
    pub stores: Stores,
    compiler: Arc<Compiler>,
    trials: Trials,
}

impl Loader {
    pub fn new(disk: DiskStore, in_cluster: Option<ClusterStore>, trials: Trials, can_reserve: bool) -> Self {
        let disk = Arc::new(disk);
        Self {
            compiler: Arc::new(Compiler::new(disk.clone(), can_reserve)),
            stores: Stores { disk, in_cluster },
            trials,
        }
    }

    /// Ends by reporting `Loaded` or `Refused`. Without a version in force it may report `Restored` before that.
    pub async fn attempt<F: Future<Output = ()> + Send>(&self, job: &Job, report: &(impl Fn(Outcome) -> F + Sync)) {
        let last_good = async {
            if job.in_force.is_some() {
                return job.in_force.clone();
            }
            let restored = self.restore(job).await?;
            report(Outcome::Restored(restored.clone())).await;
            Some(restored)
        };
        let last_good = last_good.boxed().shared();
        let mut load = pin!(async {
            let (version, staged) = self.load(job).await?;
            let verdict = self.try_out(job, &version, last_good.clone()).await;
            if let Err(Refused { refusal, .. }) = &verdict
                && refusal.reason == Reason::FailedTrial
            {
                let why = refusal.problem.text.clone();
                report(Outcome::FailedTrial(FailedTrial { revision: version.revision.clone(), why })).await;
            }
            Ok(Outcome::Loaded(version, staged, verdict?))
        });
        let overdue = async {
            tokio::time::sleep(HEAD_START).await;
            last_good.clone().await;
            report(Outcome::Overdue).await;
            std::future::pending().await
        };
        let loaded = tokio::select! {
            loaded = &mut load => loaded,
            never = overdue => never,
        };
        // A refusal may release the pods that wait, so the last good version has to be there first.
        if loaded.is_err() {
            last_good.clone().await;
        }
        report(loaded.unwrap_or_else(Outcome::Refused)).await;
    }

    async fn load(&self, job: &Job) -> Result<(Version, Staged), Refused> {
        let Job { loading, declared, role, manifests, .. } = job;
        let admitted = loading.admit(declared)?;
        let (lanes, party) = self.compiler.lanes(declared);
        let is_far = admitted.spec.source.is_on_server();
        let fetch = || async {
            let turn = if is_far { &lanes.far } else { &lanes.near }.enter(party).await;
            loading.lookup.check_kinds(&admitted.spec.kinds).await?;
            if let Some(kept) = self.same_download(job, &admitted.spec).await.filter(|_| is_far)
                && let Ok(fetched) = self.stores.fetch(&kept, loading).await
            {
                return Ok((fetched, turn));
            }
            Ok((loading.fetch(&admitted, manifests).await?, turn))
        };
        self.compiler.compile(loading, &admitted, *role, fetch).await
    }

    /// A version whose component stands for what a server would give. A promoted candidate keeps the component that it
    /// was tried with, even if its tag has moved since.
    async fn same_download(&self, job: &Job, spec: &Spec) -> Option<Kept> {
        if let Some(version) = job.loaded_earlier.as_ref().filter(|version| version.declared.body == job.declared.body)
        {
            return Some(Kept::loaded(version));
        }
        let is_pinned =
            matches!(&spec.source, Source::Https(_)) || matches!(&spec.source, Source::Oci(name) if name.is_pinned());
        let kept = if is_pinned { self.stores.on_disk(&job.declared).await? } else { return None };
        let earlier = kept.header.declared.spec().ok()?;
        (earlier.source == spec.source && earlier.digest == spec.digest && earlier.pull_secret == spec.pull_secret)
            .then_some(kept)
    }

    /// The newest version that was good, that can be had, and that today's settings let in.
    async fn restore(&self, job: &Job) -> Option<Version> {
        let own =
            job.loaded_earlier.as_ref().filter(|version| version.policy.is_candidate == (job.role == Role::Candidate));
        let mut found = Vec::from_iter(own.map(Kept::loaded));
        if job.role == Role::Stable {
            found.extend(self.stores.find(&job.declared, job.reported.as_ref()).await);
            // A standby's trial has other pods, and may have let in what the leader's has refused.
            found.retain(|kept| {
                job.failed_trial.as_ref().is_none_or(|failed| failed.revision != kept.header.revision())
            });
        }
        let (lanes, party) = self.compiler.lanes(&job.declared);
        for kept in &found {
            let Ok(admitted) = job.loading.admit(&kept.header.declared) else { continue };
            let is_far = matches!(kept.place, Place::Source(_)) && admitted.spec.source.is_on_server();
            let fetch = || async {
                let turn = if is_far { &lanes.far } else { &lanes.near }.enter(party).await;
                Ok((self.stores.fetch(kept, &job.loading).await?, turn))
            };
            if let Ok((version, _)) = self.compiler.compile(&job.loading, &admitted, job.role, fetch).await {
                return Some(version);
            }
        }
        None
    }

    /// A shadow changes nothing, and the stable version answers where a candidate fails, so neither needs a trial.
    async fn try_out(
        &self,
        job: &Job,
        version: &Version,
        last_good: impl Future<Output = Option<Version>>,
    ) -> Result<Option<String>, Refused> {
        // Then a restart, or a replica that comes later, cannot refuse what the leader has put in force.
        let was_in_force = job.reported.as_ref().is_some_and(|reported| reported.revision == version.revision);
        if job.role == Role::Candidate || version.policy.shadow || was_in_force {
            return Ok(None);
        }
        let new = version.policy.clone();
        let trial = match last_good.await.map(|version| version.policy).filter(|old| !old.shadow) {
            Some(old) if old.plugin.digest() == new.plugin.digest() && old.setup == new.setup => return Ok(None),
            Some(old) => Trial::Update { old },
            None if job.is_first && Trial::can_measure(&new) => {
                Trial::First { greatest_budget: job.loading.settings.greatest_budget(&job.declared) }
            }
            None => return Ok(None),
        };
        let (lanes, party) = self.compiler.lanes(&job.declared);
        let only_scores = Some(new.plugin.only_scores());
        // The pod that it failed for may be gone, and after a restart nothing remembers that pod.
        if let Some(failed) = job.failed_trial.as_ref().filter(|failed| failed.revision == version.revision) {
            return Err(Refused {
                refusal: Reason::FailedTrial.because(Problem::at("spec", &failed.why)),
                only_scores,
            });
        }
        let patience = if matches!(trial, Trial::First { .. }) { FIRST_TRIAL_PATIENCE } else { Duration::MAX };
        let verdict = self.trials.run(new, trial, job.loading.settings.time_share(), lanes.trial.enter(party));
        let verdict = tokio::time::timeout(patience, verdict).await.unwrap_or(Ok(None));
        verdict.map_err(|refusal| Refused { refusal, only_scores })
    }
}
