//! A workload as the input gives it, and what its controller would do about it.

use serde_json::Value;
use wasched_cluster::Key;

use crate::control_plane::{OldPod, Pace, PodMaker, Source};
use crate::error::Origin;
use crate::identity::Identity;
use crate::kinds::Kind;

/// A workload that has its name and uid.
pub(crate) struct Workload {
    /// `None` for an operator's object.
    pub kind: Option<Kind>,
    pub identity: Identity,
    pub object: Value,
    pub origin: Origin,
    /// Whether the workload comes from a dump or an export, and no manifest updates it.
    pub is_dumped: bool,
    /// The dump's version of the workload, if a manifest updates it.
    pub running: Option<Value>,
}

impl Workload {
    pub fn spec(&self) -> &Value {
        &self.object["spec"]
    }

    /// Where the pod template at the path `field` was written.
    pub fn source(&self, field: &str) -> Source {
        Source { origin: self.origin.clone(), field: field.to_owned(), is_dumped: self.is_dumped }
    }
}

/// What is to be done for one workload, in the order of the fields.
#[derive(Default)]
pub(crate) struct Plan {
    /// The ReplicaSet or the Job that stands between the workload and its pods, to be created or updated.
    pub child: Option<(Kind, Value)>,
    /// The pods that are deleted, and not replaced.
    pub surplus: Vec<Key>,
    pub batches: Vec<Batch>,
    /// Why no pod is made. The text completes the warning "makes no pods, since".
    pub idle_because: Option<&'static str>,
    /// Any other warning about the workload.
    pub note: Option<String>,
}

/// Pods that are made from one template.
pub(crate) struct Batch {
    pub maker: PodMaker,
    /// The slots that get a pod at once.
    pub lacking: Vec<usize>,
    pub update: Option<Update>,
    /// Pods that keep an old template until something else deletes them.
    pub outdated: Vec<OldPod>,
}

/// A rollout that is yet to begin.
pub(crate) struct Update {
    pub pace: Pace,
    /// The old pods, in the order in which they are to be deleted.
    pub old: Vec<OldPod>,
    /// The pods that have the new template already.
    pub current: Vec<Key>,
}

impl Plan {
    pub fn idle(why: &'static str) -> Self {
        Self { idle_because: Some(why), ..Self::default() }
    }

    /// A plan for pods that cannot be simulated. Unlike [`Plan::idle`], it gives a warning in a dump too.
    pub fn unsimulated(why: &str) -> Self {
        Self { note: Some(format!("makes no pods here, since {why}")), ..Self::default() }
    }

    pub fn of(maker: PodMaker, lacking: Vec<usize>) -> Self {
        Self { batches: vec![Batch::new(maker, lacking)], ..Self::default() }
    }

    /// Adds a rollout to the plan, if `update` has old pods.
    pub fn updating(mut self, update: Update) -> Self {
        if let Some(batch) = self.batches.first_mut().filter(|_| !update.old.is_empty()) {
            batch.update = Some(update);
        }
        self
    }

    pub fn has_old_pods(&self) -> bool {
        self.batches.iter().any(|batch| batch.update.is_some() || !batch.outdated.is_empty())
    }

    pub fn pod_count(&self) -> usize {
        self.batches.iter().map(Batch::pod_count).sum()
    }
}

impl Batch {
    pub fn new(maker: PodMaker, lacking: Vec<usize>) -> Self {
        Self { maker, lacking, update: None, outdated: Vec::new() }
    }

    /// The most pods that the batch makes, with its rollout.
    pub fn pod_count(&self) -> usize {
        let later = self.update.as_ref().map_or(0, |update| match update.pace {
            Pace::Pooled { replicas, .. } => replicas.saturating_sub(update.current.len()),
            _ => update.old.len(),
        });
        self.lacking.len() + later
    }

    /// The slot of one pod that the batch makes, to serve as a sample.
    pub fn first_slot(&self) -> Option<usize> {
        self.lacking.first().copied().or_else(|| Some(self.update.as_ref()?.old.first()?.slot))
    }
}
