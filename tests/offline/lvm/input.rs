//! Malformed and extreme input.

use super::*;
use crate::scene::{annotated, labelled};

#[test]
fn a_malformed_figure_fails_only_its_node_and_names_the_key() {
    let healthy = |name| {
        annotated(node(name, &[("lvm-a", 50), ("lvm-a/thin", 50), ("lvm-a/thin-total", 50)]), TOPOLVM_FREE, "50Gi")
    };
    for (class, key, bad) in [
        ("lvm-a", "label lvm-a", labelled(healthy("bad"), "lvm-a", "lots")),
        ("lvm-thin", "label lvm-a/thin", labelled(healthy("bad"), "lvm-a/thin", "50GB")),
        ("lvm-thin", "label lvm-a/thin-total", labelled(healthy("bad"), "lvm-a/thin-total", "")),
        ("topo", "annotation capacity.topolvm.io/00default", annotated(healthy("bad"), TOPOLVM_FREE, "-1")),
    ] {
        let answer = ask(&cluster([bad, healthy("good")]), &[(class, 10)]);
        assert_eq!(answer.feasible(), ["good"], "{key}");
        assert!(answer.reason("bad").contains(&format!("no valid {key} for")), "{}", answer.reason("bad"));
        assert!(answer.detail("bad").ends_with("not a quantity of 0 or more"), "{}", answer.detail("bad"));
    }
}

#[test]
fn a_malformed_total_of_a_thick_group_counts_as_absent() {
    let node = labelled(node("a", &[("lvm-a", 50)]), "total/lvm-a", "unknown");
    assert_eq!(ask(&cluster([node]), &[("lvm-a", 50)]).feasible(), ["a"]);
}

#[test]
fn a_malformed_thin_parameter_rejects_only_pods_with_a_new_claim_of_that_class() {
    for (key, class) in [
        ("storageMinAvaiER", thin_class("lvm-bad", "-1", "2")),
        ("overProvisioningPer", thin_class("lvm-bad", "0", "1.5")),
    ] {
        let claims =
            [claim("new", "lvm-bad", 1), selected(claim("homed", "lvm-bad", 1), "a"), claim("other", "lvm-thin", 1)];
        let cluster = cluster([thin_node("a", 100, 100), class]).with(claims);
        let placed = cluster.schedule(&["new", "homed", "other"].map(|name| pod(name, &[name])));
        assert_eq!(scene::nodes_of(&placed), ["-", "a", "a"]);
        assert!(
            placed[0].message.contains(&format!("parameter {key} of storage class \"lvm-bad\"")),
            "{}",
            placed[0].message
        );
    }
}

#[test]
fn a_missing_claim_rejects_the_pod() {
    let answer = cluster([node("a", &[("lvm-a", 100)])]).explain(pod("p", &["absent"]));
    assert!(answer.summary().contains("persistentvolumeclaim \"absent\" not found"), "{}", answer.summary());
}

#[test]
fn exabytes_neither_wrap_nor_skew_the_scores() {
    let nodes = [("a", "6Ei"), ("b", "3Ei")].map(|(name, free)| labelled(node(name, &[]), "lvm-a", free));
    let cluster = cluster(nodes).with(["x", "y", "z"].map(|name| claim_of(name, "lvm-a", "7Ei")));
    assert_eq!(ask(&cluster, &[("lvm-a", 1)]).scores(), [("a", 100), ("b", 50)]);
    assert!(cluster.explain(pod("p", &["x", "y", "z"])).feasible().is_empty());
}

#[test]
fn the_original_plugins_arguments_are_accepted_and_unknown_ones_are_not() {
    let cluster = cluster([node("a", &[("lvm-a", 100)])]);
    let original = cluster.clone().args(json!({"kubeconfig": "/nonexistent", "master": "unused"}));
    assert_eq!(ask(&original, &[("lvm-a", 1)]).feasible(), ["a"]);
    for (field, value) in [
        ("settleSecs", json!(1)),
        ("settleSeconds", json!(-1)),
        ("defaultDeviceClass", json!("")),
        ("minimumSizes", json!({"xfs": "lots"})),
    ] {
        let error = cluster.clone().args(json!({field: value})).refusal();
        assert!(error.contains(field), "{error}");
    }
}
