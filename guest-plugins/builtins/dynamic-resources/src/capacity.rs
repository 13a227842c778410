//! Counts how many copies of the pod a node has devices for. The count ranks a gang's domains, so it is made only for
//! members of gangs.

use std::rc::Rc;

use crate::allocator::{Allocator, NodeResult, Outcome};
use crate::candidates::Candidate;
use crate::demand::Demand;
use crate::needs::Needs;
use crate::pool::Pool;

/// For each row, a number of pods, or `u32::MAX` where it is not known.
pub struct Capacities {
    pub by_row: Vec<u32>,
    /// For each of the pod's claims, whether it comes from a template, so that each member has its own.
    is_from_template: Vec<bool>,
}

impl Capacities {
    /// `None` for a pod that is in no group.
    pub fn new(needs: &Needs, rows: usize) -> Option<Self> {
        needs.pod.group()?;
        let templates = needs.pod.json::<Vec<Option<String>>>("/spec/resourceClaims/*/resourceClaimTemplateName");
        let is_from_template = Vec::from_iter(templates.ok()?.iter().flatten().map(Option::is_some));
        Some(Self { by_row: vec![u32::MAX; rows], is_from_template })
    }

    pub fn add(&mut self, visit: &NodeResult) {
        if matches!(visit.outcome, Outcome::Fits(_))
            && self.is_countable(&visit.group.demand)
            && let Some(count) = count(visit.allocator, visit.pools)
        {
            self.by_row[visit.row] = count;
        }
    }

    /// Whether each member needs a fixed number of its own devices, without alternatives or constraints.
    fn is_countable(&self, demand: &Demand) -> bool {
        let is_own = |index: usize| self.is_from_template.get(index) == Some(&true);
        demand.claims.iter().all(|claim| claim.index.is_none_or(is_own) && claim.constraints.is_empty())
            && demand.requests().all(|(_, request)| match request.alternatives.as_slice() {
                [only] => only.count().is_some() && !only.spec.admin_access,
                _ => false,
            })
    }
}

/// Counts the copies that fit on one node. Returns `None` if any candidate is shared, is a partition, or serves other
/// nodes too. The count may be too high where requests have candidates in common.
fn count<'a>(allocator: &Allocator<'_, 'a>, pools: &[Rc<Pool<'a>>]) -> Option<u32> {
    let mut devices = Vec::new();
    let mut needed = 0;
    let mut pods = usize::MAX;
    for (position, request) in allocator.demand.requests() {
        let alternative = &request.alternatives[0];
        let before = devices.len();
        for pool in pools.iter().filter(|pool| allocator.is_usable(pool)) {
            let wanted = (&*allocator.demand.claims[position], alternative);
            let judge = |&device| Candidate::judge(pool, device, wanted, allocator.context.rules).ok();
            for candidate in pool.devices.iter().filter_map(judge).filter(|candidate| candidate.failure.is_none()) {
                if pool.is_shared_by_nodes || candidate.share.is_some() || !candidate.counters().is_empty() {
                    return None;
                }
                devices.push((Rc::as_ptr(pool), candidate.position));
            }
        }
        needed += alternative.count()?;
        pods = pods.min((devices.len() - before) / alternative.count()?);
    }
    devices.sort_unstable();
    devices.dedup();
    Some(pods.min(devices.len().checked_div(needed)?) as u32)
}
