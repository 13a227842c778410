//! The history of one pod's preemptions, which limits where it may preempt next.
//!
//! Another scheduler knows nothing of our nominations, and may give a victim's room to the victim's own replacement.
//! Without a limit, the pod would evict replacements for ever and never run.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Cluster, Object, kind};
use wasched_engine::{Backoff, Spared};

use crate::time::Uptime;

/// A second try on one node is fair, as a more urgent pod may have taken the room. A third is a loop.
const MAX_PER_NODE: usize = 2;
const MAX_IN_ALL: usize = 3;
/// After a pause the pod gets one more try, and the next pause is twice as long.
const PAUSE: Backoff = Backoff { first: Duration::from_mins(15), longest: Duration::from_hours(4) };
/// How long a node is spared after the API server has denied the deletion of a victim there.
const DENIAL_PAUSE: Duration = Duration::from_secs(5 * 60);
/// This many errors in a row count as a denial, because a webhook that is down answers 500 for as long as it is down.
const MAX_FAILURES: u32 = 3;

#[derive(Default)]
pub struct PreemptionRecord {
    /// The node of each preemption since the last pause. The pod is still pending, so none has led to its binding.
    nodes: Vec<String>,
    /// When the last preemption began.
    last: Option<Uptime>,
    /// How many pauses the pod has been through.
    pauses: u32,
    /// The nodes on which a deletion was denied, with the end of each one's pause.
    denials: Vec<(String, Uptime)>,
    /// How many preemptions in a row have failed to delete a victim.
    failures: u32,
    /// The victims of cancelled preemptions whose deletion got no clear answer, each with its node.
    unconfirmed: Vec<(String, Arc<Object>)>,
}

impl PreemptionRecord {
    pub fn begin(&mut self, node: &str, now: Uptime) {
        self.nodes.push(node.to_owned());
        self.last = Some(now);
    }

    /// Stops counting the last preemption on `node`, which is not known to have deleted any pod. It counts again if one
    /// of `unconfirmed` leaves.
    pub fn cancel(&mut self, node: &str, unconfirmed: impl IntoIterator<Item = Arc<Object>>) {
        if let Some(index) = self.nodes.iter().rposition(|earlier| earlier == node) {
            self.nodes.remove(index);
        }
        for victim in unconfirmed {
            self.forget_unconfirmed(&victim);
            self.unconfirmed.push((node.to_owned(), victim));
        }
    }

    /// Forgets an unconfirmed victim, because a later preemption accounts for it.
    pub fn forget_unconfirmed(&mut self, victim: &Object) {
        self.unconfirmed.retain(|(_, earlier)| earlier.uid() != victim.uid());
    }

    /// Counts the deletions that got no clear answer, and that `cluster` now shows to have happened.
    pub fn confirm(&mut self, cluster: &Cluster, now: Uptime) {
        let confirmed = Vec::from_iter(self.unconfirmed.extract_if(.., |(_, victim)| has_left(cluster, victim)));
        for (node, _) in &confirmed {
            self.begin(node, now);
        }
    }

    pub fn succeeded(&mut self) {
        self.failures = 0;
    }

    /// Records that a deletion on `node` has failed for a reason that may be temporary.
    pub fn failed(&mut self, node: &str, now: Uptime) {
        self.failures += 1;
        if self.failures >= MAX_FAILURES {
            self.denied(node, now);
        }
    }

    pub fn denied(&mut self, node: &str, now: Uptime) {
        self.failures = 0;
        self.denials.push((node.to_owned(), now + DENIAL_PAUSE));
    }

    /// Ends the pauses that are over, and returns the nodes on which the pod may not preempt, with the reasons.
    pub fn spared(&mut self, now: Uptime) -> Spared {
        let pause = PAUSE.after(self.pauses.saturating_add(1));
        if self.last.take_if(|last| now >= *last + pause).is_some() {
            self.pauses += u32::from(self.nodes.len() >= self.allowance().min(MAX_PER_NODE));
            self.nodes.clear();
        }
        self.denials.retain(|(_, until)| now < *until);

        let outcome = "other pods took the room, as they do when another scheduler places the victims' replacements";
        let minutes = pause.as_secs() / 60;
        if self.nodes.len() >= self.allowance() {
            return Spared::Everywhere(format!(
                "paused for {minutes} minutes, because pods were evicted for this one in vain: {outcome}"
            ));
        }
        let mut spared = Vec::new();
        for (node, _) in &self.denials {
            spared.push((node.clone(), format!("the API server refused to delete a victim on node {node}")));
        }
        if let Some(node) = self.nodes.iter().find(|node| self.count_on(node) >= MAX_PER_NODE) {
            let why =
                format!("node {node} is left alone for {minutes} minutes after two evictions in vain ({outcome})");
            spared.push((node.clone(), why));
        }
        if spared.is_empty() { Spared::Nowhere } else { Spared::Nodes(spared) }
    }

    fn allowance(&self) -> usize {
        if self.pauses == 0 { MAX_IN_ALL } else { 1 }
    }

    fn count_on(&self, node: &str) -> usize {
        self.nodes.iter().filter(|other| *other == node).count()
    }
}

/// Whether the victim is gone or terminating.
fn has_left(cluster: &Cluster, victim: &Object) -> bool {
    cluster.get(kind::POD, victim.key()).is_none_or(|shown| shown.uid() != victim.uid() || shown.is_terminating())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(spared: Spared) -> Vec<String> {
        match spared {
            Spared::Nowhere => Vec::new(),
            Spared::Nodes(nodes) => nodes.into_iter().map(|(name, _)| name).collect(),
            Spared::Everywhere(_) => vec!["*".into()],
        }
    }

    #[test]
    fn a_node_gets_two_tries_the_cluster_three_and_each_doubling_pause_one_more() {
        let mut record = PreemptionRecord::default();
        let mut now = Uptime::ZERO;
        for (node, spared) in [("a", vec![]), ("a", vec!["a"]), ("b", vec!["*"])] {
            record.begin(node, now);
            assert_eq!(names(record.spared(now)), spared);
        }
        for minutes in [15, 30, 60, 120, 240, 240] {
            now += Duration::from_secs(60 * minutes);
            assert_eq!(names(record.spared(now - Duration::from_secs(1))), ["*"]);
            assert_eq!(record.spared(now), Spared::Nowhere);
            record.begin("a", now);
        }
    }

    #[test]
    fn a_deletion_without_a_clear_answer_counts_once_the_victim_has_left() {
        let victim = Arc::new(Object::placeholder_pod());
        let mut cluster = Cluster::default();
        cluster.apply(victim.clone());
        let mut record = PreemptionRecord::default();
        let now = Uptime::ZERO;
        record.begin("a", now);
        for _ in 0..3 {
            record.begin("a", now);
            record.cancel("a", [victim.clone()]);
            record.confirm(&cluster, now);
        }
        assert_eq!(record.spared(now), Spared::Nowhere);

        cluster.remove(kind::POD, victim.key());
        record.confirm(&cluster, now);
        assert_eq!(names(record.spared(now)), ["a"]);
    }

    #[test]
    fn a_denied_deletion_spares_its_node_for_a_while_and_uses_up_no_try() {
        let mut record = PreemptionRecord::default();
        let now = Uptime::ZERO;
        for node in ["a", "b", "c"] {
            record.begin(node, now);
            record.cancel(node, []);
            record.denied(node, now);
        }
        assert_eq!(names(record.spared(now)), ["a", "b", "c"]);
        assert_eq!(record.spared(now + DENIAL_PAUSE), Spared::Nowhere);
    }
}
