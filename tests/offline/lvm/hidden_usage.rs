//! Space that is taken although neither a claim's request nor the node's figure shows it, as the binary accounts for it.

use super::*;
use crate::scene::{annotated, labelled, on, schedule_objects};

fn default_class() -> Value {
    topolvm_class("topo", "topolvm.io", json!({}))
}

/// How many of some pods get a node, each with one of these new claims.
fn placed(cluster: &[Value], claims: impl IntoIterator<Item = Value>) -> usize {
    let with_pod = |claim: Value| {
        let name = claim["metadata"]["name"].as_str().unwrap().to_owned();
        [claim, pod(&name, &[&name])]
    };
    let results = schedule_objects(cluster.iter().cloned().chain(claims.into_iter().flat_map(with_pod)));
    results.iter().filter(|result| result["node"].is_string()).count()
}

fn many(class: &str, size: &str) -> Vec<Value> {
    (0..20).map(|number| claim_of(&format!("{class}-{number}"), class, size)).collect()
}

#[test]
fn another_vendors_class_is_left_alone_unless_some_node_publishes_its_group() {
    let foreign = topolvm_class("csi-lvm-linear", "other.example.com", json!({"vgName": "vg1"}));
    let claims = || many("csi-lvm-linear", "2Gi");
    assert_eq!(placed(&[foreign.clone(), node("a", &[]), node("b", &[])], claims()), 20);
    assert_eq!(placed(&[foreign, node("a", &[]), node("b", &[("vg1", 5)])], claims()), 2);
}

#[test]
fn a_topolvm_volume_takes_at_least_the_minimum_of_its_file_system() {
    let node = annotated(scene::node("a"), TOPOLVM_FREE, (600 << 20).to_string());
    for (file_system, fitting) in [("xfs", 2), ("btrfs", 3), ("ext4", 18), ("other", 20)] {
        let class = topolvm_class("topo", "topolvm.io", json!({"csi.storage.k8s.io/fstype": file_system}));
        assert_eq!(placed(&[node.clone(), class], many("topo", "1Mi")), fitting, "{file_system}");
    }
    let node = annotated(node, TOPOLVM_FREE, (60 << 20).to_string());
    let mut raw = many("topo", "1Mi");
    raw.iter_mut().for_each(|claim| claim["spec"]["volumeMode"] = "Block".into());
    assert_eq!(placed(&[node.clone(), default_class()], raw), 60 / 8);

    let configured = cluster([node, claim_of("c", "topo", "1Mi")]).args(json!({"minimumSizes": {"ext4": "61Mi"}}));
    assert!(configured.explain(pod("p", &["c"])).feasible().is_empty());
}

#[test]
fn the_default_device_class_is_one_pool_under_both_of_its_names() {
    let named = |name: &str| topolvm_class(name, "topolvm.io", json!({"topolvm.io/device-class": name}));
    let node = annotated(topolvm_node("a", 10), "capacity.topolvm.io/ssd", (10_u64 << 30).to_string());
    let node = annotated(node, "capacity.topolvm.io/hdd", (15_u64 << 30).to_string());
    let cluster = [node, default_class(), named("ssd"), named("hdd")];
    assert_eq!(placed(&cluster, [many("topo", "5Gi"), many("ssd", "5Gi")].concat()), 2);
    assert_eq!(placed(&cluster, [many("ssd", "5Gi"), many("topo", "5Gi")].concat()), 2);
    assert_eq!(placed(&cluster, [many("topo", "5Gi"), many("hdd", "5Gi")].concat()), 2 + 3);

    let both = [claim("one", "topo", 6), claim("other", "ssd", 6), pod("p", &["one", "other"])];
    assert_eq!(schedule_objects(cluster.into_iter().chain(both))[0]["node"], Value::Null);
}

#[test]
fn a_pending_resize_is_promised_already() {
    let thick = [node("a", &[("lvm-a", 10)]), class("lvm-a", json!({"vgName": "lvm-a"}))];
    for (name, pool, [mut old, volume]) in [
        ("topo", [topolvm_node("a", 10), default_class()], provisioned(claim("old", "topo", 5), "a", 3600)),
        ("lvm-a", thick, mounted(claim("old", "lvm-a", 5), "a")),
    ] {
        old["spec"]["resources"]["requests"]["storage"] = "11Gi".into();
        assert_eq!(placed(&[&pool[..], &[old, volume]].concat(), many(name, "1Gi")), 10 - 6, "{name}");
    }
}

#[test]
fn a_volume_that_has_outlived_its_claim_still_counts_against_a_thin_pool() {
    let [_, mut retained] = mounted(claim("gone", "lvm-thin", 15), "a");
    retained["metadata"]["uid"] = "from-a-dump".into();
    retained["status"] = json!({"phase": "Released"});
    let cluster = [thin_node("a", 10, 10), thin_class("lvm-thin", "0", "2"), retained];
    assert_eq!(placed(&cluster, many("lvm-thin", "1Gi")), 2 * 10 - 15);
}

#[test]
fn volumes_stay_promised_for_as_long_as_the_agent_has_published_no_other_figure() {
    let host = |free| labelled(topolvm_node("a", free), "topology.topolvm.io/node", "a");
    let claims = ["one", "two"].map(|name| claim(name, "topo", 5));
    let pods = ["one", "two"].map(|name| pod(name, &[name]));
    let results = schedule_objects([&[host(10), default_class()][..], &claims, &pods].concat());
    // Ten minutes later the first `kept` of them still run.
    let later = |free: u64, kept: usize, started: i64| {
        let mut objects = vec![host(free), default_class()];
        for ((claim, pod), result) in claims.iter().zip(&pods).zip(&results).take(kept) {
            let mut resident = on(pod.clone(), "a");
            resident["metadata"]["annotations"] = result["annotations"].clone();
            resident["metadata"]["uid"] = result["pod"].clone();
            resident["status"] = json!({"phase": "Running", "startTime": scene::seconds_ago(started)});
            objects.push(resident);
            objects.extend(provisioned(claim.clone(), "a", 600));
        }
        placed(&objects, many("topo", "5Gi"))
    };
    assert_eq!(later(10, 2, 600), 0, "the agent is silent");
    assert_eq!(later(10, 1, 600), 1, "it is silent, and one volume has been deleted");
    assert_eq!(later(5, 1, 600), 1, "it has published");
    assert_eq!(later(20, 2, 600), 4, "the volume group has been extended");
    assert_eq!(later(10, 2, 86_400), 2, "it has been extended by just what was promised, a day ago");
}
