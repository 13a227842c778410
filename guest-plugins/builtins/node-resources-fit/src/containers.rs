//! Sums a pod's requests from its containers.
//!
//! kube-scheduler 1.34 scores the pod being placed by this sum even if the pod has pod-level requests. The filter and
//! the totals of residents do use pod-level requests.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use wasched_sdk::prelude::*;
use wasched_sdk::{parse_millis, parse_quantity};

type Amounts = BTreeMap<String, Value>;

pub struct Containers {
    init: Vec<Container>,
    main: Vec<Container>,
    overhead: Option<Amounts>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    resources: Option<Resources>,
    restart_policy: Option<String>,
}

#[derive(Deserialize)]
struct Resources {
    requests: Option<Amounts>,
}

impl Containers {
    /// Returns `None` for a pod without pod-level requests, since the host's effective requests are then the same.
    pub fn of(pod: &Pod) -> Result<Option<Self>> {
        if pod.field("/spec/resources/requests").is_none() {
            return Ok(None);
        }
        Ok(Some(Self {
            init: pod.json("/spec/initContainers")?.unwrap_or_default(),
            main: pod.json("/spec/containers")?.unwrap_or_default(),
            overhead: pod.json("/spec/overhead")?,
        }))
    }

    /// The peak of the containers' requests, plus the overhead. A container that states no request counts as
    /// `fallback`.
    pub fn request_or(&self, resource: &str, fallback: i64) -> i64 {
        // Sums are taken in thousandths, and rounded up once.
        let unit = if resource == "cpu" { 1 } else { 1000 };
        let asked = |container: &Container| {
            let requests = container.resources.as_ref().and_then(|resources| resources.requests.as_ref());
            millis(requests, resource).unwrap_or(i128::from(fallback) * unit)
        };
        let mut sidecars = 0;
        let mut peak = 0;
        for container in &self.init {
            let asked = asked(container);
            peak = i128::max(peak, sidecars + asked);
            if container.restart_policy.as_deref() == Some("Always") {
                sidecars += asked;
            }
        }
        let running = sidecars + self.main.iter().map(asked).sum::<i128>();
        let total = peak.max(running) + millis(self.overhead.as_ref(), resource).unwrap_or(0);
        ((total + unit - 1) / unit).try_into().unwrap_or(i64::MAX)
    }
}

fn millis(amounts: Option<&Amounts>, resource: &str) -> Option<i128> {
    let amount = amounts?.get(resource)?;
    let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
    match parse_millis(&text)? {
        i64::MAX => parse_quantity(&text).map(|units| i128::from(units) * 1000),
        millis => Some(millis.into()),
    }
}
