//! Works out for each node which volume each unbound claim would get there, or why the node is rejected.

use storage::{VOLUME, name_of};
use support::resources::amount;
use wasched_sdk::prelude::*;
use wasched_sdk::wants_detail;

use crate::candidates::{self, Candidates};
use crate::claims::{Claims, WaitingClaim};
use crate::provision::Provisioner;
use crate::topology::{Topology, mask};

/// Why a node is rejected. The variants are in the order in which kube-scheduler lists its reasons.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    OutOfReach,
    NoVolume,
    NoRoom,
    VolumeIsGone,
}

impl Cause {
    pub fn reason(self) -> &'static str {
        match self {
            Self::OutOfReach => "node(s) didn't match PersistentVolume's node affinity",
            Self::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Self::NoRoom => "node(s) did not have enough free storage",
            Self::VolumeIsGone => "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
        }
    }
}

/// The nodes that are rejected for one claim and one cause.
pub struct RejectedNodes {
    pub cause: Cause,
    pub rows: Vec<u32>,
    /// Empty unless the caller wants details, as `explain` does.
    pub detail: String,
}

/// A series of checks, of which a node reports the first that it fails.
struct Checks {
    passing: Vec<u32>,
    rejections: Vec<RejectedNodes>,
}

impl Checks {
    fn new(topology: &Topology) -> Self {
        Self { passing: topology.every_row(), rejections: Vec::new() }
    }

    fn require(&mut self, passes: impl Fn(usize) -> bool, cause: Cause, detail: impl FnOnce() -> String) {
        // Both lists are written for every row, which leaves no branch to mispredict.
        let mut rows = vec![0; self.passing.len()];
        let mut kept = 0;
        let mut failed = 0;
        for at in 0..self.passing.len() {
            let row = self.passing[at];
            let passes = passes(row as usize);
            self.passing[kept] = row;
            rows[failed] = row;
            kept += usize::from(passes);
            failed += usize::from(!passes);
        }
        self.passing.truncate(kept);
        rows.truncate(failed);
        if failed > 0 {
            self.rejections.push(RejectedNodes {
                cause,
                rows,
                detail: if wants_detail() { detail() } else { String::new() },
            });
        }
    }
}

/// The existing volume that one claim would take on each node.
struct Choices {
    candidates: Candidates,
    by_node: Vec<Option<u32>>,
}

/// What would become of the pod's claims on each node of a batch.
pub struct Plan {
    /// For each waiting claim. `None` where it takes no existing volume on any node.
    choices: Vec<Option<Choices>>,
    rejections: Vec<RejectedNodes>,
}

impl Plan {
    pub fn new(claims: &Claims, nodes: &Nodes) -> Result<Self> {
        let mut topology = Topology::new(nodes);
        let mut plan = Self { choices: Vec::new(), rejections: Vec::new() };
        if !claims.bound.is_empty() {
            plan.rejections = check_bound(claims, &mut topology)?;
        }
        if !claims.waiting.is_empty() {
            plan.serve_waiting(claims, &mut topology)?;
        }
        Ok(plan)
    }

    /// The existing volume that a waiting claim takes on a node, unless a new one is to be made.
    pub fn volume_name(&self, claim: usize, row: usize) -> Option<String> {
        let choices = self.choices[claim].as_ref()?;
        Some(name_of(&choices.candidates.volumes, choices.by_node[row]? as usize))
    }

    /// For each of the `rows` nodes, the size of the existing volume that the claim takes there.
    pub fn volume_sizes(&self, claim: usize, rows: usize) -> Vec<Option<i64>> {
        let Some(choices) = &self.choices[claim] else { return vec![None; rows] };
        let sizes = choices.candidates.volumes.quantity("/spec/capacity/storage");
        choices.by_node.iter().map(|volume| sizes[(*volume)? as usize]).collect()
    }

    /// The rejections, sorted by cause. A node is in at most one for its bound claims and one for its unbound claims.
    pub fn rejections_by_cause(mut self) -> impl Iterator<Item = RejectedNodes> {
        self.rejections.sort_by_key(|rejected| rejected.cause);
        self.rejections.into_iter()
    }

    /// Finds or provisions a volume for each unbound claim, and rejects the nodes on which neither is possible.
    fn serve_waiting(&mut self, claims: &Claims, topology: &mut Topology) -> Result {
        let mut checks = Checks::new(topology);
        for claim in claims.waiting.iter().filter(|claim| !claim.is_shared_with_group) {
            let Some(node) = &claim.selected_node else { continue };
            let selected = mask(topology.nodes.named(std::slice::from_ref(node)), topology.nodes.len());
            let detail = || format!("claim {} is being provisioned for node {node}", claim.name);
            checks.require(|row| selected[row], Cause::NoVolume, detail);
        }
        for claim in &claims.waiting {
            let choices = if claim.selected_node.is_none() { self.choose(claims, claim, topology)? } else { None };
            let is_served = |row: usize| choices.as_ref().is_some_and(|choices| choices.by_node[row].is_some());
            if !checks.passing.iter().all(|&row| is_served(row as usize)) {
                check_provisioning(claim, is_served, &mut checks, topology)?;
            }
            self.choices.push(choices);
        }
        self.rejections.extend(checks.rejections);
        Ok(())
    }

    /// Gives the claim, on each node, the best volume that the node reaches and no earlier claim took there.
    fn choose(&self, claims: &Claims, claim: &WaitingClaim, topology: &mut Topology) -> Result<Option<Choices>> {
        let earlier =
            || claims.waiting.iter().zip(&self.choices).filter_map(|(claim, choices)| Some((claim, choices.as_ref()?)));
        let reserved_is_taken =
            earlier().any(|(other, choices)| other.name == claim.name && choices.candidates.is_reserved);
        let candidates = candidates::find(claims, claim, reserved_is_taken)?;
        if candidates.ranked.is_empty() {
            return Ok(None);
        }
        let competitors: Vec<_> = earlier()
            .map(|(_, choices)| choices)
            .filter(|choices| !choices.candidates.is_reserved && !candidates.is_reserved)
            .collect();
        let mut by_node = vec![None; topology.nodes.len()];
        candidates::for_each_reach(&candidates, competitors.len() + 1, topology, |volume, rows| {
            for row in rows.iter().map(|&row| row as usize) {
                if by_node[row].is_none()
                    && competitors.iter().all(|competitor| competitor.by_node[row] != Some(volume))
                {
                    by_node[row] = Some(volume);
                }
            }
        })?;
        Ok(Some(Choices { candidates, by_node }))
    }
}

fn check_bound(claims: &Claims, topology: &mut Topology) -> Result<Vec<RejectedNodes>> {
    let mut checks = Checks::new(topology);
    for &row in &claims.bound {
        let claim = claims.all.objects.select(&[row as u32]);
        let volume = claim.follow("/spec/volumeName", VOLUME);
        let describe = |what: &str| {
            let volume = claim.text("/spec/volumeName").get(0).clone().unwrap_or_default();
            format!("volume {volume} of claim {} {what}", claims.all.named[row].name)
        };
        if volume.exists()[0] {
            let reach = crate::bound::reach(&volume, topology)?;
            checks.require(|row| reach[row], Cause::OutOfReach, || describe("cannot be reached from this node"));
        } else {
            checks.require(|_| false, Cause::VolumeIsGone, || describe("does not exist"));
        }
    }
    Ok(checks.rejections)
}

/// Nodes on which no existing volume serves the claim must be able to get a new one.
fn check_provisioning(
    claim: &WaitingClaim,
    is_served: impl Fn(usize) -> bool,
    checks: &mut Checks,
    topology: &mut Topology,
) -> Result {
    let describe = |what: &str| format!("claim {} has no volume here, and class {} {what}", claim.name, claim.class);
    let Some(provisioner) = Provisioner::of(claim) else {
        checks.require(is_served, Cause::NoVolume, || describe("makes none"));
        return Ok(());
    };
    if let Some(allowed) = provisioner.allowed(topology)? {
        checks.require(|row| allowed[row] || is_served(row), Cause::NoVolume, || describe("does not allow this node"));
    }
    if let Some(room) = provisioner.has_room(claim, topology.nodes) {
        let detail = || describe(&format!("reports no room for {}", amount("storage", claim.size.unwrap_or_default())));
        checks.require(|row| room[row] || is_served(row), Cause::NoRoom, detail);
    }
    Ok(())
}
