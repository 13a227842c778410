//! Runs one attempt to put one version of a policy in force.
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

use super::compiler::Compiler;
use super::last_good::{ClusterStore, DiskStore, Location, Staged, StoredVersion, Stores};
use super::trial::{Trial, Trials};
use crate::candidate::Role;
use crate::load::PolicyLoader;
use crate::object::{Declared, Spec};
use crate::oci::ManifestCache;
use crate::readiness::RefusedVersion;
use crate::refusal::Reason;
use crate::reported::{FailedTrial, PastVersion};
use crate::source::Source;
use crate::spec::read_spec;
use crate::version::Version;

/// How long pods wait for the declared version before the last good one from before a restart stands in, or, if the
/// failure policy allows it, they go on without any.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// Pods wait for a first version, and no earlier version needs protecting, so after this long it goes into force
/// untried.
const FIRST_TRIAL_TIMEOUT: Duration = Duration::from_secs(10);

/// The input of an attempt.
pub struct Job {
    /// The loader, with the present settings.
    pub loader: PolicyLoader,
    pub declared: Declared,
    pub role: Role,
    pub manifests: ManifestCache,
    /// The version in force, unless the settings have changed its grants.
    pub in_force: Option<Version>,
    /// A version whose component needs no fetching: the one in force if its grants have changed, or else the candidate
    /// that is being promoted.
    pub loaded_earlier: Option<Version>,
    /// The newest version that the status says was in force.
    pub reported: Option<PastVersion>,
    pub failed_trial: Option<FailedTrial>,
    /// No version has ever been enforced, and there is a status in which to say that this one is over its budget.
    pub is_first: bool,
}

/// What an attempt reports to the controller.
pub enum Outcome {
    /// The version has loaded. The string is a warning from its trial.
    Loaded(Version, Staged, Option<String>),
    /// The last good version from before a restart has loaded. The attempt goes on.
    Restored(Version),
    /// The grace period is over. The attempt goes on.
    Overdue,
    /// The version has failed its trial. `Refused` follows.
    FailedTrial(FailedTrial),
    Refused(RefusedVersion),
}

/// Runs attempts, and holds the stores, compiler and trials that they share.
pub struct AttemptRunner {
    pub stores: Stores,
    compiler: Arc<Compiler>,
    trials: Trials,
}

impl AttemptRunner {
    pub fn new(disk: DiskStore, in_cluster: Option<ClusterStore>, trials: Trials, can_reserve: bool) -> Self {
        let disk = Arc::new(disk);
        Self {
            compiler: Arc::new(Compiler::new(disk.clone(), can_reserve)),
            stores: Stores { disk, in_cluster },
            trials,
        }
    }

    /// Runs one attempt, whose last report is `Loaded` or `Refused`. If no version is in force, `Restored` may come
    /// first.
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
            let verdict = self.run_trial(job, &version, last_good.clone()).await;
            if let Err(RefusedVersion { refusal, .. }) = &verdict
                && refusal.reason == Reason::FailedTrial
            {
                let why = refusal.problem.text.clone();
                report(Outcome::FailedTrial(FailedTrial { revision: version.revision.clone(), why })).await;
            }
            Ok(Outcome::Loaded(version, staged, verdict?))
        });
        let overdue = async {
            tokio::time::sleep(GRACE_PERIOD).await;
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

    async fn load(&self, job: &Job) -> Result<(Version, Staged), RefusedVersion> {
        let Job { loader, declared, role, manifests, .. } = job;
        let admitted = loader.admit(declared)?;
        let (queues, party) = self.compiler.queues(declared);
        let is_remote = admitted.spec.source.is_on_server();
        let fetch = || async {
            let permit = queues.fetch(is_remote).enter(party).await;
            loader.lookup.check_kinds(&admitted.spec.kinds).await?;
            if let Some(stored) = self.reusable_download(job, &admitted.spec).await.filter(|_| is_remote)
                && let Ok(fetched) = self.stores.fetch(&stored, loader).await
            {
                return Ok((fetched, permit));
            }
            Ok((loader.fetch(&admitted, manifests).await?, permit))
        };
        self.compiler.compile(loader, &admitted, *role, fetch).await
    }

    /// Finds a stored component that makes a download needless: one that is loaded under the same spec, or on disk
    /// under the same pinned source. A promoted candidate thus keeps its component, even if its tag has moved.
    async fn reusable_download(&self, job: &Job, spec: &Spec) -> Option<StoredVersion> {
        if let Some(version) = job.loaded_earlier.as_ref().filter(|version| version.declared.body == job.declared.body)
        {
            return Some(StoredVersion::loaded(version));
        }
        let is_pinned = match &spec.source {
            Source::Https(_) => true,
            Source::Oci(reference) => reference.is_pinned(),
            _ => false,
        };
        if !is_pinned {
            return None;
        }
        let stored = self.stores.on_disk(&job.declared).await?;
        let earlier = read_spec(&stored.header.declared).ok()?;
        let is_same =
            earlier.source == spec.source && earlier.digest == spec.digest && earlier.pull_secret == spec.pull_secret;
        is_same.then_some(stored)
    }

    /// Loads the newest last good version that is still available and that the present settings allow.
    async fn restore(&self, job: &Job) -> Option<Version> {
        let own =
            job.loaded_earlier.as_ref().filter(|version| version.policy.is_candidate == (job.role == Role::Candidate));
        let mut found = Vec::from_iter(own.map(StoredVersion::loaded));
        if job.role == Role::Stable {
            found.extend(self.stores.find(&job.declared, job.reported.as_ref()).await);
            // A standby's trial uses other pods, so it may have stored a version that the leader's trial refused.
            found.retain(|stored| {
                job.failed_trial.as_ref().is_none_or(|failed| failed.revision != stored.header.revision())
            });
        }
        let (queues, party) = self.compiler.queues(&job.declared);
        for stored in &found {
            let Ok(admitted) = job.loader.admit(&stored.header.declared) else { continue };
            let is_remote = matches!(stored.location, Location::Source(_)) && admitted.spec.source.is_on_server();
            let fetch = || async {
                let permit = queues.fetch(is_remote).enter(party).await;
                Ok((self.stores.fetch(stored, &job.loader).await?, permit))
            };
            if let Ok((version, _)) = self.compiler.compile(&job.loader, &admitted, job.role, fetch).await {
                return Some(version);
            }
        }
        None
    }

    /// Runs the version's trial if it needs one, and returns the trial's warning.
    ///
    /// A shadow changes nothing, and the stable version decides where a candidate fails, so neither needs a trial. Nor
    /// does an update that keeps the component, arguments, grants and budget, or one whose last good version is lost.
    async fn run_trial(
        &self,
        job: &Job,
        version: &Version,
        last_good: impl Future<Output = Option<Version>>,
    ) -> Result<Option<String>, RefusedVersion> {
        // A version that has been in force gets no second trial, so a restart or a new replica cannot refuse it.
        let was_in_force = job.reported.as_ref().is_some_and(|reported| reported.revision == version.revision);
        if job.role == Role::Candidate || version.policy.shadow || was_in_force {
            return Ok(None);
        }
        let new = version.policy.clone();
        let trial = match last_good.await.map(|version| version.policy).filter(|old| !old.shadow) {
            Some(old) if old.plugin.digest() == new.plugin.digest() && old.setup == new.setup => return Ok(None),
            Some(old) => Trial::Update { old },
            None if job.is_first && Trial::can_measure(&new) => {
                Trial::First { greatest_budget: job.loader.settings.greatest_budget(&job.declared) }
            }
            None => return Ok(None),
        };
        let (queues, party) = self.compiler.queues(&job.declared);
        let only_scores = Some(new.plugin.only_scores());
        // A failed trial is not repeated: the pod that it failed for may be gone by now.
        if let Some(failed) = job.failed_trial.as_ref().filter(|failed| failed.revision == version.revision) {
            return Err(RefusedVersion {
                refusal: Reason::FailedTrial.because(Problem::at("spec", &failed.why)),
                only_scores,
            });
        }
        let timeout = if matches!(trial, Trial::First { .. }) { FIRST_TRIAL_TIMEOUT } else { Duration::MAX };
        let verdict = self.trials.run(new, trial, job.loader.settings.time_share(), queues.trial.enter(party));
        let verdict = tokio::time::timeout(timeout, verdict).await.unwrap_or(Ok(None));
        verdict.map_err(|refusal| RefusedVersion { refusal, only_scores })
    }
}
