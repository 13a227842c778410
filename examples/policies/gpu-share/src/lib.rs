//! Shares GPUs between pods, with accounting per device.
//!
//! A node offers 1000 of the resource for each GPU. A pod requests part of one GPU or some whole ones, and the devices
//! that it gets are recorded in an annotation, from which later cycles work out what each device has left.

mod best_fit;
mod devices;
mod fragmentation;

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;
use wasched_sdk::prelude::*;

use crate::best_fit::LargestNode;
use crate::devices::{Ask, Devices, Gpus, WHOLE};
use crate::fragmentation::Workload;

/// The policy's arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GpuShare {
    /// The extended resource that counts thousandths of a GPU.
    resource: String,
    /// The pod annotation that records its devices, as in `0,3`.
    annotation: String,
    /// How a node and its GPUs are chosen.
    #[schemars(extend("default" = "BestFit"))]
    mode: Mode,
    /// The cpus and gpus of the largest node: the scale on which best fit weighs what is left of each.
    #[schemars(extend("default" = {"cpus": 128, "gpus": 8}))]
    largest_node: LargestNode,
    /// For FragmentationAware: the pods that the cluster expects, each as {milliCpu, milliGpu, weight}.
    workload: Workload,
    /// How much best fit counts in the fragmentation-aware mode, in GPUs of fragmentation per empty largest node.
    // Fragmentation alone ties on many nodes. The host breaks ties at random, which would start on every empty node
    // and leave none for the pods that need a whole one.
    packing: f64,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq, Eq)]
enum Mode {
    BestFit,
    FragmentationAware,
}

impl Default for GpuShare {
    fn default() -> Self {
        Self {
            resource: "example.com/gpu-milli".to_owned(),
            annotation: "example.com/gpu-devices".to_owned(),
            mode: Mode::BestFit,
            largest_node: LargestNode::default(),
            workload: Workload::default(),
            packing: 0.1,
        }
    }
}

impl GpuShare {
    fn ask(&self, pod: &Pod) -> std::result::Result<Ask, String> {
        let milli = pod.request(&self.resource);
        Ask::new(milli).ok_or_else(|| {
            format!(
                "the pod requests {milli} of {}, which is neither under {WHOLE} nor a multiple of it",
                self.resource
            )
        })
    }

    fn gpus(&self, nodes: &Nodes) -> Gpus {
        Gpus::read(nodes, &self.resource, &self.annotation)
    }
}

impl Validator for GpuShare {
    fn validate(&self) -> Result {
        for (field, name) in [("resource", &self.resource), ("annotation", &self.annotation)] {
            if !name.split_once('/').is_some_and(|(domain, name)| !domain.is_empty() && !name.is_empty()) {
                return Err(format!("{field}: {name:?} is not of the form domain/name").into());
            }
        }
        if self.packing < 0.0 {
            return Err("packing: must not be negative".into());
        }
        if self.mode == Mode::FragmentationAware {
            self.workload.validate()?;
        }
        Ok(())
    }
}

impl Predicate for GpuShare {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        match self.ask(pod) {
            Err(reason) => verdicts.reject_pod(&Rejection::new(reason)),
            Ok(Ask::NOTHING) => {}
            Ok(ask) => {
                let gpus = self.gpus(nodes);
                verdicts.each(nodes, |node| {
                    let free = gpus.free(node.row());
                    if free.len() < ask.count {
                        let detail = || format!("it has {}, and the pod needs {}", free.len(), ask.count);
                        Err(Rejection::new("node(s) had too few GPUs").detail(detail))
                    } else if !ask.fits(free) {
                        let detail =
                            || format!("the pod needs {} x {}, and the GPUs have {free:?} free", ask.count, ask.milli);
                        Err(Rejection::new("node(s) had too few GPUs with enough room")
                            .preemption_may_help()
                            .detail(detail))
                    } else {
                        Ok(())
                    }
                });
            }
        }
        Ok(())
    }
}

impl Scorer for GpuShare {
    /// Pods without GPUs are scored too: the CPU that they take can strand a node's GPUs.
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        // Both modes score on a fixed scale, not against the other nodes, so only changed nodes need a new score.
        rows_are_independent();
        let ask = self.ask(pod)?;
        let cpu = pod.request("cpu");
        let gpus = self.gpus(nodes);
        // Many nodes are in the same state, above all the empty ones and the full ones.
        let mut known: HashMap<(i64, &Devices), i64> = HashMap::new();
        Ok(Scores::each(nodes, |node| {
            let free_cpu = free_cpu(node);
            let free = gpus.free(node.row());
            let leftover = self.largest_node.leftover(free_cpu - cpu, devices::total(free) - ask.total());
            match self.mode {
                Mode::BestFit => best_fit::score(leftover),
                Mode::FragmentationAware => *known.entry((free_cpu, free)).or_insert_with(|| {
                    let placement = self.workload.best_placement(free_cpu, free, cpu, ask);
                    placement.map_or(0, |placement| placement.score(self.packing * leftover))
                }),
            }
        }))
    }
}

impl Reserver for GpuShare {
    fn reserve(&self, pod: &Pod, chosen: &Nodes, effects: &Effects) -> Result {
        let ask = self.ask(pod)?;
        if ask == Ask::NOTHING {
            return Ok(());
        }
        let gpus = self.gpus(chosen);
        let devices = match self.mode {
            Mode::BestFit => ask.tightest(gpus.free(0)),
            Mode::FragmentationAware => {
                let placement =
                    self.workload.best_placement(free_cpu(chosen.get(0)), gpus.free(0), pod.request("cpu"), ask);
                placement.map(|placement| placement.devices)
            }
        };
        effects
            .annotate_pod(&self.annotation, &devices.ok_or("the chosen node has no GPU with enough room")?.to_string());
        Ok(())
    }
}

fn free_cpu(node: Node) -> i64 {
    node.allocatable("cpu").saturating_sub(node.requested("cpu")).max(0)
}

export!(GpuShare: Predicate, Scorer, Reserver, Validator);
