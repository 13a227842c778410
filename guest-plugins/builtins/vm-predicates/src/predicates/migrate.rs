//! Migrate: a guest does not move to the host that it is leaving.

use wasched_sdk::{PodQuery, Requirement};

use crate::case::Case;
use crate::hosts::{Cure, Hosts, rows_where};
use crate::keys;

const REASON: &str = "the source of the migration";

pub fn check(case: &Case, hosts: &mut Hosts) {
    if let Some(source) = &case.guest.migrate_from {
        let rows = case.nodes.named(std::slice::from_ref(source));
        hosts.fail(rows, REASON, Cure::Never, |_| format!("{} is {source}", keys::MIGRATE_FROM));
    }
    // KubeVirt does not name the source, but both launcher pods carry the UID of their virtual machine instance.
    if case.guest.migration_target
        && let Some(instance) = case.pod.label(keys::CREATED_BY)
    {
        let query = PodQuery::new(&[Requirement::equals(keys::CREATED_BY, &instance)]);
        query.in_namespaces(&[case.pod.namespace()], None);
        let counts = case.nodes.count_pods(&query);
        let rows = rows_where(counts.len(), |row| counts[row] > 0);
        hosts.fail(rows, REASON, Cure::Never, |_| format!("it runs a pod with {}={instance}", keys::CREATED_BY));
    }
}
