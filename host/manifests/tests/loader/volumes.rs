//! Claims that get their volume before any pod is placed.

use serde_json::json;

use crate::{dumped, load, object};

fn class(rest: &str) -> String {
    object("storage.k8s.io/v1", "StorageClass", "disks", rest)
}

fn claim(spec: &str) -> String {
    let spec = format!(
        "spec: {{storageClassName: disks, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 2Gi}}}}, {spec}}}"
    );
    object("v1", "PersistentVolumeClaim", "data", &spec)
}

fn phase(input: String) -> String {
    load(input).one("PersistentVolumeClaim")["status"]["phase"].as_str().unwrap().to_owned()
}

#[test]
fn claim_is_provisioned_within_its_classs_topologies() {
    let topologies = "allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]";
    let outcome = load(claim("") + &class(&format!("provisioner: kubernetes.io/aws-ebs, {topologies}")));
    let volume = outcome.one("PersistentVolume");
    assert_eq!(outcome.one("PersistentVolumeClaim")["spec"]["volumeName"], volume["metadata"]["name"]);
    assert_eq!(volume["spec"]["csi"]["driver"], "ebs.csi.aws.com");
    assert_eq!(
        volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"],
        json!([{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a", "b"]}]}])
    );
}

#[test]
fn claim_that_nothing_would_provision_stays_pending() {
    assert_eq!(phase(claim("") + &class("provisioner: a.io")), "Bound");
    for input in [
        claim(""),
        claim("") + &class("provisioner: kubernetes.io/no-provisioner"),
        claim("") + &class("provisioner: a.io, volumeBindingMode: WaitForFirstConsumer"),
        claim("selector: {matchLabels: {a: b}}") + &class("provisioner: a.io"),
    ] {
        assert_eq!(phase(input.clone()), "Pending", "{input}");
    }
}

#[test]
fn unbound_claim_of_a_dump_waits_until_a_manifest_adds_what_it_lacks() {
    let waiting = dumped(&claim("")).replacen("spec: {", "status: {phase: Pending}, spec: {", 1);
    let volume = "spec: {storageClassName: disks, accessModes: [ReadWriteOnce], capacity: {storage: 2Gi}}";
    assert_eq!(phase(waiting.clone() + &dumped(&class("provisioner: a.io"))), "Pending");
    assert_eq!(phase(waiting.clone() + &class("provisioner: a.io")), "Bound");
    assert_eq!(phase(waiting + &object("v1", "PersistentVolume", "disk", volume)), "Bound");
}

#[test]
fn volume_that_states_its_status_keeps_it_unless_it_is_from_a_dump() {
    let rest = "spec: {storageClassName: disks, accessModes: [ReadWriteOnce], capacity: {storage: 2Gi}}, status: {phase: Available}";
    let volume = object("v1", "PersistentVolume", "disk", rest);
    assert_eq!(phase(claim("") + &volume), "Pending");
    assert_eq!(phase(claim("") + &dumped(&volume)), "Bound");
}
