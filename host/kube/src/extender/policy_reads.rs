//! Decides whether the policy objects were read recently enough to answer a request.
//!
//! kube-scheduler asks about one pod at a time, and a read for each would slow it to some ten pods a second. So a read
//! also serves every pending pod that the watch had shown when the read began.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use wasched_cluster::{Cluster, Object};

use crate::feed::PolicyFeed;

/// How long a read serves the pods that it covers. It bounds the age of the policies for a pod that is tried again.
const VALIDITY: Duration = Duration::from_secs(2);
/// Reads begin at least this far apart.
const INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct PolicyReads {
    under_way: Option<Read>,
    completed: Option<Read>,
}

/// One consistent read of the policy objects.
struct Read {
    began: Instant,
    /// The UIDs of the pods that were known to exist when the read began.
    uids: HashSet<String>,
}

impl PolicyReads {
    pub fn refresh(&mut self, feed: &PolicyFeed) {
        if !feed.is_reading() && self.under_way.is_some() {
            self.completed = self.under_way.take();
        }
    }

    /// Whether the last read is sure to include every policy that was applied before `pod`. The request arrived at
    /// `asked`.
    pub fn cover(&self, pod: &Object, asked: Instant) -> bool {
        let covers =
            |read: &Read| asked <= read.began || asked < read.began + VALIDITY && read.uids.contains(pod.uid());
        self.completed.as_ref().is_some_and(covers)
    }

    /// Asks for a read, unless one is under way or has just begun. `asked` must hold the pod of every waiting request.
    pub fn request<'a>(&mut self, feed: &mut PolicyFeed, cluster: &Cluster, asked: impl Iterator<Item = &'a Object>) {
        let began = Instant::now();
        if self.under_way.is_some() || self.completed.as_ref().is_some_and(|last| began < last.began + INTERVAL) {
            return;
        }
        let mut namespaces = BTreeSet::new();
        let mut uids = HashSet::default();
        let mut include = |pod: &Object| {
            namespaces.insert(pod.key().namespace.clone());
            uids.extend(Some(pod.uid().to_owned()).filter(|uid| !uid.is_empty()));
        };
        asked.for_each(&mut include);
        for pod in cluster.pending_pods().iter().filter(|pod| pod.pod().scheduling_gates.is_empty()) {
            include(pod);
        }
        feed.request_read(namespaces);
        self.under_way = Some(Read { began, uids });
    }
}
