//! Shows the driver the members of a waiting gang that have succeeded.
//!
//! Succeeded members count towards the gang's minimum, but the watch of pods leaves out finished pods. So they are
//! listed when a gang lacks members, and stay in the driver's cluster for as long as the gang has a pending member.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use wasched_cluster::{Cluster, Mark, Object, kind};
use wasched_driver::{GangReport, Observed, WatchEvent};
use wasched_engine::PendingKind;

use super::pod_search::PodSearch;
use crate::api::Api;
use crate::finished::Phases;

/// The search waits this long, because most gangs lack members only while their controller is creating them.
const SEARCH_DELAY: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct SucceededMembers {
    search: PodSearch,
    /// The gangs whose succeeded members the driver has been shown.
    shown: HashSet<Mark>,
    next_sweep: Instant,
}

impl SucceededMembers {
    pub fn new(api: Api) -> Self {
        Self { search: PodSearch::new(api, Phases::Succeeded), shown: HashSet::default(), next_sweep: Instant::now() }
    }

    pub fn note(&mut self, report: &GangReport) {
        match &report.waiting {
            Some(wait) if wait.kind == PendingKind::AwaitsGang => {
                self.search.ask(report.group.mark.clone(), Instant::now() + SEARCH_DELAY);
            }
            _ => self.search.cancel(&report.group.mark),
        }
    }

    /// Returns the events that add succeeded members to the driver's `cluster`, or remove them from it.
    pub fn advance(&mut self, cluster: &Cluster, now: Instant) -> Vec<WatchEvent> {
        let mut events = Vec::new();
        if !self.shown.is_empty() && now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL;
            for mark in self.shown.extract_if(|mark| !has_pending_member(cluster, mark)) {
                replace_succeeded(cluster, &mark, Vec::new(), &mut events);
            }
        }
        for (mark, pods) in self.search.advance(now) {
            if has_pending_member(cluster, &mark) {
                self.shown.extend((!pods.is_empty()).then(|| mark.clone()));
                replace_succeeded(cluster, &mark, pods, &mut events);
            }
        }
        events
    }

    /// When to call [`advance`](Self::advance) at the latest. Also call it when [`changed`](Self::changed) ends.
    pub fn next_work(&self) -> Option<Instant> {
        let sweep = Some(self.next_sweep).filter(|_| !self.shown.is_empty());
        self.search.next_start().into_iter().chain(sweep).min()
    }

    /// Waits for a list to end. This is cancel safe.
    pub async fn changed(&mut self) {
        self.search.changed().await;
    }
}

fn members<'a>(cluster: &'a Cluster, mark: &Mark) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
    cluster.marked_pods(mark).into_iter().map(|slot| cluster.pod(slot))
}

fn has_pending_member(cluster: &Cluster, mark: &Mark) -> bool {
    members(cluster, mark).any(|pod| pod.is_pending())
}

/// Adds the events that make `pods` the gang's succeeded members. An unfinished pod of the same name is never replaced.
fn replace_succeeded(cluster: &Cluster, mark: &Mark, pods: Vec<Observed>, events: &mut Vec<WatchEvent>) {
    let uids: HashSet<&str> = pods.iter().map(|pod| pod.object.uid()).collect();
    let gone = members(cluster, mark).filter(|pod| pod.pod().succeeded && !uids.contains(pod.uid()));
    events.extend(gone.map(|pod| WatchEvent::Deleted(kind::POD.into(), pod.key().clone())));
    let is_new = |pod: &&Observed| {
        let known = cluster.get(kind::POD, pod.object.key());
        known.is_none_or(|known| known.pod().succeeded && known.uid() != pod.object.uid())
    };
    events.extend(pods.iter().filter(is_new).cloned().map(WatchEvent::Applied));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn member(name: &str, uid: &str, phase: &str) -> Observed {
        let metadata = json!({"name": name, "namespace": "ml", "uid": uid, "labels": {"gang": "train"}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": {"phase": phase}});
        Observed::unversioned(Arc::new(Object::from_json(pod).unwrap()))
    }

    #[test]
    fn succeeded_members_come_and_go_once_and_never_touch_a_namesake() {
        let mark = Mark::new("ml", "/metadata/labels/gang", "train").unwrap();
        let mut cluster = Cluster::default();
        cluster.apply(member("a", "new", "Pending").object);
        let mut show = |pods: Vec<Observed>| {
            let mut events = Vec::new();
            replace_succeeded(&cluster, &mark, pods, &mut events);
            let count = events.len();
            events.into_iter().for_each(|event| event.apply_to(&mut cluster));
            (count, Vec::from_iter(cluster.objects(kind::POD).map(|pod| pod.uid())).join(" "))
        };
        let listed = vec![member("a", "old", "Succeeded"), member("b", "done", "Succeeded")];
        assert_eq!(show(listed.clone()), (1, "new done".into()));
        assert_eq!(show(listed), (0, "new done".into()));
        assert_eq!(show(Vec::new()), (1, "new".into()));
    }
}
