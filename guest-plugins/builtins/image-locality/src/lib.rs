//! `ImageLocality`: prefers nodes that already hold the pod's images.
//!
//! An image counts for its size times the share of all nodes that hold it, so that the few nodes with a rare image do
//! not draw all of its pods.

use wasched_sdk::prelude::*;
use wasched_sdk::{Description, MAX_SCORE, kubernetes_minor_version};

/// A node whose images count for at most this many bytes scores 0.
const MIN_THRESHOLD: i64 = 23 << 20;
/// A node whose images count for this many bytes per container scores 100.
const MAX_THRESHOLD_PER_CONTAINER: i64 = 1000 << 20;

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
        let counted = if minor_version >= 37 { images.len() } else { containers };
        let max_threshold = MAX_THRESHOLD_PER_CONTAINER * counted.max(1) as i64;
        let all = Nodes::all();
        let held: Vec<_> =
            images.into_iter().flatten().filter_map(|name| HeldImage::find(name, &all, max_threshold)).collect();

        // Most nodes hold none of the images and score 0, so this visits the holders and not every node.
        let mut scores = vec![0; nodes.len()];
        if held.iter().fold(0, |sum: i64, image| sum.saturating_add(image.scaled_size)) > MIN_THRESHOLD {
            let mut sums = vec![0; nodes.len()];
            for image in &held {
                for (holder, _) in nodes.image(&image.name) {
                    let sum = &mut sums[holder as usize];
                    *sum = max_threshold.min(*sum + image.scaled_size);
                    scores[holder as usize] = score(*sum, max_threshold);
                }
            }
        }
        Ok(Scores::from_bytes(scores))
    }
}

/// An image of the pod that some node of the cluster holds.
struct HeldImage {
    name: String,
    /// The image's size times the share of nodes that hold it, as kube-scheduler's `scaledImageScore`.
    scaled_size: i64,
}

impl HeldImage {
    fn find(name: String, all: &Nodes, max_threshold: i64) -> Option<Self> {
        let name = with_tag(name);
        let holders = all.image(&name);
        // Where nodes disagree on the size, the first by name counts. kube-scheduler keeps the first that it happened
        // to see.
        let &(_, size) = holders.first()?;
        let share = holders.len() as f64 / all.len() as f64;
        Some(Self { name, scaled_size: ((size as f64 * share) as i64).clamp(0, max_threshold) })
    }
}

/// Scores a node whose images count for `bytes`, at most `max_threshold`, as kube-scheduler's `calculatePriority` does.
fn score(bytes: i64, max_threshold: i64) -> u8 {
    (MAX_SCORE * (bytes - MIN_THRESHOLD).max(0) / (max_threshold - MIN_THRESHOLD)) as u8
}

/// Nodes list images with a tag or digest. A colon before the last slash belongs to a registry's port.
fn with_tag(mut image: String) -> String {
    if !image.rsplit('/').next().is_some_and(|name| name.contains(':')) {
        image.push_str(":latest");
    }
    image
}

export!(ImageLocality: Scorer, Describer);
