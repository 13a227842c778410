//! The README's commands that need a cluster, as they stand there.

use std::path::Path;

use crate::page::{CLUSTER_SECTIONS, README, Reader, sections, shell};
use crate::support::*;

#[test]
fn the_readme_installs_the_chart_and_puts_a_rule_and_a_tenants_policy_in_force() {
    let Some(helm) = program("helm") else { return };
    let Some(kubectl) = program("kubectl") else { return };
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    // Without the policies, every pod would go to the largest node.
    api.create(node("spare", 64).labelled("topology.kubernetes.io/zone", "eu-1c"));
    api.create(node("spot", 4).labelled("example.com/capacity", "spot"));
    // No kubelet starts the chart's pods, so this process stands in for them.
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);

    let administrator = |directory: &Path| {
        let mut command = shell(directory, &[&helm, &kubectl]);
        command.env("KUBECONFIG", plane.kubeconfig());
        command
    };
    let mut reader = Reader::new();
    reader.save_files(README);
    for heading in CLUSTER_SECTIONS {
        let (_, text) = sections(README).find(|section| section.0 == heading).expect(heading);
        assert!(!reader.follow(text, administrator).is_empty(), "{heading}");
    }

    let deployment = api.get("Deployment", "kube-system/wasched-scheduler");
    let image = deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap();
    assert_eq!(image, concat!("registry.example.com/wasched:", env!("CARGO_PKG_VERSION")));
    assert_eq!(api.wait_until_bound("cart"), "spot");
    api.create(pod("shop/batch", "1"));
    assert_eq!(api.wait_until_bound("shop/batch"), "spot");
    api.create(pod("other", "1"));
    assert_eq!(api.wait_until_bound("other"), "spare");
}
