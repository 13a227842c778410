//! `GangScheduling`: reads the marks by which other schedulers, and Kubernetes itself, tell that pods form a gang.
//!
//! The host places a gang. This plugin says who is in it and how many must run, and checks the two conditions that go
//! beyond a count: `minResources` and `minTaskMember`. A constraint that nothing implements keeps the gang waiting.

mod dialects;
mod gang;
mod min_resources;
mod min_tasks;
mod spec;

use schemars::JsonSchema;
use serde::Deserialize;
use support::args::{TypeMeta, or_default};
use support::gangs::{COSCHEDULING, OLD_COSCHEDULING, REQUIRED_TOPOLOGY, VOLCANO};
use wasched_sdk::Description;
use wasched_sdk::prelude::*;

use crate::gang::{GangError, annotation};
use crate::min_resources::MinResources;
use crate::min_tasks::MinTasks;
use crate::spec::Spec;

/// The policy's arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GangScheduling {
    /// Volcano's and KAI's queues whose gangs are placed as if they named none; "*" stands for all. A gang in any other
    /// queue but the default one waits, since no queue's quota is enforced.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<String>>")]
    ignore_queues: Vec<String>,
    /// Ignored.
    _api_version: TypeMeta,
    /// Ignored.
    _kind: TypeMeta,
}

impl Describer for GangScheduling {
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("GangScheduling");
    }
}

impl Grouper for GangScheduling {
    fn assign(&self, pod: &Pod, membership: &Membership) -> Result {
        match dialects::read(pod, &self.ignore_queues) {
            Ok(Some(gang)) => gang.answer(pod, membership),
            Ok(None) if annotation(pod, REQUIRED_TOPOLOGY).is_some() => {
                membership.refuse(&format!("the pod has the annotation {REQUIRED_TOPOLOGY}, but is in no gang"));
            }
            Ok(None) => {}
            Err(GangError::Missing(reason)) => membership.hold(&reason),
            Err(GangError::Invalid(reason)) => membership.refuse(&reason),
        }
        Ok(())
    }
}

impl Proposer for GangScheduling {
    fn propose(&self, pod: &Pod, nodes: &Nodes, proposals: &Proposals) -> Result {
        let Some(group) = pod.group() else { return Ok(()) };
        let Some(kind @ (COSCHEDULING | OLD_COSCHEDULING | VOLCANO)) = group.kind.as_deref() else { return Ok(()) };
        let mut spec = Spec::of(&Object::get(kind, &pod.namespace(), &group.name));
        let resources = MinResources::take(&mut spec);
        let tasks = MinTasks::take(&mut spec, group.minimum);
        let checked = tasks.require(pod, group.minimum, nodes, proposals);
        if let Err(reason) = checked.and_then(|()| resources.check(pod, group.minimum, nodes, proposals)) {
            proposals.reject_group(&reason);
        }
        Ok(())
    }
}

export!(GangScheduling: Grouper, Proposer, Describer);
support::test_schema!(GangScheduling);
