//! The commands of `docs/rollout.md`, as they stand there.

use std::collections::BTreeSet;

use super::*;

const POLICY: &str = "fast-disks";
const WORKLOADS: usize = 40;

#[test]
fn the_guide_takes_a_policy_from_compare_through_promotion_to_a_rollback() {
    let Some(kubectl) = program("kubectl") else { return };
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    api.create(node("nvme", 4).labelled("disk", "nvme"));
    let files = Files::new();
    let recording = files.path("recording");
    let wasched = Wasched::run(&plane.kubeconfig(), &["--record", recording.to_str().unwrap()]);

    let guide = std::fs::read_to_string(repository().join("docs/rollout.md")).unwrap();
    let mut blocks = guide.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut next_step = || {
        let mut shell = crate::page::shell(&files.path(""), &[&kubectl]);
        shell.env("KUBECONFIG", plane.kubeconfig());
        stdout(shell.arg("-ec").arg(blocks.next().expect("the guide has another step")))
    };
    let mut rounds = 0..;
    // The workloads whose new replicas go to the node `nvme`. The others' go to `ssd`.
    let mut on_nvme = || -> BTreeSet<usize> {
        let round = rounds.next().unwrap();
        let pods = Vec::from_iter((0..WORKLOADS).map(|number| {
            let name = format!("db-{number}");
            let owner =
                json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": name, "controller": true});
            let name = format!("shop/{name}-{round}");
            api.create(
                pod(&name, "0").labelled("tier", "database").with(json!({"metadata": {"ownerReferences": [owner]}})),
            );
            name
        }));
        let nodes = Vec::from_iter(pods.iter().map(|pod| api.wait_until_bound(pod)));
        assert!(nodes.iter().all(|node| node != "hdd"));
        (0..WORKLOADS).filter(|&number| nodes[number] == "nvme").collect()
    };
    let candidate_when = |is_wanted: &dyn Fn(&Value) -> bool| {
        api.wait_for("ClusterSchedulingPolicy", POLICY, |found| is_wanted(&found["status"]["candidate"]));
    };

    next_step();
    assert_eq!(on_nvme().len(), 0);
    wait_until("the recording", || {
        let shown = wasched_command().args(["compare", "-o", "json", "--recording"]).arg(&recording).output().unwrap();
        serde_json::from_slice::<Value>(&shown.stdout).is_ok_and(|own| own["decisions"] == WORKLOADS)
    });
    let comparison = next_step();
    assert_contains(&comparison, "40 of 40 decisions would move (100.0%); 0 of those would leave a pod unplaced");
    assert_contains(&comparison, "shop/StatefulSet/db-0");
    assert_contains(&std::fs::read_to_string(files.path("report.html")).unwrap(), "fast-disks: ");

    next_step();
    assert_eq!(on_nvme().len(), 0);
    candidate_when(&|candidate| candidate["shadow"]["total"] == WORKLOADS);
    let shadow: Value = serde_json::from_str(&next_step()).unwrap();
    assert_eq!([&shadow["count"], &shadow["samples"][0]["instead"]], [&json!(WORKLOADS), &json!("nvme")]);
    assert_eq!(wasched.metric("wasched_policy_shadow_decisions_total", &["result=\"different\""]), WORKLOADS as f64);

    next_step();
    let tenth = on_nvme();
    assert!((1..=10).contains(&tenth.len()), "{tenth:?}");
    assert_eq!(on_nvme(), tenth);
    candidate_when(&|candidate| candidate["decisions"] == 2 * tenth.len() && candidate["percent"] == 10);
    assert_eq!(wasched.metric("wasched_policy_candidate_percent", &[]), 10.0);

    next_step();
    assert_eq!(on_nvme().len(), WORKLOADS);
    assert_eq!(api.wait_for_reason(POLICY, "Loaded")["candidate"], Value::Null);

    next_step();
    assert_eq!(on_nvme().len(), 0);
    let history = api.wait_for_reason(POLICY, "Loaded")["history"].take();
    assert_eq!(Vec::from_iter(history.as_array().unwrap().iter().map(|version| &version["generation"])), [5, 4, 1]);
    assert_eq!(history[0]["revision"], history[2]["revision"]);
    assert!(blocks.next().is_none(), "the guide has a step that this test does not take");

    let of_tenth = format!("shop/db-{}-2", tenth.first().unwrap());
    let explained = json(wasched_command().args(["explain", &of_tenth, "--recording"]).arg(&recording));
    assert_eq!([&explained["node"], &explained["candidates"][0]], ["nvme", POLICY]);
    let own = json(wasched_command().args(["compare", "--recording"]).arg(&recording));
    assert_eq!([&own["moved"], &own["changed"]], [&json!([]); 2]);
}

fn wasched_command() -> assert_cmd::Command {
    crate::support::wasched()
}
