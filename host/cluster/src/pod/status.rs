//! A pod's status, and how it affects the pod's requests during an in-place resize.
//!
//! During a resize there are three figures: what the spec requests, what the kubelet has allocated, and what is in
//! force. The greatest of them counts. The spec's is left out if the kubelet has found the resize infeasible.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::decode::Time;
use crate::requests::{Amounts, Figure, Requests, Role};

/// The name, role and requests of a container in the pod's spec.
pub struct ContainerSpec {
    pub name: String,
    pub role: Role,
    pub requests: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: String,
    pub start_time: Option<Time>,
    pub nominated_node_name: Option<Box<str>>,
    pub resource_claim_statuses: Vec<ClaimStatus>,
    pub extended_resource_claim_status: ClaimStatus,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    resources: Option<InForce>,
    allocated_resources: Option<Amounts>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub name: Arc<str>,
    pub resource_claim_name: Option<Arc<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    resources: Option<InForce>,
    allocated_resources: Option<Amounts>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct InForce {
    requests: Option<Amounts>,
}

impl Status {
    pub fn has_condition(&self, r#type: &str, reason: &str) -> bool {
        self.conditions.iter().any(|one| one.r#type == r#type && one.status != "False" && one.reason == reason)
    }

    /// The pod's requests as Kubernetes counts them up to 1.36: each container counts with its own greatest figure.
    pub fn requests_by_container(
        &self,
        containers: &[ContainerSpec],
        pod_level: &Amounts,
        overhead: &Amounts,
    ) -> Requests {
        let statuses = self.by_name();
        let held = |ContainerSpec { name, role, requests }: &ContainerSpec| {
            let status = statuses.get(name).filter(|_| *role != Role::Init);
            let amounts = match status {
                Some(ContainerStatus { resources: Some(in_force), allocated_resources, .. }) => {
                    self.greatest(requests, allocated_resources, in_force)
                }
                _ => requests.clone(),
            };
            (*role, amounts)
        };
        Requests::new([containers.iter().map(held).collect()].into(), self.held_at_pod_level(pod_level), overhead)
    }

    /// The pod's requests as Kubernetes counts them from 1.37: each figure is summed over the containers, and the
    /// greatest sum counts. `None` if the status has no figure.
    pub fn requests_by_total(
        &self,
        containers: &[ContainerSpec],
        pod_level: &Amounts,
        overhead: &Amounts,
    ) -> Option<Requests> {
        let statuses = self.by_name();
        let of_pod = self.allocated_resources.as_ref().zip(in_force(&self.resources));
        if statuses.is_empty() && of_pod.is_none() {
            return None;
        }
        let figure = |of_status: fn(&ContainerStatus) -> Option<&Amounts>| -> Figure {
            let stated = |container: &ContainerSpec| statuses.get(&container.name).and_then(|status| of_status(status));
            containers.iter().map(|spec| (spec.role, stated(spec).unwrap_or(&spec.requests).clone())).collect()
        };
        let mut figures: Vec<Figure> = match of_pod {
            Some((allocated, in_force)) => [allocated, in_force].map(|sum| [(Role::Main, sum.clone())].into()).into(),
            None => vec![
                figure(|status| status.allocated_resources.as_ref()),
                figure(|status| in_force(&status.resources).or(status.allocated_resources.as_ref())),
            ],
        };
        figures.extend((!self.is_infeasible()).then(|| figure(|_| None)));
        Some(Requests::new(figures.into(), self.held_at_pod_level(pod_level), overhead))
    }

    /// The pod-level requests. Only clusters that can resize them write `status.resources`, so the release need not be
    /// checked.
    fn held_at_pod_level(&self, asked: &Amounts) -> Amounts {
        match &self.resources {
            Some(in_force) => self.greatest(asked, &self.allocated_resources, in_force).only_those_of(asked),
            None => asked.clone(),
        }
    }

    fn greatest(&self, asked: &Amounts, allocated: &Option<Amounts>, in_force: &InForce) -> Amounts {
        let asked = (!self.is_infeasible()).then_some(asked);
        Amounts::greatest(&Vec::from_iter(allocated.iter().chain(&in_force.requests).chain(asked)))
    }

    fn is_infeasible(&self) -> bool {
        self.has_condition("PodResizePending", "Infeasible")
    }

    fn by_name(&self) -> BTreeMap<&String, &ContainerStatus> {
        let statuses = self.container_statuses.iter().chain(&self.init_container_statuses);
        statuses.map(|status| (&status.name, status)).collect()
    }
}

fn in_force(resources: &Option<InForce>) -> Option<&Amounts> {
    resources.as_ref()?.requests.as_ref()
}
