//! Serves policies to a stock kube-scheduler. It follows the cluster itself, and writes nothing to it.
//!
//! ```text
//! background runtime: read and parse a request --+                                            +-> encode the answer
//! calling thread:     watches, new policies -----+-> policy read -> pods in flight -> a Judge -+
//! ```

mod in_flight;
mod judge;
mod policy_reads;
mod routes;
mod wire;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use wasched_cluster::kind;
use wasched_engine::{Awaited, Scheduler};

use self::in_flight::InFlight;
use self::judge::{Filtered, Judge};
use self::policy_reads::PolicyReads;
use self::routes::{Job, Judgement};
use self::wire::{Question, Verb};
use crate::{Mirror, Monitor, PolicyFeed};

/// How long a question waits in all before it gets an error. kube-scheduler's default `httpTimeout` is 5 s.
const PATIENCE: Duration = Duration::from_secs(4);
/// kube-scheduler places nothing while a question waits. So once a pod has been in flight for this long, the pods that
/// depend on it get an error at once, and are tried again after their backoff.
const USUAL_FLIGHT: Duration = Duration::from_secs(2);
/// How often questions that wait are looked at, when nothing else happens.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const PULSE: Duration = Duration::from_secs(1);

/// The half of an extender that calls plugins.
pub struct Extender {
    scheduler: Scheduler,
    mirror: Mirror,
    feed: PolicyFeed,
    monitor: Monitor,
    jobs: mpsc::Receiver<Job>,
    /// Each with the moment at which this half received it, oldest first.
    waiting: Vec<(Job, Instant)>,
    /// `None` before the first set of policies.
    awaited: Option<Vec<Awaited>>,
    policy_reads: PolicyReads,
    in_flight: InFlight,
    next_pulse: Instant,
}

impl Extender {
    /// Also returns the half that answers on `listener`, to be run on another thread. No policy may have a reserve step.
    pub fn new(
        scheduler: Scheduler,
        mirror: Mirror,
        feed: PolicyFeed,
        monitor: Monitor,
        listener: TcpListener,
    ) -> (Self, impl Future<Output = ()> + Send) {
        let (sender, jobs) = mpsc::channel(1);
        let server = monitor.clone().serve(listener, move |request| routes::respond(request, sender.clone()));
        let extender = Self {
            scheduler,
            mirror,
            feed,
            monitor,
            jobs,
            waiting: Vec::new(),
            awaited: None,
            policy_reads: PolicyReads::default(),
            in_flight: InFlight::default(),
            next_pulse: Instant::now(),
        };
        (extender, server)
    }

    /// Runs on the runtime of its mirror, and ends only if the other half or the source of policies does.
    pub async fn run(mut self) {
        loop {
            let pause = if self.waiting.is_empty() { PULSE } else { RETRY_INTERVAL };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = self.mirror.changed(|sighting| self.in_flight.see(sighting)) => {}
                () = self.feed.changed() => {}
                job = self.jobs.recv() => match job {
                    Some(job) => self.waiting.push((job, Instant::now())),
                    None => return,
                },
            }
            if self.refresh().is_err() {
                return;
            }
            self.answer_waiting();
            self.publish();
        }
    }

    /// Takes in all that has changed.
    fn refresh(&mut self) -> anyhow::Result<()> {
        self.mirror.changed(|sighting| self.in_flight.see(sighting)).now_or_never();
        if self.mirror.take_kinds_changed() | self.feed.refresh()?
            && let Some(declared) = self.feed.set()
        {
            let admitted = self.mirror.admit(declared);
            self.scheduler.set_policies(admitted.policies, admitted.awaited.clone());
            self.monitor.publish_costs(&self.scheduler);
            self.awaited = Some(admitted.awaited);
        }
        self.policy_reads.refresh(&self.feed);
        self.in_flight.review(self.mirror.cluster(), Instant::now());
        Ok(())
    }

    fn publish(&mut self) {
        self.monitor.beat();
        self.monitor.set_ready(self.mirror.readiness().and(self.feed.readiness()));
        let now = Instant::now();
        if now < self.next_pulse {
            return;
        }
        self.next_pulse = now + PULSE;
        let mut held_pods = BTreeMap::new();
        if let Some(awaited @ [_, ..]) = self.awaited.as_deref() {
            let pending = self.mirror.cluster().pending_pods();
            for policy in pending.iter().filter_map(|pod| awaited.iter().find(|policy| policy.holds(pod))) {
                *held_pods.entry(policy.name.clone()).or_default() += 1;
            }
        }
        self.monitor.publish_held_pods(held_pods);
    }

    fn answer_waiting(&mut self) {
        // kube-scheduler may have given up by now.
        for (job, arrived) in std::mem::take(&mut self.waiting).into_iter().filter(|(job, _)| !job.reply.is_closed()) {
            match self.try_answer(&job, arrived) {
                Some(judgement) => {
                    self.monitor.publish_costs(&self.scheduler);
                    let _ = job.reply.send((job.question, judgement));
                }
                None => self.waiting.push((job, arrived)),
            }
        }
        if self.waiting.iter().any(|(job, arrived)| !self.policy_reads.cover(&job.question.pod, *arrived)) {
            let pods = self.waiting.iter().map(|(job, _)| &job.question.pod);
            self.policy_reads.request(&mut self.feed, self.mirror.cluster(), pods);
        }
    }

    /// `None` if the question has to wait.
    fn try_answer(&mut self, Job { verb, question, .. }: &Job, arrived: Instant) -> Option<Result<Judgement, String>> {
        let now = Instant::now();
        let may_wait = now < arrived + PATIENCE;
        let not_ready = |why: String| Some(Err(format!("wasched is not ready: {why}")));
        if let Err(why) = self.mirror.readiness() {
            return not_ready(why);
        }
        if !self.policy_reads.cover(&question.pod, arrived) {
            if may_wait && self.awaited.is_some() {
                return None;
            }
            return not_ready(self.feed.readiness().err().unwrap_or("policy objects were not read in time".into()));
        }
        if *verb == Verb::Prioritize {
            return Some(self.judge().prioritize(question).map(Judgement::Scores));
        }

        let mut filtered = self.filter(question);
        if *verb == Verb::Filter {
            let reads = filtered.as_ref().map_or(&[][..], |filtered| &filtered.reads);
            if let Some(since) = self.in_flight.awaited_since(question.pod.key(), reads) {
                if may_wait && now < since + USUAL_FLIGHT {
                    return None;
                }
                filtered = Err("a policy counts an earlier pod, and kube-scheduler has not bound that one yet".into());
            }
            let verdicts = filtered.iter().flat_map(|filtered| &filtered.verdicts);
            let passing = question.nodes.iter().zip(verdicts).find(|(_, refusal)| refusal.is_none());
            self.in_flight.answered(question, passing.map(|(node, _)| node.as_str()), self.mirror.cluster(), now);
        }
        Some(filtered.map(|filtered| Judgement::Verdicts(filtered.verdicts)))
    }

    /// Filters with the pods that wait for their volumes counted on their nodes.
    fn filter(&mut self, question: &Question) -> Result<Filtered, String> {
        let cluster = &mut self.mirror.cluster;
        let mut as_seen = Vec::new();
        for assumed in self.in_flight.on_known_nodes(question.pod.key()) {
            if let Some(seen) = cluster.get(kind::POD, assumed.key()).filter(|seen| seen.uid() == assumed.uid()) {
                as_seen.push(seen.clone());
                cluster.apply(assumed.clone());
            }
        }
        let filtered = self.judge().filter(question);
        for pod in as_seen {
            self.mirror.cluster.apply(pod);
        }
        filtered
    }

    fn judge(&mut self) -> Judge<'_> {
        let now = jiff::Timestamp::now().as_second();
        Judge { scheduler: &mut self.scheduler, cluster: self.mirror.cluster(), feed: &mut self.feed, now }
    }
}
