//! Counts what workloads will make before any of it is made, so that input past a limit is refused at once.

use serde_json::Value;

use crate::error::{InputError, Problem};
use crate::kinds::Kind;
use crate::loader::{Loader, Waiting, key};
use crate::values::{list, text};
use crate::{controllers, limits};

impl Loader<'_> {
    /// Refuses the first workload with which generated objects would exceed a limit.
    pub(crate) fn check_workloads(&self, waiting: &[Waiting]) -> Result<(), InputError> {
        let mut objects = self.objects;
        let mut bytes: usize = 0;
        for waiting in waiting {
            let Some(kind) = waiting.kind.filter(|kind| kind.is_workload()) else { continue };
            let workload = waiting.object();
            let pods = self.pods_lacking(kind, &workload);
            let entries = list(&workload["spec"]["template"]["spec"]["resourceClaims"]).iter();
            let namespace = text(&workload["metadata"]["namespace"]);
            let templates: Vec<_> =
                entries.filter_map(|entry| self.admission.claim_template(namespace, entry)).collect();
            let size: usize = templates.iter().chain([&&workload["spec"]]).map(|spec| spec.to_string().len()).sum();
            bytes = bytes.saturating_add(pods.saturating_mul(size));
            objects = objects.saturating_add(pods.saturating_mul(1 + templates.len() + claims_per_pod(&workload)));
            let text = if bytes > limits::GENERATED_BYTES {
                let most = limits::GENERATED_BYTES >> 30;
                format!("with its {pods} pods of {size} bytes, generated pods exceed the limit of {most} GiB")
            } else if objects > limits::OBJECTS {
                format!("with its {pods} pods, the input exceeds the limit of {} objects", limits::OBJECTS)
            } else {
                continue;
            };
            return Err(waiting.origin.error(Problem::at("spec", text)));
        }
        Ok(())
    }

    fn pods_lacking(&self, kind: Kind, workload: &Value) -> usize {
        let existing = self.controlled.get(&key(workload)).map_or(&[][..], Vec::as_slice);
        match kind {
            Kind::Deployment if self.delegating.contains(&key(workload)) || workload["spec"]["paused"] == true => 0,
            Kind::DaemonSet => controllers::daemon_pods(workload, &self.nodes, existing).size_hint().0,
            Kind::Job => controllers::job_pods(workload, existing.len()).size_hint().0,
            _ => controllers::replicas(workload, existing.len()).size_hint().0,
        }
    }
}

fn claims_per_pod(workload: &Value) -> usize {
    let volumes = list(&workload["spec"]["template"]["spec"]["volumes"]);
    let ephemeral = volumes.iter().filter(|volume| volume["ephemeral"].get("volumeClaimTemplate").is_some());
    ephemeral.count() + list(&workload["spec"]["volumeClaimTemplates"]).len()
}
