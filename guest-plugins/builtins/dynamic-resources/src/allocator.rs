//! Runs the search for devices on each node, and keeps all searches of one call within a budget of steps.
//!
//! Steps are counted in place of time, so that a search ends the same way on every machine.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use wasched_sdk::Nodes;

use crate::api::MAX_DEVICES;
use crate::candidates::{Candidate, Unfit};
use crate::demand::{AllocationError, Alternative, Claim, Demand};
use crate::inventory::{Inventory, Sources};
use crate::needs::{Needs, NodeGroup};
use crate::packing::{Packing, tightness};
use crate::pool::Pool;
use crate::search::{AlternativeCandidates, Pick, RequestCandidates, Search, Stop};
use crate::taints::TaintRules;

/// Every node may take this many steps, which is enough to pick 32 devices among a hundred.
pub const STEPS_PER_NODE: usize = 4_000;
/// The reserve for nodes that need more steps. Each may use a quarter of what is left.
const RESERVE_STEPS: usize = 6_000_000;

/// The result of the search on one node.
#[derive(Clone)]
pub enum Outcome<'d, 'a> {
    Fits(Rc<[Pick<'d, 'a>]>),
    /// The node has too few devices.
    Short,
    /// The node has too few devices, and one of its pools is invalid.
    InvalidPools,
    OutOfBudget,
    Failed(AllocationError),
}

/// The search's result for one node on which something has to be allocated.
pub struct NodeResult<'v, 'd, 'a> {
    pub row: usize,
    pub group: &'d NodeGroup,
    pub allocator: &'v Allocator<'d, 'a>,
    /// The pools that the node reaches.
    pub pools: &'v [Rc<Pool<'a>>],
    pub outcome: &'v Outcome<'d, 'a>,
}

/// Searches every node on which something has to be allocated, and passes each result to `visit`. Returns whether each
/// result is independent of the other nodes in the batch.
pub fn for_each_node(
    packing: Packing,
    counts_evictions: bool,
    needs: &Needs,
    nodes: &Nodes,
    groups: &[NodeGroup],
    mut visit: impl FnMut(NodeResult) -> wasched_sdk::Result,
) -> wasched_sdk::Result<bool> {
    if groups.iter().all(|group| group.demand.claims.is_empty()) {
        return Ok(true);
    }
    // Each value borrows from the one before it. Leaking them is harmless, since the instance ends with the call.
    let sources = Box::leak(Box::new(Sources::read(nodes, counts_evictions)));
    let inventory = Box::leak(Box::new(Inventory::new(sources)));
    let rules = Box::leak(Box::new(TaintRules::read(&needs.class_cache)?));
    let context = Context { inventory, rules, packing, reserve_steps: Cell::new(RESERVE_STEPS) };
    for group in groups.iter().filter(|group| !group.demand.claims.is_empty()) {
        let allocator = Allocator::new(&context, &group.demand);
        for row in group.rows.iter().map(|&row| row as usize) {
            let pools = inventory.pools_on(row);
            visit(NodeResult {
                row,
                group,
                allocator: &allocator,
                pools: &pools,
                outcome: &allocator.allocate(&pools),
            })?;
        }
    }
    // A node that drew on the reserve of steps might get fewer of them in another batch.
    Ok(context.reserve_steps.get() == RESERVE_STEPS)
}

/// What the searches of one call have in common.
pub struct Context<'a> {
    pub inventory: &'a Inventory<'a>,
    pub rules: &'a TaintRules,
    packing: Packing,
    reserve_steps: Cell<usize>,
}

type PoolId = *const ();

/// The candidates in one pool, and the number of its devices that `allocationMode: All` would have to get.
type Candidates<'a> = (Vec<Candidate<'a>>, usize);

/// Allocates one demand on one node after another.
pub struct Allocator<'d, 'a> {
    pub context: &'d Context<'a>,
    pub demand: &'d Demand,
    most_devices: usize,
    /// For pools that nodes share, the candidates of each alternative.
    known_candidates: RefCell<FxHashMap<(PoolId, *const Alternative), Candidates<'a>>>,
    /// The outcomes of nodes that reach only shared pools.
    known_outcomes: RefCell<FxHashMap<Vec<PoolId>, Outcome<'d, 'a>>>,
}

impl<'d, 'a> Allocator<'d, 'a> {
    fn new(context: &'d Context<'a>, demand: &'d Demand) -> Self {
        Self {
            context,
            demand,
            most_devices: demand.most_devices(),
            known_candidates: RefCell::default(),
            known_outcomes: RefCell::default(),
        }
    }

    fn allocate(&self, pools: &[Rc<Pool<'a>>]) -> Outcome<'d, 'a> {
        if !pools.iter().all(|pool| pool.is_shared_by_nodes) {
            return self.allocate_from(pools);
        }
        let key = pools.iter().map(|pool| Rc::as_ptr(pool).cast()).collect();
        self.known_outcomes.borrow_mut().entry(key).or_insert_with(|| self.allocate_from(pools)).clone()
    }

    fn allocate_from(&self, pools: &[Rc<Pool<'a>>]) -> Outcome<'d, 'a> {
        let found = self.choices(pools).map_err(Stop::Failed).and_then(|choices| self.search(&choices));
        let invalid = pools
            .iter()
            .find_map(|pool| Some((pool.name, pool.layout.defect.as_ref().filter(|_| !pool.is_incomplete)?)));
        match (found, invalid) {
            (Ok(Some(picks)), _) => Outcome::Fits(picks.into()),
            (Ok(None), None) => Outcome::Short,
            (Ok(None), Some((pool, defect))) if self.context.inventory.minor_version() < 35 => {
                Outcome::Failed(AllocationError::Plain(format!("pool {pool} is invalid: {defect}").into()))
            }
            (Ok(None), Some(_)) => Outcome::InvalidPools,
            (Err(Stop::OutOfSteps), _) => Outcome::OutOfBudget,
            (Err(Stop::Failed(failure)), _) => Outcome::Failed(failure),
        }
    }

    fn search(&self, choices: &[RequestCandidates<'d, 'a>]) -> Result<Option<Vec<Pick<'d, 'a>>>, Stop> {
        let reserve_steps = &self.context.reserve_steps;
        let granted = STEPS_PER_NODE + reserve_steps.get() / 4;
        let mut search = Search::new(self.demand, choices, granted);
        let found = search.run();
        reserve_steps.set(reserve_steps.get() - (granted - search.steps_left).saturating_sub(STEPS_PER_NODE));
        found
    }

    /// Finds the candidates of every alternative of every request.
    pub fn choices(&self, pools: &[Rc<Pool<'a>>]) -> Result<Vec<RequestCandidates<'d, 'a>>, AllocationError> {
        let mut choices = Vec::new();
        for (position, claim) in self.demand.claims.iter().enumerate() {
            let mut least: usize = 0;
            for request in &claim.requests {
                let options = request.alternatives.iter().map(|alternative| self.offer(pools, claim, alternative));
                let options: Vec<AlternativeCandidates> = options.collect::<Result<_, _>>()?;
                least = least.saturating_add(options.iter().map(|offer| offer.needed).min().unwrap_or(0));
                choices.push(RequestCandidates { claim: position, options });
            }
            // The limit does not fail a claim for extended resources, since another node's device plugin may offer that
            // many.
            if least > MAX_DEVICES && claim.index.is_some() {
                let text = format!(": number of requested devices {least} exceeds the claim limit of {MAX_DEVICES}");
                return Err(claim.failure(text));
            }
        }
        Ok(choices)
    }

    /// Whether devices may be taken from a pool. From 1.35 a pool is skipped while its driver updates it.
    pub fn is_usable(&self, pool: &Pool) -> bool {
        pool.layout.defect.is_none() && (!pool.is_incomplete || self.context.inventory.minor_version() < 35)
    }

    fn offer(
        &self,
        pools: &[Rc<Pool<'a>>],
        claim: &Claim,
        alternative: &'d Alternative,
    ) -> Result<AlternativeCandidates<'d, 'a>, AllocationError> {
        let mut candidates = Vec::new();
        let mut matching = 0;
        for pool in pools {
            if alternative.count().is_none() && (pool.is_incomplete || pool.layout.defect.is_some()) {
                let name = alternative.name.rsplit('/').next().unwrap_or_default();
                let state = if pool.is_incomplete { "being updated" } else { "invalid" };
                let text = format!(
                    ", request {name}: asks for all devices, but resource pool {} is currently {state}",
                    pool.id()
                );
                return Err(claim.failure(text));
            }
            if !self.is_usable(pool) {
                continue;
            }
            let find = || self.candidates_in(pool, claim, alternative);
            let (found, count) = match pool.is_shared_by_nodes {
                true => {
                    let key = (Rc::as_ptr(pool).cast(), std::ptr::from_ref(alternative));
                    self.known_candidates.borrow_mut().entry(key).or_insert_with(find).clone()
                }
                false => find(),
            };
            candidates.extend(found);
            matching += count;
        }
        let Some(needed) = alternative.count() else {
            let failure = candidates.iter().find_map(|candidate| candidate.failure.clone());
            return failure.map_or(Ok(AlternativeCandidates { alternative, candidates, needed: matching.max(1) }), Err);
        };
        self.order(&mut candidates);
        Ok(AlternativeCandidates { alternative, candidates, needed })
    }

    fn candidates_in(&self, pool: &Rc<Pool<'a>>, claim: &Claim, alternative: &Alternative) -> Candidates<'a> {
        let mut candidates = Vec::new();
        let mut matching = 0;
        // Without constraints or counters, only being taken rules a candidate out, so the search needs no more than the
        // pod does.
        let are_alike =
            alternative.count().is_some() && alternative.constraints.is_empty() && pool.layout.counters.is_empty();
        let enough = if are_alike { self.most_devices } else { usize::MAX };
        for &device in &pool.devices {
            if candidates.len() >= enough && self.context.packing == Packing::FirstFit {
                break;
            }
            let judged = Candidate::judge(pool, device, (claim, alternative), self.context.rules);
            matching += usize::from(!matches!(judged, Err(Unfit::Selector(_) | Unfit::TooSmall | Unfit::Exhausted)));
            candidates.extend(judged.ok());
        }
        if candidates.len() > enough {
            self.order(&mut candidates);
            candidates.truncate(enough);
        }
        (candidates, matching)
    }

    fn order(&self, candidates: &mut [Candidate]) {
        if self.context.packing == Packing::Tight {
            candidates.sort_by_cached_key(tightness);
        }
    }
}
