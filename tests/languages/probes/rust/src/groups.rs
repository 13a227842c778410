//! The hooks for groups. A tenant's policy may not have them, so one build of the probe leaves this file out.

use wasched_sdk::prelude::*;

use crate::Policy;

impl Grouper for Policy {
    fn assign(&self, pod: &Pod, membership: &Membership) -> Result {
        match pod.label("team").as_deref() {
            Some("held") => membership.hold("its coach is late"),
            Some("refused") => membership.refuse("no such sport"),
            Some(team) => {
                let minimum = self.number.try_into()?;
                membership.join("/metadata/labels/team", &format!("team-{team}"), Some("Team.example.com"), minimum);
                membership.evict_together();
            }
            None => {}
        }
        Ok(())
    }
}

impl Proposer for Policy {
    fn propose(&self, pod: &Pod, nodes: &Nodes, proposals: &Proposals) -> Result {
        let group = pod.group().ok_or("the pod is in no group")?;
        if group.value == "rejected" {
            let placed = pod.placed_members().ok_or("the group has no members")?;
            let counts = format!("{} {} {}", placed.count(), proposals.pending().len(), proposals.needed());
            let kind = group.kind.unwrap_or_default();
            proposals.reject_group(&format!("{} {kind} {} {counts}", group.name, group.minimum));
        }
        if group.value == "demanding" {
            proposals.require_members(&[2]);
        }
        let zones = nodes.label("zone");
        let in_zone = |zone: &str| zones.rows_where(|value| value.as_deref() == Some(zone));
        proposals.domain("zone 1", &in_zone("zone-1"), Some(1));
        proposals.domain("zone 2", &in_zone("zone-2"), None);
        Ok(())
    }
}
