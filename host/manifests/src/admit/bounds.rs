//! Checks the resources of a defaulted pod or claim against the API server's validation and a LimitRange's bounds.

use serde_json::Value;

use super::amounts::{self, Amounts, ONE, quantity};
use crate::values::text;

/// Why the API server would deny an object.
pub(crate) struct Denial {
    pub message: String,
    /// Whether the pod is placed although it is reported as refused. That is so when the only fault is a missing limit,
    /// whose intended value is beyond doubt.
    pub is_placed_anyway: bool,
}

impl Denial {
    /// A denial that keeps the object out of the cluster.
    pub fn blocking(message: String) -> Self {
        Self { message, is_placed_anyway: false }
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

/// Checks a pod. The two iterators hold the namespace's LimitRange entries of type `Container` and of type `Pod`.
pub(super) fn of_pod<'a>(
    spec: &Value,
    mut container_bounds: impl Iterator<Item = &'a Value>,
    mut pod_bounds: impl Iterator<Item = &'a Value>,
) -> Option<Denial> {
    let containers = amounts::containers(spec).map(|container| (text(&container["name"]), Resources::of(container)));
    let containers: Vec<(&str, Resources)> = containers.collect();
    let in_any_container = |check: &dyn Fn(&Resources) -> Option<String>| {
        containers.iter().find_map(|(name, resources)| Some(format!("container {name}: {}", check(resources)?)))
    };
    let in_pod = |bounds| {
        let whole = Resources { requests: amounts::of_pod(spec, "requests"), limits: amounts::of_pod(spec, "limits") };
        out_of_bounds(bounds, &whole)
    };
    let blocking = in_any_container(&request_against_limit)
        .or_else(|| container_bounds.find_map(|bounds| in_any_container(&|resources| out_of_bounds(bounds, resources))))
        .or_else(|| pod_bounds.find_map(in_pod));
    let tolerated = || in_any_container(&missing_limit).map(|message| Denial { message, is_placed_anyway: true });
    blocking.map(Denial::blocking).or_else(tolerated)
}

/// Checks a claim. A LimitRange bounds only its request, so the request stands in for the limit too.
pub(super) fn of_claim<'a>(spec: &Value, mut bounds: impl Iterator<Item = &'a Value>) -> Option<Denial> {
    let requests = amounts::of(&spec["resources"]["requests"]);
    let resources = Resources { limits: requests.clone(), requests };
    bounds.find_map(|bounds| out_of_bounds(bounds, &resources)).map(Denial::blocking)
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

/// Words the first of a LimitRange entry's `min`, `max` and `maxLimitRequestRatio` that the resources break.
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
