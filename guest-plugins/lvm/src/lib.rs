//! `lvm`: places pods whose claims are carved out of node-local volume groups and thin pools.
//!
//! A node's published free space lags behind placements, so the plugin subtracts what has been promised and may not
//! show yet. All of that is derived from claims, volumes and pods, and so survives a restart.

mod account;
mod filter;
mod home;
mod needs;
mod pool;
mod score;

use serde::Deserialize;
use wasched_sdk::prelude::*;

use crate::needs::Needs;

/// The policy's arguments.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Lvm {
    /// How long after TopoLVM creates a volume the node's annotation is taken to show it.
    settle_seconds: u32,
    /// The pool of a TopoLVM class that names no device class.
    default_device_class: String,
    // Configurations for the plugin that this one replaces carry these two.
    #[serde(rename = "kubeconfig")]
    _kubeconfig: Option<String>,
    #[serde(rename = "master")]
    _master: Option<String>,
}

impl Default for Lvm {
    fn default() -> Self {
        Self { settle_seconds: 30, default_device_class: "00default".into(), _kubeconfig: None, _master: None }
    }
}

impl Validator for Lvm {
    fn validate(&self) -> Result {
        if self.default_device_class.is_empty() {
            return Err("defaultDeviceClass: must not be empty".into());
        }
        Ok(())
    }
}

impl Predicate for Lvm {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        match Needs::of(pod, self) {
            Ok(needs) => filter::judge(self, &needs, nodes, verdicts),
            Err(reason) => verdicts.reject_pod(&Rejection::new(reason)),
        }
        Ok(())
    }
}

impl Scorer for Lvm {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        match Needs::of(pod, self) {
            Ok(needs) if !needs.demands.is_empty() => Ok(score::rank(self, &needs.demands, nodes)),
            _ => {
                rows_are_independent();
                Ok(Scores::skip())
            }
        }
    }
}

export!(Lvm: Predicate, Scorer, Validator);
