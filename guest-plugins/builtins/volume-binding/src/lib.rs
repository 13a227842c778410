//! `VolumeBinding`: a node must reach the pod's bound volumes, and have or be able to get one for each other claim.
//!
//! `filter` makes a [`Plan`] for every node. No state passes between calls, so `reserve` makes the plan for the chosen
//! node again and turns it into effects.

mod bound;
mod candidates;
mod claims;
mod plan;
mod provision;
mod score;
mod topology;

use schemars::JsonSchema;
use serde::Deserialize;
use storage::{CLAIM, CLASS, PodClaims, VOLUME};
use support::args::{Problems, TypeMeta};
use support::shape::{self, Point};
use wasched_sdk::prelude::*;
use wasched_sdk::{Description, ObjectName};

use crate::claims::Claims;
use crate::plan::Plan;

/// The policy, with the arguments of kube-scheduler's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct VolumeBinding {
    /// Ignored.
    #[serde(rename = "apiVersion")]
    _api_version: TypeMeta,
    /// Ignored.
    #[serde(rename = "kind")]
    _kind: TypeMeta,
    /// How long the scheduler waits for a placed pod's claims to be bound.
    #[schemars(extend("default" = 600))]
    bind_timeout_seconds: Option<i64>,
    /// The score for each utilization of storage, as points that straight lines join. By default it falls from 10 to 0.
    /// Before Kubernetes 1.37, nodes are scored only if this is given.
    shape: Option<Vec<Point>>,
}

impl Describer for VolumeBinding {
    const KINDS: &[&str] = &[CLAIM, CLASS, VOLUME];
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("VolumeBinding");
    }
}

impl Validator for VolumeBinding {
    fn validate(&self) -> Result {
        if self.bind_timeout_seconds.is_some_and(|seconds| seconds < 0) {
            return Err("bindTimeoutSeconds: must not be negative".into());
        }
        let mut problems = Problems::default();
        self.shape.iter().for_each(|points| shape::check("shape", points, &mut problems));
        problems.finish()
    }
}

impl Predicate for VolumeBinding {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let Some(named) = PodClaims::of(pod) else { return Ok(()) };
        rows_are_independent();
        let claims = match Claims::sort(pod, &named)? {
            Ok(claims) => claims,
            Err(reason) => {
                verdicts.reject_pod(&Rejection::new(reason));
                return Ok(());
            }
        };
        for rejected in Plan::new(&claims, nodes)?.rejections_by_cause() {
            verdicts.reject(&rejected.rows, &Rejection::new(rejected.cause.reason()).detail(|| rejected.detail));
        }
        Ok(())
    }
}

impl Reserver for VolumeBinding {
    fn reserve(&self, pod: &Pod, chosen: &Nodes, effects: &Effects) -> Result {
        let Some(named) = PodClaims::of(pod) else { return Ok(()) };
        let mut claims = Claims::sort(pod, &named)??;
        claims.keep_distinct_waiting();
        if claims.waiting.is_empty() {
            return Ok(());
        }
        let plan = Plan::new(&claims, chosen)?;
        let volumes: Vec<_> = (0..claims.waiting.len()).map(|claim| plan.volume_name(claim, 0)).collect();
        if let Some(rejected) = plan.rejections_by_cause().next() {
            return Err(rejected.cause.reason().into());
        }
        for (claim, volume) in claims.waiting.iter().zip(volumes) {
            let name = ObjectName::namespaced(&named.namespace, claim.name);
            match volume {
                Some(volume) => effects.bind_volume(&name, &volume),
                // The member on the selected node has asked for the volume.
                None if claim.is_shared_with_group && claim.selected_node.as_ref() != chosen.names().first() => {}
                None => effects.select_node_for_claim(&name),
            }
        }
        Ok(())
    }
}

export!(VolumeBinding: Predicate, Scorer, Reserver, Validator, Describer);
support::test_schema!(VolumeBinding);
