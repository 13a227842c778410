//! `lvm`: places pods whose claims are carved out of node-local volume groups and thin pools.
//!
//! A node's published free space lags behind placements, so the plugin subtracts what has been promised and may not
//! show yet. All of that is derived from claims, volumes and pods, and so survives a restart.
//!
//! Thick and thin pools are served by the *label agent*, a storage driver that publishes their figures as node labels.
//! TopoLVM publishes its figures as node annotations.

mod account;
mod filter;
mod home;
mod needs;
mod pool;
mod record;
mod score;
mod size;

use schemars::JsonSchema;
use serde::Deserialize;
use wasched_sdk::Description;
use wasched_sdk::prelude::*;

use crate::account::Account;
use crate::home::VOLUME;
use crate::needs::{CLAIM, Needs};
use crate::pool::{CLASS, Kind, TOPOLVM_DEFAULT};
use crate::record::Records;
use crate::size::Minimums;

/// The policy's arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Lvm {
    /// How many seconds after TopoLVM creates a volume the node's annotation is assumed to include it.
    settle_seconds: u32,
    /// The pool of a TopoLVM class that names no device class.
    default_device_class: String,
    /// Those of topolvm-controller's --minimum-allocation- flags that you have changed. The defaults are {block: 8Mi,
    /// btrfs: 200Mi, ext4: 32Mi, xfs: 300Mi}.
    minimum_sizes: Minimums,
    /// Ignored. Configurations written for the lvm plugin of Serverlessdb-for-HTAP have it.
    #[serde(rename = "kubeconfig")]
    _kubeconfig: Option<String>,
    /// Ignored, as kubeconfig is.
    #[serde(rename = "master")]
    _master: Option<String>,
}

impl Default for Lvm {
    fn default() -> Self {
        Self {
            settle_seconds: 30,
            default_device_class: TOPOLVM_DEFAULT.into(),
            minimum_sizes: Minimums::default(),
            _kubeconfig: None,
            _master: None,
        }
    }
}

impl Describer for Lvm {
    const KINDS: &[&str] = &[CLAIM, CLASS, VOLUME];
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("lvm");
        // TopoLVM's webhook marks pods with one of these resources, which no node offers.
        description.accounts_for("topolvm.io/capacity");
        description.accounts_for("topolvm.cybozu.com/capacity");
    }
}

impl Validator for Lvm {
    fn validate(&self) -> Result {
        if self.default_device_class.is_empty() {
            return Err("defaultDeviceClass: must not be empty".into());
        }
        self.minimum_sizes.validate()
    }
}

impl Predicate for Lvm {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        match Needs::of(pod, self) {
            Ok(needs) => filter::reject_nodes(self, &needs, nodes, verdicts),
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

impl Reserver for Lvm {
    fn reserve(&self, pod: &Pod, chosen: &Nodes, effects: &Effects) -> Result {
        let Ok(needs) = Needs::of(pod, self) else { return Ok(()) };
        for pool in needs.demands.keys().filter(|pool| matches!(pool.kind, Kind::TopoLvm { .. })) {
            let figures = Account::read_with_homed(pool, chosen, self).on(chosen.get(0));
            if let Some(published) = figures.published {
                let shown = figures.homed - figures.outstanding;
                // While earlier records apply, the published figure may lack volumes that seem settled, so their size
                // is kept.
                let size = figures.total.unwrap_or(published.saturating_add(shown));
                Records::of(pool).write(chosen, published, size, effects);
            }
        }
        Ok(())
    }
}

export!(Lvm: Predicate, Scorer, Reserver, Validator, Describer);
support::test_schema!(Lvm);
