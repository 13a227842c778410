//! `VMPredicates`: decides where a virtual machine may run, and how many such guests each host could take.
//!
//! A host is a node, and a guest is a pod. What a guest takes is recorded in annotations on its pod, and all usage
//! is summed from residents' annotations, so a restart loses nothing.

mod args;
mod context;
mod guest;
mod hosts;
mod keys;
mod matching;
mod offer;
mod packing;
mod predicates;
mod residents;
mod spelling;
mod spread;
mod usage;
mod values;

use wasched_sdk::Description;
use wasched_sdk::prelude::*;

use crate::args::{Args, Check};
use crate::context::Context;
use crate::guest::Guest;
use crate::hosts::Hosts;
use crate::predicates::{cpu, device, group, hypervisor, memory, migrate, nest, network, status, storage};

type Rule = fn(&Context, &mut Hosts);

/// A host is reported for the first predicate that rejects it. The predicates that no eviction can satisfy come first,
/// so that preemption is not tried in vain.
const RULES: [(Check, Rule); 10] = [
    (Check::Status, status::check),
    (Check::Hypervisor, hypervisor::check),
    (Check::Migrate, migrate::check),
    (Check::Nest, nest::check),
    (Check::Group, group::check),
    (Check::Cpu, cpu::check),
    (Check::Memory, memory::check),
    (Check::Storage, storage::check),
    (Check::Network, network::check),
    (Check::IsolatedDevice, device::check),
];

/// Chooses storages, networks or devices on the chosen node. Returns `None` if the guest asks for none.
type Selector = fn(&Context) -> Result<Option<Vec<String>>>;

const SELECTORS: [(Check, &str, Selector); 3] = [
    (Check::Storage, keys::SELECTED_STORAGES, storage::select),
    (Check::Network, keys::SELECTED_NETWORKS, network::select),
    (Check::IsolatedDevice, keys::SELECTED_DEVICES, device::select),
];

impl Predicate for Args {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        match Guest::read(pod).and_then(|guest| spelling::check(pod, guest.is_some()).map(|()| guest)) {
            Ok(None) => {}
            Ok(Some(guest)) => {
                let context = Context::new(self, pod, guest, nodes);
                let mut hosts = Hosts::new(nodes, verdicts);
                for (check, rule) in RULES {
                    if self.runs(check) && hosts.begin(check) {
                        rule(&context, &mut hosts);
                    }
                }
                hosts.report_capacity();
            }
            Err(reason) => verdicts.reject_pod(&Rejection::new(reason)),
        }
        Ok(())
    }
}

impl Scorer for Args {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        let Some(guest) = Guest::read(pod)? else {
            rows_are_independent();
            return Ok(Scores::skip());
        };
        Ok(spread::rank(&Context::new(self, pod, guest, nodes)))
    }
}

impl Reserver for Args {
    fn reserve(&self, pod: &Pod, chosen: &Nodes, effects: &Effects) -> Result {
        let Some(guest) = Guest::read(pod)? else { return Ok(()) };
        let context = Context::new(self, pod, guest, chosen);
        for (_, key, select) in SELECTORS.into_iter().filter(|(check, ..)| self.runs(*check)) {
            // A pod that was copied from another may already have a selection. It is emptied, or it would count as
            // usage.
            if let Some(selection) = select(&context)?.or_else(|| pod.annotation(key).map(|_| Vec::new())) {
                effects.annotate_pod(key, &serde_json::to_string(&selection)?);
            }
        }
        Ok(())
    }
}

impl Describer for Args {
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("VMPredicates");
    }
}

impl Validator for Args {
    fn validate(&self) -> Result {
        if self.device_prefixes.iter().any(|prefix| !prefix.contains('/')) {
            return Err("devicePrefixes: each must hold a domain and a slash, as in nvidia.com/".into());
        }
        Ok(())
    }
}

export!(Args: Predicate, Scorer, Reserver, Validator, Describer);
support::test_schema!(Args);
