//! Exports each policy's state on `/metrics`. A deleted policy's series disappear.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use tokio::sync::watch;

#[derive(Debug, Default)]
pub struct MetricsSnapshot {
    pub policies: Vec<PolicyState>,
    pub file_problems: usize,
    pub has_bad_settings: bool,
}

/// One policy's values. Names and digests have been validated, so no label needs escaping.
#[derive(Debug)]
pub struct PolicyState {
    pub name: String,
    pub is_ready: bool,
    pub digest: Option<String>,
    /// Present while a candidate is in force.
    pub candidate_percent: Option<u8>,
    /// Present while a shadow or a candidate is in force.
    pub comparisons: Option<Arc<Comparisons>>,
}

/// The decisions that a shadow or a candidate was compared with.
#[derive(Debug, Default)]
pub struct Comparisons {
    same: AtomicU64,
    different: AtomicU64,
}

impl Comparisons {
    pub fn count(&self, is_different: bool) {
        if is_different { &self.different } else { &self.same }.fetch_add(1, Relaxed);
    }
}

#[derive(Debug)]
pub struct Metrics(pub watch::Receiver<MetricsSnapshot>);

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let snapshot = self.0.borrow();
        let help = "1 if the declared version of the policy is in force.";
        let mut family = encoder.encode_descriptor("wasched_policy_ready", help, None, MetricType::Gauge)?;
        for PolicyState { name, is_ready, .. } in &snapshot.policies {
            ConstGauge::new(i64::from(*is_ready)).encode(family.encode_family(&[("policy", name.as_str())])?)?;
        }
        let help = "The digest of the policy's component that is in force.";
        let mut family = encoder.encode_descriptor("wasched_policy_in_force", help, None, MetricType::Gauge)?;
        for PolicyState { name, digest, .. } in &snapshot.policies {
            let Some(digest) = digest else { continue };
            ConstGauge::new(1_i64).encode(family.encode_family(&[("policy", name.as_str()), ("digest", digest)])?)?;
        }
        let help = "The share of workloads that the policy's candidate decides for.";
        let mut family =
            encoder.encode_descriptor("wasched_policy_candidate_percent", help, None, MetricType::Gauge)?;
        for PolicyState { name, candidate_percent, .. } in &snapshot.policies {
            let Some(percent) = candidate_percent else { continue };
            ConstGauge::new(i64::from(*percent)).encode(family.encode_family(&[("policy", name.as_str())])?)?;
        }
        let help = "Decisions that a shadow or a candidate was compared with, by whether it would have changed them.";
        let mut family =
            encoder.encode_descriptor("wasched_policy_shadow_decisions", help, None, MetricType::Counter)?;
        for PolicyState { name, comparisons, .. } in &snapshot.policies {
            let Some(Comparisons { same, different }) = comparisons.as_deref() else { continue };
            for (result, count) in [("same", same), ("different", different)] {
                let labels = [("policy", name.as_str()), ("result", result)];
                ConstCounter::new(count.load(Relaxed)).encode(family.encode_family(&labels)?)?;
            }
        }
        let help = "1 while the file of the settings cannot be used, and earlier ones are in force.";
        let gauge = encoder.encode_descriptor("wasched_policy_settings_problem", help, None, MetricType::Gauge)?;
        ConstGauge::new(i64::from(snapshot.has_bad_settings)).encode(gauge)?;
        let help = "Files in policy directories that cannot be read, or that repeat a policy.";
        let gauge = encoder.encode_descriptor("wasched_policy_file_problems", help, None, MetricType::Gauge)?;
        ConstGauge::new(snapshot.file_problems as i64).encode(gauge)
    }
}
