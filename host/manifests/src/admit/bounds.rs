//! The resources that the API server refuses once a pod has its defaults: by validation, and by a LimitRange's bounds.

use serde_json::Value;

use super::amounts::{self, Amounts, ONE, quantity};
use crate::values::text;

/// Why an object would be refused.
pub(crate) struct Objection {
    pub message: String,
    /// What was meant is beyond doubt, so the pod is worth placing as it would be once it is corrected.
    pub is_slip: bool,
}

impl Objection {
    pub fn firm(message: String) -> Self {
        Self { message, is_slip: false }
    }
}

/// What one container or one pod asks for.
struct Resources {
    requests: Amounts,
    limits: Amounts,
}

impl Resources {
    fn of(container: &Value) -> Self {
        let resources = &container["resources"];
        Self { requests: amounts::of(&resources["requests"]), limits: amounts::of(&resources["limits"]) }
    }
}

/// The two iterators hold the entries of the namespace's LimitRanges that are of type `Container` and `Pod`.
pub(super) fn of_pod<'a>(
    spec: &Value,
    mut container_bounds: impl Iterator<Item = &'a Value>,
    mut pod_bounds: impl Iterator<Item = &'a Value>,
) -> Option<Objection> {
    let containers = amounts::containers(spec).map(|container| (text(&container["name"]), Resources::of(container)));
    let containers: Vec<(&str, Resources)> = containers.collect();
    let in_any_container = |check: &dyn Fn(&Resources) -> Option<String>| {
        containers.iter().find_map(|(name, resources)| Some(format!("container {name}: {}", check(resources)?)))
    };
    let in_pod = |bounds| {
        let whole = Resources { requests: amounts::of_pod(spec, "requests"), limits: amounts::of_pod(spec, "limits") };
        out_of_bounds(bounds, &whole)
    };
    let firm = in_any_container(&request_against_limit)
        .or_else(|| container_bounds.find_map(|bounds| in_any_container(&|resources| out_of_bounds(bounds, resources))))
        .or_else(|| pod_bounds.find_map(in_pod));
    let slip = || in_any_container(&missing_limit).map(|message| Objection { message, is_slip: true });
    firm.map(Objection::firm).or_else(slip)
}

/// Only a claim's request is bounded.
pub(super) fn of_claim<'a>(spec: &Value, mut bounds: impl Iterator<Item = &'a Value>) -> Option<Objection> {
    let requests = amounts::of(&spec["resources"]["requests"]);
    let resources = Resources { limits: requests.clone(), requests };
    bounds.find_map(|bounds| out_of_bounds(bounds, &resources)).map(Objection::firm)
}

fn cannot_be_overcommitted(resource: &str) -> bool {
    amounts::is_extended(resource) || resource.starts_with("hugepages-")
}

fn request_against_limit(Resources { requests, limits }: &Resources) -> Option<String> {
    requests.iter().find_map(|(name, &request)| {
        let limit = *limits.get(name)?;
        let rule = match request.cmp(&limit) {
            std::cmp::Ordering::Greater => "must not exceed",
            std::cmp::Ordering::Less if cannot_be_overcommitted(name) => "must equal",
            _ => return None,
        };
        Some(format!("the {name} request of {} {rule} the limit of {}", quantity(request), quantity(limit)))
    })
}

fn missing_limit(Resources { requests, limits }: &Resources) -> Option<String> {
    let name = requests.keys().find(|name| cannot_be_overcommitted(name) && !limits.contains_key(*name))?;
    Some(format!("{name} needs a limit equal to its request; the pod is placed here as if it had one"))
}

/// The first of an entry's `min`, `max` and `maxLimitRequestRatio` that the resources break.
fn out_of_bounds(bounds: &Value, Resources { requests, limits }: &Resources) -> Option<String> {
    let broken = |bound: &str, name: &str, amount: i64, finding: String| {
        format!(
            "a LimitRange's {bound} for {name} per {} is {}, but {finding}",
            text(&bounds["type"]),
            quantity(amount)
        )
    };
    let stated = |part: &str, amount: Option<&i64>| match amount {
        Some(amount) => format!("the {part} is {}", quantity(*amount)),
        None => format!("there is no {part}"),
    };
    for (name, least) in amounts::of(&bounds["min"]) {
        let request = requests.get(&name);
        if request.is_none_or(|request| *request < least) {
            return Some(broken("minimum", &name, least, stated("request", request)));
        }
        if let Some(limit) = limits.get(&name).filter(|limit| **limit < least) {
            return Some(broken("minimum", &name, least, stated("limit", Some(limit))));
        }
    }
    for (name, most) in amounts::of(&bounds["max"]) {
        if let Some(request) = requests.get(&name).filter(|request| **request > most) {
            return Some(broken("maximum", &name, most, stated("request", Some(request))));
        }
        let limit = limits.get(&name);
        if limit.is_none_or(|limit| *limit > most) {
            return Some(broken("maximum", &name, most, stated("limit", limit)));
        }
    }
    for (name, ratio) in amounts::of(&bounds["maxLimitRequestRatio"]) {
        let request = requests.get(&name).filter(|request| **request > 0);
        let limit = limits.get(&name).filter(|limit| **limit > 0);
        let is_within = |(request, limit): (&i64, &i64)| {
            i128::from(*limit) * i128::from(ONE) <= i128::from(*request) * i128::from(ratio)
        };
        if !request.zip(limit).is_some_and(is_within) {
            let finding = format!("{} and {}", stated("request", request), stated("limit", limit));
            return Some(broken("greatest ratio of limit to request", &name, ratio, finding));
        }
    }
    None
}
