//! The dialects whose custom resource has a `minMember`: coscheduling's, Volcano's and KAI's.

use support::gangs::{KAI, VOLCANO};
use wasched_sdk::prelude::*;

use super::annotations::koordinator_refusal;
use super::check_priority_class;
use crate::gang::{Gang, GangResult, Mark, find_object};
use crate::min_resources::MinResources;
use crate::min_tasks::MinTasks;
use crate::spec::Spec;

/// The class that KAI's pod-grouper gives a batch workload whose pods name none.
const KAI_DEFAULT_CLASS: &str = "train";

/// Reads a PodGroup's `minMember`. `read_rest` takes the dialect's other fields, and returns whether they constrain the
/// gang.
fn read(pod: &Pod, mark: Mark, kind: &'static str, read_rest: impl FnOnce(&mut Spec, u32) -> bool) -> GangResult<Gang> {
    let object = find_object(pod, kind, &mark.name)?;
    let mut spec = Spec::of(&object);
    let minimum = spec.take_count("minMember")?;
    let is_constrained = read_rest(&mut spec, minimum);
    Ok(Gang {
        kind: Some(kind),
        object: Some(object),
        is_constrained,
        refusal: spec.finish(),
        ..Gang::new(mark, minimum)
    })
}

pub fn coscheduling(pod: &Pod, mark: Mark, kind: &'static str) -> GangResult<Gang> {
    let mut gang = read(pod, mark, kind, |spec, minimum| {
        // The timeout limits how long placed members wait for the rest, which never happens here.
        spec.ignore(&["scheduleTimeoutSeconds"]);
        let resources = MinResources::take(spec);
        minimum <= 1 && resources.exceed(pod)
    })?;
    if let Some(object) = &gang.object {
        let why = koordinator_refusal(&pod.namespace(), &gang.mark.name, |key| object.annotation(key));
        gang.refusal = gang.refusal.or(why.map(|why| format!("{}: {why}", object.title())));
    }
    Ok(gang)
}

pub fn volcano(pod: &Pod, mark: Mark, ignored_queues: &[String]) -> GangResult<Gang> {
    read(pod, mark, VOLCANO, |spec, minimum| {
        check_queue(spec, &["default"], ignored_queues);
        if let Some(class) = spec.take_text("priorityClassName") {
            check_priority_class(pod, &class, spec);
        }
        let resources = MinResources::take(spec);
        let tasks = MinTasks::take(spec, minimum);
        minimum <= 1 && (resources.exceed(pod) || tasks.exceed(pod))
    })
}

pub fn kai(pod: &Pod, mark: Mark, ignored_queues: &[String]) -> GangResult<Gang> {
    read(pod, mark, KAI, |spec, _| {
        spec.ignore(&["backoffLimit", "completions", "markUnschedulable", "parallelism", "schedulingBackoff"]);
        check_queue(spec, &["default", "default-queue"], ignored_queues);
        if let Some(class) = spec.take_text("priorityClassName")
            && (class != KAI_DEFAULT_CLASS || pod.field("/spec/priorityClassName").is_some_and(|own| !own.is_empty()))
        {
            check_priority_class(pod, &class, spec);
        }
        if let Some(preemptibility) = spec.take_text("preemptibility").filter(|value| value != "preemptible") {
            spec.refuse("preemptibility", &format!("is {preemptibility:?}, which is not implemented"));
        }
        false
    })
}

fn check_queue(spec: &mut Spec, defaults: &[&str], ignored: &[String]) {
    let Some(queue) = spec.take_text("queue") else { return };
    if !defaults.contains(&queue.as_str()) && !ignored.iter().any(|name| *name == queue || name == "*") {
        let advice = "to place the gang regardless, list the queue in GangScheduling's ignoreQueues";
        spec.refuse("queue", &format!("is {queue:?}, and queues are not implemented; {advice}"));
    }
}
