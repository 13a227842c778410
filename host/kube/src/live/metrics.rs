//! The scheduler's own metrics, under kube-scheduler's names and with its buckets.

use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tokio::sync::watch;
use wasched_driver::{AttemptResult, PodCounts, Report};
use wasched_engine::{Nomination, Outcome, Pending};

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;

pub struct Metrics {
    attempts: Family<Labels<2>, Counter>,
    attempt_seconds: Histograms<2>,
    pod_seconds: Histograms<1>,
    pod_attempts: Histogram,
    algorithm_seconds: Histogram,
    preemptions: Counter,
    victims: Histogram,
    pending: Family<[(&'static str, &'static str); 1], Gauge>,
    unschedulable: UnschedulablePods,
    cache: Family<[(&'static str, &'static str); 1], Gauge>,
    pub leading: Gauge,
    dropped_events: Counter,
    double_allocations: Counter,
}

/// The gauge of parked pods, by plugin and profile. All series are replaced at once, so deleted policies leave none.
#[derive(Clone, Debug, Default)]
struct UnschedulablePods(watch::Sender<Vec<(Labels<2>, i64)>>);

impl Collector for UnschedulablePods {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let help = "Parked pods, by each plugin that is in their way.";
        let mut family = encoder.encode_descriptor("scheduler_unschedulable_pods", help, None, MetricType::Gauge)?;
        let series = self.0.borrow();
        series.iter().try_for_each(|(labels, count)| ConstGauge::new(*count).encode(family.encode_family(labels)?))
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn doubling(first: f64, count: u16) -> Histogram {
    Histogram::new(exponential_buckets(first, 2.0, count))
}

impl Metrics {
    pub fn register(all: &mut Registry, lease: Option<&str>) -> Self {
        let leading = lease.map_or_else(Gauge::default, |lease| {
            let family = Family::<Labels<1>, Gauge>::default();
            let family = add(all, "leader_election_master_status", "1 if this replica leads", family);
            family.get_or_create(&[("name", lease.to_owned())]).clone()
        });
        let dropped_events = add(all, "wasched_events_dropped", "Events that were not written", Counter::default());
        let help = "Times that a device was seen in two ResourceClaims";
        let double_allocations = add(all, "wasched_double_allocations", help, Counter::default());
        let unschedulable = UnschedulablePods::default();
        all.register_collector(Box::new(unschedulable.clone()));
        let own = all.sub_registry_with_prefix("scheduler");
        Self {
            attempts: add(own, "schedule_attempts", "Attempts, by result", Family::default()),
            attempt_seconds: add(
                own,
                "scheduling_attempt_duration_seconds",
                "The length of an attempt, binding included",
                Histograms::new_with_constructor(|| doubling(0.001, 15)),
            ),
            pod_seconds: add(
                own,
                "pod_scheduling_sli_duration_seconds",
                "From a pod's entering the queue, without gates, until it is bound",
                Histograms::new_with_constructor(|| doubling(0.01, 20)),
            ),
            pod_attempts: add(own, "pod_scheduling_attempts", "Attempts that a bound pod took", doubling(1.0, 5)),
            algorithm_seconds: add(
                own,
                "scheduling_algorithm_duration_seconds",
                "The length of a cycle",
                doubling(0.001, 15),
            ),
            preemptions: add(own, "preemption_attempts", "Cycles that chose victims", Counter::default()),
            victims: add(own, "preemption_victims", "Victims of one preemption", doubling(1.0, 7)),
            pending: add(own, "pending_pods", "Pods that wait, by queue", Family::default()),
            unschedulable,
            cache: add(own, "cache_size", "Nodes, and pods that are placed and not yet bound", Family::default()),
            leading,
            dropped_events,
            double_allocations,
        }
    }

    /// Counts one report. `step_time` is how long the driver's step took that produced it.
    pub fn count(&self, report: &Report, step_time: Duration) {
        match report {
            Report::Decided { decision, .. } => {
                self.algorithm_seconds.observe(step_time.as_secs_f64());
                if let Outcome::Pending(Pending { nomination: Nomination::Node { victims, .. }, .. }) =
                    &decision.outcome
                {
                    self.preemptions.inc();
                    self.victims.observe(victims.len() as f64);
                }
            }
            Report::AttemptEnded { profile, result, duration } => {
                let result = match result {
                    AttemptResult::Scheduled => "scheduled",
                    AttemptResult::Unschedulable => "unschedulable",
                    AttemptResult::Error => "error",
                };
                let labels = [("profile", profile.to_string()), ("result", result.to_owned())];
                self.attempts.get_or_create(&labels).inc();
                // The driver's time stands still during a step.
                self.attempt_seconds.get_or_create(&labels).observe((*duration).max(step_time).as_secs_f64());
            }
            Report::Bound { attempts, waited, .. } => {
                let label = if *attempts < 15 { attempts.to_string() } else { "15+".to_owned() };
                self.pod_seconds.get_or_create(&[("attempts", label)]).observe(waited.as_secs_f64());
                self.pod_attempts.observe((*attempts).into());
            }
            Report::Gang(_) => {}
            Report::EventDropped => drop(self.dropped_events.inc()),
            Report::DoubleAllocation => drop(self.double_allocations.inc()),
            Report::Rechecked { .. } | Report::Undone { .. } | Report::Evicted { .. } => {}
        }
    }

    /// Sets the gauges from the driver's counts of pods.
    pub fn show(&self, pod_counts: &PodCounts, nodes: usize) {
        let queues = [
            ("active", pod_counts.active),
            ("backoff", pod_counts.backing_off),
            ("unschedulable", pod_counts.unschedulable),
            ("gated", pod_counts.gated),
        ];
        for (name, length) in queues {
            self.pending.get_or_create(&[("queue", name)]).set(length as i64);
        }
        for (name, count) in [("nodes", nodes), ("assumed_pods", pod_counts.provisioning + pod_counts.binding)] {
            self.cache.get_or_create(&[("type", name)]).set(count as i64);
        }
        let series = pod_counts.by_obstacle.iter().map(|((policy, profile), &count)| {
            ([("plugin", policy.clone()), ("profile", profile.clone())], count as i64)
        });
        self.unschedulable.0.send_replace(series.collect());
    }
}
