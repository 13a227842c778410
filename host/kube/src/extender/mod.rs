//! Serves policies to a stock kube-scheduler. It follows the cluster itself, and writes only policies' refusals.
//!
//! ```text
//! background runtime: read and parse a request --+                                            +-> encode the answer
//! calling thread:     watches, new policies -----+-> policy read -> pods in flight -> a Judge -+
//! ```

mod in_flight;
mod judge;
mod policy_reads;
mod routes;
mod time_shares;
mod wire;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::sync::mpsc;
use wasched_cluster::{Cluster, Transaction, kind};
use wasched_engine::Scheduler;

use self::in_flight::InFlight;
use self::judge::{Filtered, Judge};
use self::policy_reads::PolicyReads;
use self::routes::{Job, Judgement};
use self::time_shares::TimeShares;
use self::wire::{Question, Verb};
use crate::feed::PolicyFeed;
use crate::mirror::{Delivery, Mirror};
use crate::monitor::Monitor;

/// How long a question waits in all before it gets an error. kube-scheduler's default `httpTimeout` is 5 s.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(4);
/// kube-scheduler places nothing while a question waits. So once a pod has been in flight for this long, the pods that
/// depend on it get an error at once, and are tried again after their backoff.
const USUAL_FLIGHT: Duration = Duration::from_secs(2);
/// How often questions that wait are looked at, when nothing else happens.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

/// The half of an extender that calls plugins.
pub struct Extender {
    scheduler: Scheduler,
    cluster: Cluster,
    mirror: Mirror,
    feed: PolicyFeed,
    monitor: Monitor,
    jobs: mpsc::Receiver<Job>,
    /// Each with the moment at which this half received it, oldest first.
    waiting: Vec<(Job, Instant)>,
    has_policies: bool,
    policy_reads: PolicyReads,
    in_flight: InFlight,
    shares: TimeShares,
    next_count: Instant,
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
            cluster: Cluster::default(),
            mirror,
            feed,
            monitor,
            jobs,
            waiting: Vec::new(),
            has_policies: false,
            policy_reads: PolicyReads::default(),
            in_flight: InFlight::default(),
            // The feed has the real share before it has any policy.
            shares: TimeShares::new(1.0),
            next_count: Instant::now(),
        };
        (extender, server)
    }

    /// Runs on the runtime of its mirror, and ends only if the other half or the source of policies does.
    pub async fn run(mut self) {
        loop {
            let pause = if self.waiting.is_empty() { IDLE_INTERVAL } else { RETRY_INTERVAL };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                delivery = self.mirror.next() => self.take_in(delivery),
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

    fn take_in(&mut self, delivery: Delivery) {
        for event in self.mirror.interpret(delivery, &self.cluster) {
            self.in_flight.observe(&event);
            event.apply_to(&mut self.cluster);
        }
    }

    /// Takes in all that has changed.
    fn refresh(&mut self) -> anyhow::Result<()> {
        while let Some(delivery) = self.mirror.try_next() {
            self.take_in(delivery);
        }
        if self.mirror.take_kinds_changed() | self.feed.refresh()?
            && let Some(declared) = self.feed.set()
        {
            for deletion in self.mirror.follow_grants(declared, &self.cluster) {
                deletion.apply_to(&mut self.cluster);
            }
            self.scheduler.set_policies(self.mirror.runnable(declared));
            self.monitor.publish_costs(&self.scheduler);
            self.has_policies = true;
        }
        self.feed.time_share().into_iter().for_each(|share| self.shares.set_share(share));
        self.feed.send_copies(&self.mirror, &self.cluster, &self.scheduler);
        self.policy_reads.refresh(&self.feed);
        self.in_flight.review(&self.cluster, Instant::now());
        Ok(())
    }

    fn publish(&mut self) {
        self.monitor.beat();
        self.monitor.set_ready(self.mirror.readiness().and(self.feed.readiness()));
        let now = Instant::now();
        if now < self.next_count {
            return;
        }
        self.next_count = now + IDLE_INTERVAL;
        let mut held_pods = BTreeMap::new();
        let policies = self.scheduler.policies();
        if !policies.awaited.is_empty() {
            for policy in self.cluster.pending_pods().iter().filter_map(|pod| policies.holding(pod)) {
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
            self.policy_reads.request(&mut self.feed, &self.cluster, pods);
        }
    }

    /// `None` if the question has to wait.
    fn try_answer(&mut self, Job { verb, question, .. }: &Job, arrived: Instant) -> Option<Result<Judgement, String>> {
        let now = Instant::now();
        let may_wait = now < arrived + QUESTION_TIMEOUT;
        let not_ready = |why: String| Some(Err(format!("wasched is not ready: {why}")));
        if let Err(why) = self.mirror.readiness() {
            return not_ready(why);
        }
        if !self.policy_reads.cover(&question.pod, arrived) {
            if may_wait && self.has_policies {
                return None;
            }
            return not_ready(self.feed.readiness().err().unwrap_or("policy objects were not read in time".into()));
        }
        if *verb == Verb::Prioritize {
            let mut judge = Judge::new(&mut self.scheduler, &mut self.cluster, &mut self.feed, &mut self.shares);
            return Some(judge.prioritize(question).map(Judgement::Scores));
        }

        // The other verbs follow a filter that was admitted, and kube-scheduler would go on without their answers.
        let admitted =
            if *verb == Verb::Filter { self.shares.admit(&question.pod, self.scheduler.policies()) } else { Ok(()) };
        let mut filtered = admitted.and_then(|()| self.filter(question));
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
            self.in_flight.answered(question, passing.map(|(node, _)| node.as_str()), &self.cluster, now);
        }
        Some(filtered.map(|filtered| Judgement::Verdicts(filtered.verdicts)))
    }

    /// Filters with the pods that wait for their volumes counted on their nodes.
    fn filter(&mut self, question: &Question) -> Result<Filtered, String> {
        let mut transaction = Transaction::begin(&mut self.cluster);
        for assumed in self.in_flight.on_known_nodes(question.pod.key()) {
            if transaction.get(kind::POD, assumed.key()).is_some_and(|shown| shown.uid() == assumed.uid()) {
                transaction.apply(assumed.clone());
            }
        }
        Judge::new(&mut self.scheduler, &mut transaction, &mut self.feed, &mut self.shares).filter(question)
    }
}
