//! Volcano's `minTaskMember`: how many pods of each task must be among a gang's members.

use wasched_sdk::prelude::*;

use crate::gang::{annotation, has_started};
use crate::spec::Spec;

/// The annotation, or else the label, that names a pod's task.
const TASK: &str = "volcano.sh/task-spec";

/// Each task that has a minimum above 0, with that minimum.
pub struct MinTasks(Vec<(String, u32)>);

impl MinTasks {
    /// Takes `minTaskMember`. As in Volcano, it is ignored if the counts add up to more than the gang's `minimum`.
    pub fn take(spec: &mut Spec, minimum: u32) -> Self {
        let mut tasks = Vec::new();
        spec.within("minTaskMember", |counts| {
            for task in counts.names() {
                match counts.take_count(&task) {
                    Ok(0) => {}
                    Ok(count) => tasks.push((task, count)),
                    Err(_) => counts.refuse(&task, "must be a number of pods"),
                }
            }
        });
        let sum: u64 = tasks.iter().map(|(_, count)| u64::from(*count)).sum();
        Self(if sum > minimum.into() { Vec::new() } else { tasks })
    }

    /// Whether the minimums need any pod besides this one.
    pub fn exceed(&self, pod: &Pod) -> bool {
        let is_own = |task: &String| annotation(pod, TASK).or_else(|| pod.label(TASK)).as_ref() == Some(task);
        self.0.iter().any(|(task, count)| *count > 1 || !is_own(task))
    }

    /// Tells the host which pending members must be placed for each task's minimum. An error names a task that has too
    /// few.
    pub fn require(
        &self,
        pod: &Pod,
        minimum: u32,
        nodes: &Nodes,
        proposals: &Proposals,
    ) -> std::result::Result<(), String> {
        if self.0.is_empty() {
            return Ok(());
        }
        let pending = tasks_of(&proposals.pending());
        let placed =
            pod.placed_members().map(|members| tasks_of(&nodes.residents(members.query()))).unwrap_or_default();
        let mut required = Vec::new();
        for (task, count) in &self.0 {
            let lacking = (*count as usize).saturating_sub(placed.iter().filter(|own| *own == task).count());
            let rows: Vec<u32> =
                (0..).zip(&pending).filter(|(_, own)| *own == task).map(|(row, _)| row).take(lacking).collect();
            // Once the gang has started, the pods that a task lacks may have succeeded, and those count too.
            if rows.len() < lacking && !has_started(pod, minimum, proposals) {
                return Err(format!("waiting for members of the task {task}: {} of {count} exist", rows.len()));
            }
            required.extend(rows);
        }
        proposals.require_members(&required);
        Ok(())
    }
}

/// Each pod's task, which is empty if it names none.
fn tasks_of(pods: &Objects) -> Vec<String> {
    let annotations = pods.annotation(TASK);
    let labels = pods.label(TASK);
    let task = |(annotation, label): (&Option<String>, &Option<String>)| {
        annotation.iter().chain(label).find(|task| !task.is_empty()).cloned().unwrap_or_default()
    };
    annotations.iter().zip(labels.iter()).map(task).collect()
}
