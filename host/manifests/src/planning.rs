//! Plans every workload of the input against the same pods, before any plan is carried out.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::admit::Admission;
use crate::control_plane::{Mode, Scales};
use crate::error::{InputError, Problem};
use crate::identity::Identity;
use crate::inventory::Deferred;
use crate::kinds::Kind;
use crate::values::{drop_nulls, list, namespace, text};
use crate::warnings::Warnings;
use crate::workloads::{self, Observed, Plan, SizeEstimate, Workload};
use crate::{names, operators, templates};

/// What the controllers would do.
#[derive(Default)]
pub(crate) struct Plans {
    /// For each workload's index among the deferred objects: its manifest with a uid, unless it comes from a dump, and
    /// its plan.
    pub by_position: HashMap<usize, (Option<Value>, Plan)>,
    pub scales: Scales,
}

/// Plans the workloads among the deferred objects, which must have their names and namespaces. `object_count` objects
/// have been read so far.
pub(crate) fn plan_all(
    deferred: &[Deferred],
    observed: &Observed<'_>,
    admission: &Admission,
    object_count: usize,
    warnings: &mut Warnings,
) -> Result<Plans, InputError> {
    let dumped: HashMap<&Identity, &Deferred> =
        deferred.iter().filter(|input| input.is_dumped).map(|input| (&input.identity, input)).collect();
    let runtimes: HashSet<Identity> =
        deferred.iter().filter_map(|input| operators::runtime_used_by(&input.identity, || input.object())).collect();
    let mut size = SizeEstimate::new(object_count);
    let mut plans = Plans::default();
    for (position, input) in deferred.iter().enumerate().filter(|(_, input)| input.kind.is_none_or(Kind::is_workload)) {
        let is_updated = input.is_dumped && observed.input(&input.identity).is_some_and(|latest| !latest.is_dumped);
        let makes_no_pods = observed.mode == Mode::AsWritten && (input.is_dumped || input.kind.is_none());
        if is_updated || makes_no_pods || runtimes.contains(&input.identity) {
            continue;
        }
        let Some(workload) = workload_of(input, dumped.get(&input.identity).copied()) else { continue };
        let plan = match plan_one(&workload, observed, warnings) {
            Ok(plan) => plan,
            Err(problem) if input.is_dumped && input.kind.is_none() => {
                warnings.add_named(
                    &input.origin,
                    Problem { text: format!("{}, so it makes no pods", problem.text), ..problem },
                );
                continue;
            }
            Err(problem) => return Err(input.origin.error(problem)),
        };
        size.add(&plan, admission).map_err(|problem| input.origin.error(problem))?;
        warn_of(&workload, &plan, observed, admission, warnings);
        plans.scales.extend(observed.replicas(&workload).ok().map(|replicas| (input.identity.clone(), replicas)));
        let manifest = Some(workload.object).filter(|_| !input.is_dumped && input.kind.is_some());
        if manifest.is_some() || plan.pod_count() > 0 || !plan.surplus.is_empty() || plan.has_old_pods() {
            plans.by_position.insert(position, (manifest, plan));
        }
    }
    Ok(plans)
}

/// Returns `None` for an object that describes no pods. `dumped` is the dump's version of the same object.
fn workload_of(input: &Deferred, dumped: Option<&Deferred>) -> Option<Workload> {
    let mut object = input.object();
    if input.kind.is_none() {
        if !operators::describes_pods(&object) || !object["metadata"].is_object() {
            return None;
        }
        drop_nulls(&mut object);
    }
    let running = dumped.filter(|_| !input.is_dumped).map(Deferred::object);
    let key = &input.identity.key;
    if !input.is_dumped {
        let new_uid = || names::uid(text(&object["kind"]), &key.namespace, &key.name).into();
        object["metadata"]["uid"] = running.as_ref().map_or_else(new_uid, |running| running["metadata"]["uid"].clone());
    }
    let identity = input.identity.clone();
    Some(Workload {
        kind: input.kind,
        identity,
        object,
        origin: input.origin.clone(),
        is_dumped: input.is_dumped,
        running,
    })
}

fn plan_one(workload: &Workload, observed: &Observed<'_>, warnings: &mut Warnings) -> Result<Plan, Problem> {
    if workload.kind.is_some() {
        return workloads::plan(workload, observed);
    }
    let mut problems = Vec::new();
    let plan = operators::plan(workload, observed, &mut problems);
    problems.into_iter().for_each(|problem| warnings.add(&workload.origin, problem));
    plan
}

fn warn_of(workload: &Workload, plan: &Plan, observed: &Observed<'_>, admission: &Admission, warnings: &mut Warnings) {
    let origin = &workload.origin;
    // Most workloads of a dump lack no pods, which deserves no warning.
    let is_unexpected = !workload.is_dumped || observed.is_export();
    if let Some(why) = plan.idle_because.filter(|_| is_unexpected && plan.surplus.is_empty()) {
        warnings.add_named(origin, Problem::new(format!("makes no pods, since {why}")));
    }
    if let Some(note) = &plan.note {
        warnings.add_named(origin, Problem::new(note));
    }
    for batch in &plan.batches {
        if let Some(slot) = batch.first_slot() {
            let pod = batch.maker.make(slot).pod;
            let mut problems = missing_claim_templates(&pod, admission);
            if let Some(node) = pod["spec"]["nodeName"].as_str().filter(|node| !node.is_empty()) {
                let text = "no scheduler judges pods that name their node; `wasched audit` shows whether they fit";
                problems.push(Problem::invalid("spec.nodeName", node, text));
            }
            problems.into_iter().for_each(|problem| warnings.add(origin, problem.within(&batch.maker.source.field)));
        }
    }
}

/// A problem for each ResourceClaimTemplate that a pod needs and the input lacks.
pub(crate) fn missing_claim_templates(pod: &Value, admission: &Admission) -> Vec<Problem> {
    let problem = |(index, entry): (usize, &Value)| {
        let template = entry["resourceClaimTemplateName"].as_str().filter(|name| !name.is_empty())?;
        let has_claim = templates::has_resource_claim(pod, entry);
        let text = "the input has no ResourceClaimTemplate of this name in the pod's namespace";
        let field = format!("spec.resourceClaims[{index}].resourceClaimTemplateName");
        (!has_claim && admission.claim_template(namespace(pod), entry).is_none())
            .then(|| Problem::invalid(field, template, text))
    };
    list(&pod["spec"]["resourceClaims"]).iter().enumerate().filter_map(problem).collect()
}
