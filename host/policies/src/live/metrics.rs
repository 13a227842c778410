//! The state of each policy, for `/metrics`. A policy's series go when it does.

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use tokio::sync::watch;

#[derive(Debug, Default)]
pub struct Overview {
    pub policies: Vec<PolicyState>,
    pub file_problems: usize,
}

/// Names and digests have been checked, so none needs escaping.
#[derive(Debug)]
pub struct PolicyState {
    pub name: String,
    pub is_ready: bool,
    pub digest: Option<String>,
}

#[derive(Debug)]
pub struct Metrics(pub watch::Receiver<Overview>);

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let overview = self.0.borrow();
        let help = "1 if the declared version of the policy is in force.";
        let mut family = encoder.encode_descriptor("wasched_policy_ready", help, None, MetricType::Gauge)?;
        for PolicyState { name, is_ready, .. } in &overview.policies {
            ConstGauge::new(i64::from(*is_ready)).encode(family.encode_family(&[("policy", name.as_str())])?)?;
        }
        let help = "The digest of the policy's component that is in force.";
        let mut family = encoder.encode_descriptor("wasched_policy_in_force", help, None, MetricType::Gauge)?;
        for PolicyState { name, digest, .. } in &overview.policies {
            let Some(digest) = digest else { continue };
            ConstGauge::new(1_i64).encode(family.encode_family(&[("policy", name.as_str()), ("digest", digest)])?)?;
        }
        let help = "Files in policy directories that cannot be read, or that repeat a policy.";
        let gauge = encoder.encode_descriptor("wasched_policy_file_problems", help, None, MetricType::Gauge)?;
        ConstGauge::new(overview.file_problems as i64).encode(gauge)
    }
}
