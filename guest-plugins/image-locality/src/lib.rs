//! `ImageLocality`: prefers nodes that already hold the pod's images.
//!
//! An image counts for its size times the share of all nodes that hold it, so that the few nodes with a rare image do
//! not draw all of its pods.

use wasched_sdk::MAX_SCORE;
use wasched_sdk::prelude::*;

/// Up to this many bytes a node scores 0.
const WORTHLESS: i64 = 23 << 20;
/// From this many bytes per container a node scores 100.
const PLENTY_PER_CONTAINER: i64 = 1000 << 20;

support::policy_without_arguments!(ImageLocality);

impl Scorer for ImageLocality {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        rows_are_independent();
        let mut images = Vec::new();
        for pointer in ["/spec/initContainers/*/image", "/spec/containers/*/image"] {
            images.extend(pod.json::<Vec<Option<String>>>(pointer)?.into_iter().flatten());
        }
        let plenty = PLENTY_PER_CONTAINER * images.len() as i64;
        let all = Nodes::all();
        let worth = |image: String| {
            let image = with_tag(image);
            let holders = all.image(&image);
            // Where nodes disagree on the size, kube-scheduler keeps the first that it saw.
            let &(_, size) = holders.first()?;
            let share = holders.len() as f64 / all.len() as f64;
            Some((image, ((size as f64 * share) as i64).clamp(0, plenty)))
        };
        let held: Vec<(String, i64)> = images.into_iter().flatten().filter_map(worth).collect();

        let mut scores = vec![0; nodes.len()];
        if held.iter().fold(0, |sum: i64, (_, bytes)| sum.saturating_add(*bytes)) > WORTHLESS {
            let mut sums = vec![0; nodes.len()];
            for (image, bytes) in &held {
                for (row, _) in nodes.image(image) {
                    let sum = &mut sums[row as usize];
                    *sum = plenty.min(*sum + bytes);
                    scores[row as usize] = (MAX_SCORE * (*sum - WORTHLESS).max(0) / (plenty - WORTHLESS)) as u8;
                }
            }
        }
        Ok(Scores::from_bytes(scores))
    }
}

/// Nodes list images with a tag or digest. A colon before the last slash belongs to a registry's port.
fn with_tag(mut image: String) -> String {
    if !image.rsplit('/').next().is_some_and(|name| name.contains(':')) {
        image.push_str(":latest");
    }
    image
}

export!(ImageLocality: Scorer);
