//! `VolumeZone`: a volume with zone or region labels is usable only from nodes that carry the same.

use storage::{BETA_REGION, BETA_ZONE, CLAIM, ClassNames, PodClaims, REGION, VOLUME, ZONE, ZONE_SEPARATOR, not_found};
use wasched_sdk::Description;
use wasched_sdk::prelude::*;

/// Each topology label of a volume, with the node label that is used if the node lacks that one.
const LABELS: [(&str, &str); 4] = [(BETA_ZONE, ZONE), (BETA_REGION, REGION), (ZONE, ZONE), (REGION, REGION)];

support::policy_without_arguments!(VolumeZone);

/// The values that one label of one volume allows for a node.
struct Demand {
    claim: usize,
    key: &'static str,
    fallback_key: &'static str,
    values: Vec<String>,
}

impl Demand {
    fn is_met_by(&self, node: Node) -> bool {
        let label = node.label(self.key).or_else(|| node.label(self.fallback_key));
        label.is_some_and(|label| self.values.iter().any(|value| value == label))
    }
}

impl Describer for VolumeZone {
    const KINDS: &[&str] = &[CLAIM, VOLUME];

    fn describe(&self, description: &Description) {
        description.name("VolumeZone");
    }
}

impl Predicate for VolumeZone {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let Some(claims) = PodClaims::persistent(pod) else { return Ok(()) };
        rows_are_independent();
        let volumes = claims.objects.follow("/spec/volumeName", VOLUME);
        if let Some(reason) = first_missing_volume(&claims, &volumes) {
            verdicts.reject_pod(&Rejection::new(reason));
            return Ok(());
        }
        let demands = demands(&volumes);
        if demands.is_empty() {
            return Ok(());
        }

        verdicts.check(nodes, |node| {
            // A node without any of the labels is taken to be in a cluster of one zone.
            if LABELS.iter().all(|(key, _)| node.label(key).is_none()) {
                return Ok(());
            }
            let Some(unmet) = demands.iter().find(|demand| !demand.is_met_by(node)) else { return Ok(()) };
            Err(Rejection::new("node(s) had no available volume zone").detail(|| {
                let volume = storage::name_of(&volumes, unmet.claim);
                let claim = &claims.named[unmet.claim].name;
                format!("volume {volume} of claim {claim} needs {} to be {}", unmet.key, unmet.values.join(" or "))
            }))
        });
        Ok(())
    }
}

/// Says why the pod must wait, if a claim has no volume. A claim whose class waits for the first consumer needs none.
fn first_missing_volume(claims: &PodClaims, volumes: &Objects) -> Option<String> {
    let claim_exists = claims.objects.exists();
    let volume_exists = volumes.exists();
    if !volume_exists.contains(&false) {
        return None;
    }
    let volume_names = claims.objects.text("/spec/volumeName");
    let class_names = ClassNames::of(&claims.objects);
    let classes = class_names.classes();
    let class_exists = classes.exists();
    let waits = storage::waits_for_consumer(&classes);
    (0..claims.named.len()).filter(|&row| !volume_exists[row]).find_map(|row| {
        if !claim_exists[row] {
            return Some(not_found("persistentvolumeclaim", &claims.named[row].name));
        }
        match (volume_names.text(row).unwrap_or_default(), class_names.get(row)) {
            ("", "") => Some("PersistentVolumeClaim had no pv name and storageClass name".to_owned()),
            ("", class) if !class_exists[row] => Some(not_found("storageclass.storage.k8s.io", class)),
            ("", _) => (!waits[row]).then(|| "PersistentVolume had no name".to_owned()),
            (volume, _) => Some(not_found("persistentvolume", volume)),
        }
    })
}

fn demands(volumes: &Objects) -> Vec<Demand> {
    let mut demands = Vec::new();
    for (key, fallback_key) in LABELS {
        for (claim, label) in volumes.label(key).iter().enumerate() {
            let Some(label) = label else { continue };
            let values: Vec<_> = label.split(ZONE_SEPARATOR).map(|value| value.trim().to_owned()).collect();
            // kube-scheduler ignores a label with an empty entry.
            if !values.iter().any(String::is_empty) {
                demands.push(Demand { claim, key, fallback_key, values });
            }
        }
    }
    demands
}

export!(VolumeZone: Predicate, Describer);
