//! Status: the host is running, online and enabled. Tolerations do not help.

use wasched_sdk::Column;

use crate::case::Case;
use crate::hosts::{Cure, Hosts, rows_where};
use crate::keys;

pub fn check(case: &Case, hosts: &mut Hosts) {
    let nodes = case.nodes;
    let schedulable = nodes.label(keys::SCHEDULABLE);
    let stopped = schedulable.rows_where(|value| value.as_deref().is_some_and(|value| value != "true"));
    hosts.report(&stopped, &format!("{} is not true", keys::SCHEDULABLE), Cure::Never, |row| {
        format!("label {} is {:?}, expected \"true\"", keys::SCHEDULABLE, schedulable.text(row).unwrap_or_default())
    });

    // Whole conditions carry times, which would make every node's value distinct.
    let of_conditions = |field: &str| -> Column<Vec<Option<String>>> {
        let lists = nodes.field(&format!("/status/conditions/*/{field}"));
        lists.map(|json| json.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default())
    };
    let ready_at = of_conditions("type").map(|types| types.iter().position(|kind| kind.as_deref() == Some("Ready")));
    let statuses = of_conditions("status");
    let is_true: Column<Vec<bool>> =
        statuses.map(|list| list.iter().map(|one| one.as_deref() == Some("True")).collect());
    let offline =
        rows_where(nodes.len(), |row| ready_at.get(row).and_then(|at| is_true.get(row).get(at)) != Some(&true));
    hosts.report(&offline, "not Ready", Cure::Never, |row| {
        let status = ready_at.get(row).and_then(|at| statuses.get(row).get(at)?.as_deref());
        format!("condition Ready is {}, expected True", status.unwrap_or("absent"))
    });

    let cordoned = nodes.field("/spec/unschedulable").rows_where(|value| value.as_deref() == Some("true"));
    hosts.report(&cordoned, "cordoned", Cure::Never, |_| "spec.unschedulable is true, expected false".to_owned());

    for rows in [stopped, offline, cordoned] {
        hosts.retire(&rows);
    }
}
