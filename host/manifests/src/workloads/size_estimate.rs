//! Counts what workloads will make before any of it is made, so that input past a limit is refused at once.

use serde_json::Value;

use super::plan::{Batch, Plan};
use crate::admit::Admission;
use crate::control_plane::NewPod;
use crate::error::Problem;
use crate::limits;
use crate::values::{list, namespace};

/// The number of objects so far, and the bytes of the generated ones.
pub(crate) struct SizeEstimate {
    objects: usize,
    bytes: usize,
}

impl SizeEstimate {
    /// Starts from the number of objects that have been read.
    pub fn new(objects: usize) -> Self {
        Self { objects, bytes: 0 }
    }

    /// Adds the plan's objects, and fails if they would exceed a limit.
    pub fn add(&mut self, plan: &Plan, admission: &Admission) -> Result<(), Problem> {
        plan.batches.iter().try_for_each(|batch| self.add_batch(batch, admission))
    }

    fn add_batch(&mut self, batch: &Batch, admission: &Admission) -> Result<(), Problem> {
        let Some(slot) = batch.first_slot() else { return Ok(()) };
        let NewPod { pod, claims } = batch.maker.make(slot);
        let entries = list(&pod["spec"]["resourceClaims"]).iter();
        let templates = entries.filter_map(|entry| admission.claim_template(namespace(&pod), entry));
        let made_with_pod: Vec<&Value> = claims.iter().chain(templates).collect();
        let ephemeral = list(&pod["spec"]["volumes"]).iter().filter(|volume| !volume["ephemeral"].is_null()).count();
        let size: usize = made_with_pod.iter().chain([&&pod]).map(|object| object.to_string().len()).sum();

        let pods = batch.pod_count();
        self.bytes = self.bytes.saturating_add(pods.saturating_mul(size));
        self.objects = self.objects.saturating_add(pods.saturating_mul(1 + made_with_pod.len() + ephemeral));
        let text = if self.bytes > limits::GENERATED_BYTES {
            let most = limits::GENERATED_BYTES >> 30;
            format!("with its {pods} pods of {size} bytes, generated pods exceed the limit of {most} GiB")
        } else if self.objects > limits::OBJECTS {
            format!("with its {pods} pods, the input exceeds the limit of {} objects", limits::OBJECTS)
        } else {
            return Ok(());
        };
        Err(Problem::at("spec", text))
    }
}
