//! Finds a claim's *home*: the node that holds its space, or has been promised for it.
//!
//! The home is the node of the claim's volume, or else the node selected for the claim, or else the node of a pod that
//! uses it. That pod may be placed and not yet bound.

use serde::Deserialize;
use wasched_sdk::Requirement;
use wasched_sdk::prelude::*;

use crate::pool::Kind;

pub const VOLUME: &str = "PersistentVolume";
pub const VOLUME_NAME: &str = "/spec/volumeName";

/// The label agent sets this label on a volume after it has created the volume and lowered the node's free space.
const MOUNTED_ON: &str = "/metadata/labels/NodeName";
pub const SELECTED_NODE: &str = "/metadata/annotations/volume.kubernetes.io~1selected-node";
const AFFINITY_TERMS: &str = "/spec/nodeAffinity/required/nodeSelectorTerms";

/// Returns the PersistentVolume of each claim.
pub fn volumes_of(claims: &Objects) -> Objects {
    claims.follow(VOLUME_NAME, VOLUME)
}

/// Returns the volumes of a class that have no claim, as one `Objects` for each phase.
pub fn volumes_without_claim(class: &str) -> impl Iterator<Item = Objects> {
    ["Released", "Available", "Failed"].into_iter().map(move |phase| {
        let volumes = Objects::find(VOLUME, "/status/phase", phase);
        volumes.select(&volumes.text("/spec/storageClassName").rows_where(|name| name.as_deref() == Some(class)))
    })
}

/// Returns the name of the node that each thick or thin volume is on.
pub fn mounted_on(volumes: &Objects) -> Vec<Option<String>> {
    node_names(volumes, MOUNTED_ON)
}

/// As [`mounted_on`], but returns positions in the cluster, which cost no string per node. Also returns the rows of the
/// volumes that lack the label.
pub fn mounted_positions(volumes: &Objects) -> (Vec<Option<u32>>, Vec<u32>) {
    let positions = volumes.node_position(MOUNTED_ON);
    let mut unmounted = rows_without(&positions);
    if !unmounted.is_empty() {
        // A volume on a node that has left the cluster has no position either, but it does have a home.
        let mut names = mounted_on(&volumes.select(&unmounted)).into_iter();
        unmounted.retain(|_| names.next().flatten().is_none());
    }
    (positions, unmounted)
}

/// Returns the name of each claim's home. Each name costs a string, so this is meant for a few claims.
pub fn names(claims: &Objects, kind: Kind) -> Vec<Option<String>> {
    let volumes = volumes_of(claims);
    let mut homes = match kind {
        Kind::Thick | Kind::Thin => mounted_on(&volumes),
        Kind::TopoLvm { provisioner } => affinity_values(&volumes, &format!("topology.{provisioner}/node")),
    };
    let homeless = rows_without(&homes);
    if !homeless.is_empty() {
        let promises = promised(&claims.select(&homeless), node_names);
        for (row, node) in homeless.into_iter().zip(promises) {
            homes[row as usize] = node;
        }
    }
    homes
}

/// Each claim's home as a position in the cluster, for claims whose volume names no node.
pub fn promised_positions(claims: &Objects) -> Vec<Option<u32>> {
    promised(claims, Objects::node_position)
}

/// Each TopoLVM claim's home as a position in the cluster.
pub fn topolvm_positions(claims: &Objects, provisioner: &str) -> Vec<Option<u32>> {
    let volumes = volumes_of(claims);
    let key = format!("topology.{provisioner}/node");
    // TopoLVM writes one term with one expression, which the host can resolve without sending names.
    let first = format!("{AFFINITY_TERMS}/0/matchExpressions/0");
    let mut homes = volumes.node_position(&format!("{first}/values/0"));
    let keys = volumes.text(&format!("{first}/key"));
    let operators = volumes.text(&format!("{first}/operator"));
    let keys = keys.map(|text| text.as_ref() == Some(&key));
    let operators = operators.map(|text| text.as_deref() == Some("In"));
    let others: Vec<u32> =
        (0..homes.len()).filter(|&row| !keys.get(row) || !operators.get(row)).map(|row| row as u32).collect();
    if others.is_empty() {
        return homes;
    }
    let mut unprovisioned = Vec::new();
    for (&row, name) in others.iter().zip(affinity_values(&volumes.select(&others), &key)) {
        match name {
            Some(name) => homes[row as usize] = Nodes::all().named(&[name]).first().copied(),
            None => unprovisioned.push(row),
        }
    }
    for (&row, home) in unprovisioned.iter().zip(promised_positions(&claims.select(&unprovisioned))) {
        homes[row as usize] = home;
    }
    homes
}

/// Returns the node selected for each claim, or else that of a pod that uses it. `read` reads a field that names a
/// node.
fn promised<T>(claims: &Objects, read: impl Fn(&Objects, &str) -> Vec<Option<T>>) -> Vec<Option<T>> {
    let mut homes = read(claims, SELECTED_NODE);
    let homeless = rows_without(&homes);
    if homeless.is_empty() {
        return homes;
    }
    // Users include pods that are placed and not yet bound, which covers the time until the annotation is seen.
    let users = claims.select(&homeless).users();
    // A nominated pod counts as a user too, while the host holds room for it.
    for pointer in ["/spec/nodeName", "/status/nominatedNodeName"] {
        for (claim, node) in users.parents().into_iter().zip(read(&users, pointer)) {
            let home = &mut homes[homeless[claim as usize] as usize];
            *home = home.take().or(node);
        }
    }
    homes
}

/// The value that each volume's required node affinity gives to `key`.
fn affinity_values(volumes: &Objects, key: &str) -> Vec<Option<String>> {
    #[derive(Deserialize)]
    struct Term {
        #[serde(default, rename = "matchExpressions")]
        match_expressions: Vec<Requirement>,
    }
    let nodes = volumes.text(AFFINITY_TERMS).map(|json| {
        let terms: Vec<Term> = serde_json::from_str(json.as_deref()?).ok()?;
        let mut expressions = terms.into_iter().flat_map(|term| term.match_expressions);
        expressions.find(|expression| expression.key == key && expression.operator == "In")?.values.into_iter().next()
    });
    nodes.iter().cloned().collect()
}

fn node_names(objects: &Objects, pointer: &str) -> Vec<Option<String>> {
    objects.text(pointer).iter().map(|name| name.clone().filter(|name| !name.is_empty())).collect()
}

/// The rows whose value is `None`.
pub fn rows_without<T>(column: &[Option<T>]) -> Vec<u32> {
    support::rows::rows_where(column.iter().map(Option::is_none))
}
