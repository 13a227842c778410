//! Migrate: a guest does not move to the host that it is leaving.

use wasched_sdk::{PodQuery, Requirement};

use crate::context::Context;
use crate::hosts::{Hosts, Preemption, rows_where};
use crate::keys;

const REASON: &str = "the source of the migration";

pub fn check(context: &Context, hosts: &mut Hosts) {
    if let Some(source) = &context.guest.migrate_from {
        let rows = context.nodes.named(std::slice::from_ref(source));
        hosts.reject(rows, REASON, Preemption::NeverHelps, |_| format!("{} is {source}", keys::MIGRATE_FROM));
    }
    // KubeVirt does not name the source, but both launcher pods carry the UID of their virtual machine instance.
    if context.guest.migration_target
        && let Some(instance) = context.pod.label(keys::CREATED_BY)
    {
        let query = PodQuery::new(&[Requirement::equals(keys::CREATED_BY, &instance)]);
        query.in_namespaces(&[context.pod.namespace()], None);
        let counts = context.nodes.count_pods(&query);
        let rows = rows_where(counts.len(), |row| counts[row] > 0);
        hosts.reject(rows, REASON, Preemption::NeverHelps, |_| {
            format!("it runs a pod with {}={instance}", keys::CREATED_BY)
        });
    }
}
