//! Policies whose source is a built-in plugin, which need no registry, ConfigMap or signature.

use super::servers::Registry;
use super::*;

const CEL: &str = "builtin://cel";

#[test]
fn a_cel_rule_is_in_force_for_an_administrator_and_for_a_tenant_where_signatures_are_required() {
    let (Some(registry), Some(plane)) = (Registry::start(), two_disks()) else { return };
    let api = &plane.api;
    plane.install_crds();
    let _wasched =
        Wasched::start(scheduler(&plane, json!({"signingKeys": [registry.generate_key("trusted")]}))).ready();

    let on_disk = |disk: &str| {
        let filter = "node.metadata.labels.disk == params.disk";
        json!({"filter": filter, "params": {"disk": disk}, "reason": "node(s) had another disk"})
    };
    api.enforce(policy("ssd", CEL, on_disk("ssd")).with(only("cluster")));
    let status = api.enforce(policy("shop/hdd", CEL, on_disk("hdd")).with(only("tenant")));
    assert_eq!(status["inForce"]["hooks"], json!(["filter", "validate"]));
    assert_placed_on(api, "bank", "cluster", "ssd");
    assert_placed_on(api, "shop", "tenant", "hdd");

    // The two share a component, and neither its hooks nor its expression. A waiting pod wakes for the label that is read.
    api.enforce(policy("shop/nvme", CEL, on_disk("nvme")).with(only("waits")));
    let waiting = api.pod_of("shop", "waits");
    api.wait_until_refused(&waiting, "2 node(s) had another disk");
    api.patch("Node", "ssd", json!({"metadata": {"labels": {"disk": "nvme"}}}));
    assert_eq!(api.wait_until_bound(&waiting), "ssd");

    api.declare(policy("shop/peek", CEL, json!({"filter": "node.spec.providerID != ''"})).with(only("none")));
    api.assert_refused("shop/peek", "Forbidden", "/spec/providerID");
}

#[test]
fn a_mistake_in_a_filter_holds_pods_and_one_in_a_rule_that_only_scores_does_not() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let _wasched = Wasched::start(scheduler(&plane, json!({}))).ready();

    api.declare(policy("prefer", CEL, json!({"score": "node.metadata.name == 'ssd' ? 100"})).with(only("scored")));
    api.declare(policy("require", CEL, json!({"filter": "nod.metadata.name == 'ssd'"})).with(only("filtered")));
    api.assert_refused("prefer", "ValidationFailed", "spec.args");
    api.assert_refused("require", "ValidationFailed", "nod");
    let held = api.pod_of("shop", "filtered");
    api.wait_until_refused(&held, "require");
    api.place("shop", "scored");

    api.enforce(policy("require", CEL, json!({"filter": "node.metadata.name == 'ssd'"})).with(only("filtered")));
    assert_eq!(api.wait_until_bound(&held), "ssd");
}
