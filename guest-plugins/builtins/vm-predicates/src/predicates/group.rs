//! Group: a guest shares no host with the groups that it excludes, and does with those that it requires.

use crate::context::Context;
use crate::guest::{self, Strategy};
use crate::hosts::{Hosts, Preemption, rows_where};
use crate::keys;

pub fn check(context: &Context, hosts: &mut Hosts) {
    let mut relations = members(context, [Strategy::Require, Strategy::Exclude]);
    // `require` is checked first. Evictions cannot help a host that breaks both rules, and its rejection must say so.
    relations.sort_by_key(|(_, strategy, _)| *strategy == Strategy::Exclude);
    for (group, strategy, members) in relations {
        if strategy == Strategy::Require {
            let rows = rows_where(members.len(), |row| members[row] == 0);
            let detail = |_| format!("{group}=require, and no guest here is in it");
            hosts.reject(rows, "no guest of a required group", Preemption::NeverHelps, detail);
        } else {
            // A guest that excludes its own group fits only once on a host.
            let is_member = context.guest.groups.iter().any(|own| own == group);
            hosts.limit(
                "a guest of an excluded group",
                |row, bound| match members[row] {
                    0 if is_member => 1,
                    0 => bound,
                    _ => 0,
                },
                |row| format!("{group}=exclude, and {} guest(s) here are in it", members[row]),
            );
        }
    }
}

/// For each of the guest's relations with one of these strategies: the group's members on each host.
pub fn members<'a>(context: &'a Context, strategies: [Strategy; 2]) -> Vec<(&'a str, Strategy, Vec<u32>)> {
    let relations = context.guest.relations.iter().filter(|(_, strategy)| strategies.contains(strategy));
    let mut relations: Vec<_> =
        relations.map(|(group, strategy)| (group.as_str(), *strategy, vec![0; context.nodes.len()])).collect();
    if relations.is_empty() {
        return relations;
    }
    for guests in context.namespace_guests(|query| query.with_annotation(keys::GROUPS, true)) {
        let groups = guests.parse(keys::GROUPS, guest::groups);
        for (group, _, members) in &mut relations {
            for row in groups.rows_where(|groups| groups.iter().flatten().any(|own| own == group)) {
                members[guests.hosts[row as usize] as usize] += 1;
            }
        }
    }
    relations
}
