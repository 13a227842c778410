//! Extended resources that a DeviceClass serves, and the claim that stands for them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use support::device_classes::class_serving;
use wasched_sdk::{Pod, Result};

use crate::amount::Amount;

/// An extended resource that the pod requests, with the class that serves it on nodes that do not offer it.
pub struct Served {
    pub resource: String,
    pub class: String,
}

/// The claim to create for the extended resources that a node leaves to DeviceClasses.
pub struct ExtendedClaim {
    pub spec: Value,
    /// For the pod's status: which containers get the devices of which requests.
    pub request_mappings: Value,
}

pub fn served_resources(pod: &Pod) -> Vec<Served> {
    let serve = |resource: String| Some(Served { class: class_serving(&resource)?, resource });
    let mut served: Vec<Served> = pod.extended_resources().into_iter().filter_map(serve).collect();
    if !served.is_empty() {
        let accounted = pod.accounted_resources();
        served.retain(|one| !accounted.contains(&one.resource));
    }
    served
}

struct Container {
    name: String,
    /// Whether this is an init container that ends before the next one starts, and so not a sidecar.
    is_short_lived: bool,
    requests: BTreeMap<String, Amount>,
}

fn containers(pod: &Pod) -> Result<Vec<Container>> {
    fn of_each<T: for<'de> Deserialize<'de>>(
        pod: &Pod,
        list: &str,
        field: &str,
    ) -> Result<impl Iterator<Item = Option<T>> + use<T>> {
        let values: Vec<Option<T>> = pod.json(&format!("/spec/{list}/*/{field}"))?.unwrap_or_default();
        Ok(values.into_iter())
    }
    let mut containers = Vec::new();
    for list in ["initContainers", "containers"] {
        let mut names = of_each::<String>(pod, list, "name")?;
        let mut policies = of_each::<String>(pod, list, "restartPolicy")?;
        let mut requests = of_each(pod, list, "resources/requests")?;
        for _ in 0..names.size_hint().0.max(requests.size_hint().0) {
            containers.push(Container {
                name: names.next().flatten().unwrap_or_default(),
                is_short_lived: policies.next().flatten().as_deref() != Some("Always") && list == "initContainers",
                requests: requests.next().flatten().unwrap_or_default(),
            });
        }
    }
    Ok(containers)
}

/// One container's request for a number of devices, with the name that kube-scheduler gives that request.
struct Share {
    container: usize,
    request: String,
    count: i64,
}

impl ExtendedClaim {
    /// Builds the claim. Each container that keeps running gets a request of its own. An init container reuses the
    /// devices of the containers that start after it, and one further request covers the largest remaining shortfall.
    pub fn new(pod: &Pod, served: &[&Served]) -> Result<Self> {
        let containers = containers(pod)?;
        let mut requests = BTreeMap::new();
        let mut mappings = Vec::new();
        for Served { resource, class } in served {
            let share = |(index, container): (usize, &Container)| {
                let count = Some(container.requests.get(resource)?.units()).filter(|count| *count > 0)?;
                let position = container.requests.keys().position(|name| name == resource)?;
                Some(Share { container: index, request: format!("container-{index}-request-{position}"), count })
            };
            let shares = containers.iter().enumerate().filter_map(share);
            let (short_lived, lasting): (Vec<_>, Vec<_>) =
                shares.partition(|share| containers[share.container].is_short_lived);
            let mut uses: Vec<(usize, &str)> = lasting.iter().map(|share| (share.container, &*share.request)).collect();
            let mut shortfalls = Vec::new();
            for share in &short_lived {
                let mut lacking = share.count;
                for lender in lasting.iter().filter(|lender| lender.container > share.container) {
                    uses.extend((lacking > 0).then_some((share.container, &*lender.request)));
                    lacking = lacking.saturating_sub(lender.count);
                }
                shortfalls.extend((lacking > 0).then(|| Share {
                    count: lacking,
                    request: share.request.clone(),
                    ..*share
                }));
            }
            let greatest = shortfalls.iter().rev().max_by_key(|share| share.count);
            uses.extend(shortfalls.iter().filter_map(|share| Some((share.container, &*greatest?.request))));

            for Share { request, count, .. } in lasting.iter().chain(greatest) {
                let exactly = json!({"deviceClassName": class, "allocationMode": "ExactCount", "count": count});
                requests.insert(request.clone(), json!({"name": request, "exactly": exactly}));
            }
            mappings.extend(uses.into_iter().map(|(container, request)| {
                json!({"containerName": containers[container].name, "resourceName": resource, "requestName": request})
            }));
        }
        let spec = json!({"devices": {"requests": Vec::from_iter(requests.into_values())}});
        Ok(Self { spec, request_mappings: mappings.into() })
    }
}
