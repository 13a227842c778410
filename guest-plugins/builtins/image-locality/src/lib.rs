//! `ImageLocality`: prefers nodes that already hold the pod's images.
//!
//! An image counts for its size times the share of all nodes that hold it, so that the few nodes with a rare image do
//! not draw all of its pods.

use wasched_sdk::prelude::*;
use wasched_sdk::{Description, MAX_SCORE, kubernetes_minor_version};

/// Up to this many bytes a node scores 0.
const WORTHLESS: i64 = 23 << 20;
/// From this many bytes per container a node scores 100.
const PLENTY_PER_CONTAINER: i64 = 1000 << 20;

support::policy_without_arguments!(ImageLocality);

impl Describer for ImageLocality {
    fn describe(&self, description: &Description) {
        description.name("ImageLocality");
    }
}

impl Scorer for ImageLocality {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        rows_are_independent();
        let mut images = Vec::new();
        for pointer in ["/spec/initContainers/*/image", "/spec/containers/*/image"] {
            images.extend(pod.json::<Vec<Option<String>>>(pointer)?.into_iter().flatten());
        }
        let containers = images.len();
        let volumes: Vec<Option<String>> = pod.json("/spec/volumes/*/image/reference")?.unwrap_or_default();
        let minor_version = if volumes.is_empty() { 0 } else { kubernetes_minor_version() };
        // Image volumes count from 1.36, and raise the ceiling from 1.37.
        images.extend(volumes.into_iter().filter(|reference| reference.is_some() && minor_version >= 36));
        let plenty = PLENTY_PER_CONTAINER * if minor_version >= 37 { images.len() } else { containers }.max(1) as i64;
        let all = Nodes::all();
        let held: Vec<_> =
            images.into_iter().flatten().filter_map(|name| HeldImage::find(name, &all, plenty)).collect();

        // Most nodes hold none of the images and score 0, so this visits the holders and not every node.
        let mut scores = vec![0; nodes.len()];
        if held.iter().fold(0, |sum: i64, image| sum.saturating_add(image.worth)) > WORTHLESS {
            let mut sums = vec![0; nodes.len()];
            for image in &held {
                for (holder, _) in nodes.image(&image.name) {
                    let sum = &mut sums[holder as usize];
                    *sum = plenty.min(*sum + image.worth);
                    scores[holder as usize] = score(*sum, plenty);
                }
            }
        }
        Ok(Scores::from_bytes(scores))
    }
}

/// An image of the pod that some node of the cluster holds.
struct HeldImage {
    name: String,
    /// The bytes that it counts for, as kube-scheduler's `scaledImageScore`.
    worth: i64,
}

impl HeldImage {
    fn find(name: String, all: &Nodes, plenty: i64) -> Option<Self> {
        let name = with_tag(name);
        let holders = all.image(&name);
        // Where nodes disagree on the size, kube-scheduler keeps the first that it saw.
        let &(_, size) = holders.first()?;
        let share = holders.len() as f64 / all.len() as f64;
        Some(Self { name, worth: ((size as f64 * share) as i64).clamp(0, plenty) })
    }
}

/// The score of a node whose images are worth `bytes`, at most `plenty`, as kube-scheduler's `calculatePriority`.
fn score(bytes: i64, plenty: i64) -> u8 {
    (MAX_SCORE * (bytes - WORTHLESS).max(0) / (plenty - WORTHLESS)) as u8
}

/// Nodes list images with a tag or digest. A colon before the last slash belongs to a registry's port.
fn with_tag(mut image: String) -> String {
    if !image.rsplit('/').next().is_some_and(|name| name.contains(':')) {
        image.push_str(":latest");
    }
    image
}

export!(ImageLocality: Scorer, Describer);
