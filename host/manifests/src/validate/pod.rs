//! Validates the spec of a pod or of a pod template.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{
    Affinity, Container, PodAffinityTerm, PodSpec, ResourceRequirements, Toleration, TopologySpreadConstraint,
    WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use wasched_cluster::syntax::is_label_key;

use super::check::{Check, EFFECTS, PREEMPTION_POLICIES, STANDARD_RESOURCES, indexed, stated};
use super::devices::check_claims_of_pod;
use super::selectors::{
    check_label_key, check_label_selector, check_labels_to_match, check_node_selector, check_node_term,
};
use super::storage::check_claim_spec;
use crate::error::{Problem, closest};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn millis(amount: &Quantity) -> i64 {
    crate::values::text_millis(&amount.0).unwrap_or_default()
}

pub(super) fn check_pod_spec(check: &mut Check, field: &str, spec: &PodSpec) {
    if spec.containers.is_empty() {
        check.missing(&format!("{field}.containers"));
    }
    let containers = indexed(field, "containers", Some(&spec.containers));
    for (field, container) in containers.chain(indexed(field, "initContainers", spec.init_containers.as_deref())) {
        check_container(check, &field, container, spec.host_network == Some(true));
    }
    if let Some(resources) = &spec.resources {
        check_resources(check, &format!("{field}.resources"), resources);
    }
    check_labels_to_match(check, &format!("{field}.nodeSelector"), spec.node_selector.as_ref());
    check_tolerations(check, field, spec.tolerations.as_deref());
    if let Some(affinity) = &spec.affinity {
        check_affinity(check, &format!("{field}.affinity"), affinity);
    }
    check_claims_of_pod(check, field, spec);
    check_spread(check, field, spec.topology_spread_constraints.as_deref());
    check.one_of(&format!("{field}.preemptionPolicy"), stated(&spec.preemption_policy), PREEMPTION_POLICIES);

    for (field, volume) in indexed(field, "volumes", spec.volumes.as_deref()) {
        if let Some(claim) = &volume.persistent_volume_claim {
            check.required(&format!("{field}.persistentVolumeClaim.claimName"), &claim.claim_name);
        }
        if let Some(ephemeral) = &volume.ephemeral {
            check.required(&format!("{field}.name"), &volume.name);
            let field = format!("{field}.ephemeral.volumeClaimTemplate");
            match &ephemeral.volume_claim_template {
                Some(template) => check_claim_spec(check, &format!("{field}.spec"), &template.spec),
                None => check.missing(&field),
            }
        }
    }
    if let Some(node) = stated(&spec.node_name)
        && spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty())
    {
        check.invalid(&format!("{field}.nodeName"), node, "cannot be set while the pod has scheduling gates");
    }
}

fn check_container(check: &mut Check, field: &str, container: &Container, host_network: bool) {
    if let Some(resources) = &container.resources {
        check_resources(check, &format!("{field}.resources"), resources);
    }
    if let Some(policy) = stated(&container.restart_policy) {
        check.one_of(&format!("{field}.restartPolicy"), Some(policy), &["Always", "OnFailure", "Never"]);
    }
    for (field, port) in indexed(field, "ports", container.ports.as_deref()) {
        check.one_of(&format!("{field}.protocol"), stated(&port.protocol), &["TCP", "UDP", "SCTP"]);
        let host_port = port.host_port.unwrap_or_default();
        check.between(&format!("{field}.hostPort"), host_port, 0, 65535);
        if host_network {
            check.between(&format!("{field}.containerPort"), port.container_port, 1, 65535);
            if host_port != 0 && host_port != port.container_port {
                check.invalid(
                    &format!("{field}.hostPort"),
                    host_port,
                    "must equal containerPort on the host's network",
                );
            }
        }
    }
}

fn check_resources(check: &mut Check, field: &str, resources: &ResourceRequirements) {
    for (part, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, amount) in amounts.iter().flatten() {
            let field = || format!("{field}.{part}.{name}");
            let is_extended = name.contains('/') && !name.contains("kubernetes.io/");
            let is_standard = STANDARD_RESOURCES.contains(&name.as_str()) || name.starts_with("hugepages-");
            let is_qualified = name.contains('/') && is_label_key(name);
            if !is_standard && !is_qualified {
                let hint = match closest(name, STANDARD_RESOURCES).filter(|_| name != "gpu") {
                    Some(known) => format!("did you mean {known:?}?"),
                    None => "one that is not built in needs a domain, as in nvidia.com/gpu".to_owned(),
                };
                check.error(Problem::at(field(), format!("unknown resource; {hint}")));
            }
            let millis = millis(amount);
            if is_extended && millis % 1000 != 0 && millis != i64::MAX {
                check.invalid(&field(), &*amount.0, "must be a whole number");
            }
            if !check.is_dumped() && name == "memory" && amount.0.ends_with('m') && millis < 1_000_000_000 {
                let text = "`m` means thousandths of a byte; did you mean `Mi`?";
                check.warn(Problem::invalid(field(), &*amount.0, text));
            }
            if part == "requests"
                && let Some(limit) = resources.limits.as_ref().and_then(|limits| limits.get(name))
                && millis > self::millis(limit)
            {
                check.invalid(&field(), &*amount.0, format!("is above the limit of {}", limit.0));
            }
        }
    }
}

pub(super) fn check_tolerations(check: &mut Check, parent: &str, tolerations: Option<&[Toleration]>) {
    for (field, toleration) in indexed(parent, "tolerations", tolerations) {
        let operator = stated(&toleration.operator);
        check.one_of(&format!("{field}.operator"), operator, &["Equal", "Exists", "Gt", "Lt"]);
        check.one_of(&format!("{field}.effect"), stated(&toleration.effect), EFFECTS);
        match stated(&toleration.key) {
            Some(key) => check_label_key(check, &format!("{field}.key"), key),
            None if operator == Some("Exists") => {}
            None => check.error(Problem::at(format!("{field}.key"), "is required unless the operator is Exists")),
        }
        let value = toleration.value.as_deref().unwrap_or_default();
        if matches!(operator, Some("Gt" | "Lt")) && crate::values::whole_number(value).is_none() {
            check.invalid(&format!("{field}.value"), value, "must be a whole number, without a + or a leading 0");
        }
        if let (Some("Exists"), Some(value)) = (operator, stated(&toleration.value)) {
            check.invalid(&format!("{field}.value"), value, "must be empty when the operator is Exists");
        }
    }
}

fn check_affinity(check: &mut Check, field: &str, affinity: &Affinity) {
    if let Some(nodes) = &affinity.node_affinity {
        let field = format!("{field}.nodeAffinity");
        if let Some(selector) = &nodes.required_during_scheduling_ignored_during_execution {
            check_node_selector(check, &format!("{field}.{REQUIRED}"), selector);
        }
        let preferred = nodes.preferred_during_scheduling_ignored_during_execution.as_deref();
        for (field, term) in indexed(&field, PREFERRED, preferred) {
            check.between(&format!("{field}.weight"), term.weight, 1, 100);
            check_node_term(check, &format!("{field}.preference"), &term.preference);
        }
    }
    if let Some(pods) = &affinity.pod_affinity {
        check_pod_terms(
            check,
            &format!("{field}.podAffinity"),
            pods.required_during_scheduling_ignored_during_execution.as_deref(),
            pods.preferred_during_scheduling_ignored_during_execution.as_deref(),
        );
    }
    if let Some(pods) = &affinity.pod_anti_affinity {
        check_pod_terms(
            check,
            &format!("{field}.podAntiAffinity"),
            pods.required_during_scheduling_ignored_during_execution.as_deref(),
            pods.preferred_during_scheduling_ignored_during_execution.as_deref(),
        );
    }
}

fn check_pod_terms(
    check: &mut Check,
    field: &str,
    required: Option<&[PodAffinityTerm]>,
    preferred: Option<&[WeightedPodAffinityTerm]>,
) {
    for (field, term) in indexed(field, REQUIRED, required) {
        check_pod_term(check, &field, term);
    }
    for (field, term) in indexed(field, PREFERRED, preferred) {
        check.between(&format!("{field}.weight"), term.weight, 1, 100);
        check_pod_term(check, &format!("{field}.podAffinityTerm"), &term.pod_affinity_term);
    }
}

fn check_pod_term(check: &mut Check, field: &str, term: &PodAffinityTerm) {
    check_label_key(check, &format!("{field}.topologyKey"), &term.topology_key);
    check_label_selector(check, &format!("{field}.labelSelector"), term.label_selector.as_ref());
    check_label_selector(check, &format!("{field}.namespaceSelector"), term.namespace_selector.as_ref());
    check_label_keys(check, field, "matchLabelKeys", term.match_label_keys.as_deref(), term.label_selector.is_some());
    check_label_keys(
        check,
        field,
        "mismatchLabelKeys",
        term.mismatch_label_keys.as_deref(),
        term.label_selector.is_some(),
    );
}

fn check_label_keys(check: &mut Check, parent: &str, name: &str, keys: Option<&[String]>, has_selector: bool) {
    for (field, key) in indexed(parent, name, keys) {
        check_label_key(check, &field, key);
        if !has_selector {
            check.invalid(&field, &**key, "needs a labelSelector to add to");
        }
    }
}

fn check_spread(check: &mut Check, parent: &str, constraints: Option<&[TopologySpreadConstraint]>) {
    let mut seen = HashSet::new();
    for (field, constraint) in indexed(parent, "topologySpreadConstraints", constraints) {
        let key = &constraint.topology_key;
        let action = constraint.when_unsatisfiable.as_str();
        check.between(&format!("{field}.maxSkew"), constraint.max_skew, 1, i32::MAX);
        check.required(&format!("{field}.topologyKey"), key);
        check.one_of(&format!("{field}.whenUnsatisfiable"), Some(action), &["DoNotSchedule", "ScheduleAnyway"]);
        if !seen.insert((key, action)) {
            let text = "an earlier constraint has the same topologyKey and whenUnsatisfiable";
            check.invalid(&format!("{field}.topologyKey"), &**key, text);
        }
        if let Some(domains) = constraint.min_domains {
            check.between(&format!("{field}.minDomains"), domains, 1, i32::MAX);
            if action != "DoNotSchedule" {
                check.invalid(&format!("{field}.minDomains"), domains, "needs whenUnsatisfiable: DoNotSchedule");
            }
        }
        let policies = &["Honor", "Ignore"];
        check.one_of(&format!("{field}.nodeAffinityPolicy"), constraint.node_affinity_policy.as_deref(), policies);
        check.one_of(&format!("{field}.nodeTaintsPolicy"), constraint.node_taints_policy.as_deref(), policies);
        let selector = constraint.label_selector.as_ref();
        check_label_selector(check, &format!("{field}.labelSelector"), selector);
        check_label_keys(check, &field, "matchLabelKeys", constraint.match_label_keys.as_deref(), selector.is_some());
    }
}
