//! Replaces a workload's old pods with new ones, as fast as its strategy allows. A new pod is ready once it has a node.

use wasched_cluster::{Key, Store, kind};

use super::api_server::ApiServer;
use super::pod_maker::PodMaker;
use crate::error::InputError;

/// A rollout's strategy: how many pods may be unavailable, or in excess of the workload's number, at one time.
#[derive(Clone, Copy)]
pub(crate) enum Pace {
    /// A Deployment's strategy, in which no new pod is tied to a particular old one.
    Pooled { replicas: usize, max_surge: usize, max_unavailable: usize },
    /// Each old pod goes before the new one in its slot comes.
    OldFirst {
        max_unavailable: usize,
        /// Whether an unready old pod stalls the rollout. If not, such a pod is replaced at once.
        waits_for_old_pods: bool,
    },
    /// Each old pod goes once the new one in its slot is ready.
    NewFirst { max_surge: usize },
}

#[derive(Clone)]
pub(crate) struct OldPod {
    pub key: Key,
    pub slot: usize,
}

/// A pod of the new template that is not ready: it is pending, or the API server refuses it so far.
#[derive(Clone)]
struct Starting {
    key: Key,
    /// The old pod that is deleted once this pod is ready.
    replaces: Option<Key>,
}

#[derive(Clone)]
pub(crate) struct Rollout {
    pub maker: PodMaker,
    pace: Pace,
    /// The old pods that are ready. In this list and the next, the last pod is deleted first.
    ready_old: Vec<OldPod>,
    unready_old: Vec<OldPod>,
    starting: Vec<Starting>,
    /// How many pods have the new template, ready or not.
    new_count: usize,
    /// The first pod that the rollout has made.
    pub first_pod: Option<Key>,
}

impl Rollout {
    /// `old` lists the old pods in the order in which they are to be deleted.
    pub fn new(maker: PodMaker, pace: Pace, mut old: Vec<OldPod>) -> Self {
        old.reverse();
        Self {
            maker,
            pace,
            ready_old: Vec::new(),
            unready_old: old,
            starting: Vec::new(),
            new_count: 0,
            first_pod: None,
        }
    }

    /// Counts a pod of the new template that was made earlier.
    pub fn add_new_pod(&mut self, key: Key) {
        self.new_count += 1;
        self.starting.push(Starting { key, replaces: None });
    }

    /// How many old pods there still are.
    pub fn old_count(&self) -> usize {
        let outlasting = self.starting.iter().filter(|pod| pod.replaces.is_some());
        self.ready_old.len() + self.unready_old.len() + outlasting.count()
    }

    /// Takes the steps that the pods which are now ready allow. Returns whether it took any.
    pub fn advance(&mut self, store: &mut dyn Store, api: &mut ApiServer) -> Result<bool, InputError> {
        let before = (self.old_count(), self.new_count);
        let cluster = store.cluster();
        let is_ready = |key: &Key| cluster.get(kind::POD, key).is_some_and(|pod| api.is_ready(pod));
        self.ready_old.extend(self.unready_old.extract_if(.., |pod| is_ready(&pod.key)));
        let started: Vec<Starting> = self.starting.extract_if(.., |pod| is_ready(&pod.key)).collect();
        started.iter().filter_map(|pod| pod.replaces.as_ref()).for_each(|old| api.delete_pod(store, old));

        match self.pace {
            Pace::Pooled { replicas, max_surge, max_unavailable } => {
                self.scale_old_down(store, api, replicas.saturating_sub(max_unavailable));
                while self.new_count < replicas
                    && self.new_count + self.old_count_in_pool() < replicas.saturating_add(max_surge)
                {
                    self.create(store, api, 0, None)?;
                }
            }
            Pace::OldFirst { max_unavailable, waits_for_old_pods } => {
                while let Some(old) = self.next_old(!waits_for_old_pods, max_unavailable) {
                    api.delete_pod(store, &old.key);
                    self.create(store, api, old.slot, None)?;
                }
            }
            Pace::NewFirst { max_surge } => {
                while let Some(old) = self.next_old(true, max_surge) {
                    self.create(store, api, old.slot, Some(old.key))?;
                }
            }
        }
        Ok((self.old_count(), self.new_count) != before)
    }

    fn old_count_in_pool(&self) -> usize {
        self.ready_old.len() + self.unready_old.len()
    }

    /// Deletes old pods down to `min_available`, unready ones first. Like the Deployment controller, it counts an
    /// unready old pod as if it might still become available.
    fn scale_old_down(&mut self, store: &mut dyn Store, api: &mut ApiServer, min_available: usize) {
        let ready_new = self.new_count - self.starting.len();
        while ready_new + self.old_count_in_pool() > min_available
            && let Some(old) = self.unready_old.pop().or_else(|| self.ready_old.pop())
        {
            api.delete_pod(store, &old.key);
        }
    }

    /// Takes the next old pod to replace. A ready pod is taken only while fewer than `most` slots lack a ready pod.
    fn next_old(&mut self, takes_unready: bool, most: usize) -> Option<OldPod> {
        if takes_unready && !self.unready_old.is_empty() {
            return self.unready_old.pop();
        }
        if self.starting.len() + self.unready_old.len() < most { self.ready_old.pop() } else { None }
    }

    fn create(
        &mut self,
        store: &mut dyn Store,
        api: &mut ApiServer,
        slot: usize,
        replaces: Option<Key>,
    ) -> Result<(), InputError> {
        let key = api.create_pod_of(store, &self.maker, slot)?;
        self.first_pod.get_or_insert_with(|| key.clone());
        self.new_count += 1;
        self.starting.push(Starting { key, replaces });
        Ok(())
    }
}
