//! A grouper and proposer for tests. It makes the calls that its arguments list, whether or not the contract allows them.

use serde::Deserialize;
use wasched_sdk::prelude::*;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GangPuppet {
    /// For pods with the label `team`, whose value names the group.
    assign: Vec<Assignment>,
    propose: Vec<Proposal>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Assignment {
    /// A mark and a minimum.
    Join(String, u32),
    EvictTogether,
    Hold(String),
    Refuse(String),
    Fail(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Proposal {
    /// A name, rows, and how many members fit at most.
    Domain(String, Vec<u32>, Option<u32>),
    /// This many domains of the first node.
    Domains(u32),
    Require(Vec<u32>),
    Reject(String),
    /// Rejects the group with all that the call can read of it.
    Report,
    Fail(String),
}

impl Grouper for GangPuppet {
    fn assign(&self, pod: &Pod, membership: &Membership) -> Result {
        let Some(team) = pod.label("team") else { return Ok(()) };
        for call in &self.assign {
            match call {
                Assignment::Join(mark, minimum) => membership.join(mark, &team, None, *minimum),
                Assignment::EvictTogether => membership.evict_together(),
                Assignment::Hold(reason) => membership.hold(reason),
                Assignment::Refuse(reason) => membership.refuse(reason),
                Assignment::Fail(error) => return Err(error.as_str().into()),
            }
        }
        Ok(())
    }
}

impl Proposer for GangPuppet {
    fn propose(&self, pod: &Pod, nodes: &Nodes, proposals: &Proposals) -> Result {
        for call in &self.propose {
            match call {
                Proposal::Domain(name, rows, at_most) => proposals.domain(name, rows, *at_most),
                Proposal::Domains(count) => (0..*count).for_each(|_| proposals.domain("", &[0], None)),
                Proposal::Require(rows) => proposals.require_members(rows),
                Proposal::Reject(reason) => proposals.reject_group(reason),
                Proposal::Report => proposals.reject_group(&report(pod, nodes, proposals)?),
                Proposal::Fail(error) => return Err(error.as_str().into()),
            }
        }
        Ok(())
    }
}

fn report(pod: &Pod, nodes: &Nodes, proposals: &Proposals) -> Result<String> {
    let (group, placed) = pod.group().zip(pod.placed_members()).ok_or("the pod is in no group")?;
    let names = proposals.pending().text("/metadata/name");
    let pending: Vec<&str> = names.iter().flatten().map(String::as_str).collect();
    let takes_pod: Vec<bool> = nodes.capacity().iter().map(|capacity| *capacity > 0).collect();
    Ok(format!(
        "{} of kind {} by {}={} has a minimum of {}; pending {}; needed {}; placed {:?}; open {takes_pod:?}",
        group.name,
        group.kind.as_deref().unwrap_or("none"),
        group.mark,
        group.value,
        group.minimum,
        pending.join(" "),
        proposals.needed(),
        nodes.count(&placed),
    ))
}

export!(GangPuppet: Grouper, Proposer);
