//! Sets up the search of each node, and keeps all searches of one call within a budget.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use wasched_sdk::Nodes;

use crate::api::MAX_DEVICES;
use crate::candidates::{Candidate, Unfit};
use crate::demand::{Alternative, Claim, Demand, Failure};
use crate::inventory::{Inventory, Sources};
use crate::needs::{Group, Needs};
use crate::packing::{Packing, tightness};
use crate::pool::Pool;
use crate::search::{Choice, Offer, Pick, Search, Stop};
use crate::taints::TaintRules;

/// Every node may take this many steps, which is enough to pick 32 devices among a hundred. A step is some 30 units of fuel.
pub const STEPS_PER_NODE: usize = 4_000;
/// The nodes that need more share these. Each gets a quarter of what is left.
const FURTHER_STEPS: usize = 6_000_000;

/// What came of one node.
#[derive(Clone)]
pub enum Outcome<'d, 'a> {
    Fits(Rc<[Pick<'d, 'a>]>),
    Short,
    /// It is short, and has a pool that is invalid.
    InvalidPools,
    OutOfBudget,
    Failed(Failure),
}

/// One node on which something has to be allocated.
pub struct Visit<'v, 'd, 'a> {
    pub row: usize,
    pub group: &'d Group,
    pub allocator: &'v Allocator<'d, 'a>,
    /// Those that the node reaches.
    pub pools: &'v [Rc<Pool<'a>>],
    pub outcome: &'v Outcome<'d, 'a>,
}

/// Searches the rows of each group that has a demand. Returns whether each row would fare the same in any batch.
pub fn for_each_node(
    packing: Packing,
    counts_evictions: bool,
    needs: &Needs,
    nodes: &Nodes,
    groups: &[Group],
    mut visit: impl FnMut(Visit) -> wasched_sdk::Result,
) -> wasched_sdk::Result<bool> {
    if groups.iter().all(|group| group.demand.claims.is_empty()) {
        return Ok(true);
    }
    // Each of these borrows from the one before it. The instance ends with the call, so none needs an owner.
    let sources = Box::leak(Box::new(Sources::read(nodes, counts_evictions)));
    let inventory = Box::leak(Box::new(Inventory::new(sources)));
    let rules = Box::leak(Box::new(TaintRules::read(&needs.catalogue)?));
    let context = Context { inventory, rules, packing, further_steps: Cell::new(FURTHER_STEPS) };
    for group in groups.iter().filter(|group| !group.demand.claims.is_empty()) {
        let allocator = Allocator::new(&context, &group.demand);
        for row in group.rows.iter().map(|&row| row as usize) {
            let pools = inventory.pools_on(row);
            visit(Visit { row, group, allocator: &allocator, pools: &pools, outcome: &allocator.allocate(&pools) })?;
        }
    }
    // A node that has needed the steps that nodes share might get fewer of them in another batch.
    Ok(context.further_steps.get() == FURTHER_STEPS)
}

/// What the searches of one call have in common.
pub struct Context<'a> {
    pub inventory: &'a Inventory<'a>,
    pub rules: &'a TaintRules,
    packing: Packing,
    further_steps: Cell<usize>,
}

type PoolId = *const ();

/// Those of one pool, and how many of its devices a request for all of them would have to get.
type Candidates<'a> = (Vec<Candidate<'a>>, usize);

pub struct Allocator<'d, 'a> {
    pub context: &'d Context<'a>,
    pub demand: &'d Demand,
    most_devices: usize,
    /// For pools that nodes share: each alternative's candidates and count of matches, and the outcomes of nodes that
    /// have no other pools.
    known_candidates: RefCell<FxHashMap<(PoolId, *const Alternative), Candidates<'a>>>,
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
                Outcome::Failed(Failure::Plain(format!("pool {pool} is invalid: {defect}").into()))
            }
            (Ok(None), Some(_)) => Outcome::InvalidPools,
            (Err(Stop::OutOfSteps), _) => Outcome::OutOfBudget,
            (Err(Stop::Failed(failure)), _) => Outcome::Failed(failure),
        }
    }

    fn search(&self, choices: &[Choice<'d, 'a>]) -> Result<Option<Vec<Pick<'d, 'a>>>, Stop> {
        let further_steps = &self.context.further_steps;
        let granted = STEPS_PER_NODE + further_steps.get() / 4;
        let mut search = Search::new(self.demand, choices, granted);
        let found = search.run();
        further_steps.set(further_steps.get() - (granted - search.steps_left).saturating_sub(STEPS_PER_NODE));
        found
    }

    pub fn choices(&self, pools: &[Rc<Pool<'a>>]) -> Result<Vec<Choice<'d, 'a>>, Failure> {
        let mut choices = Vec::new();
        for (position, claim) in self.demand.claims.iter().enumerate() {
            let mut least: usize = 0;
            for request in &claim.requests {
                let options = request.alternatives.iter().map(|alternative| self.offer(pools, claim, alternative));
                let options: Vec<Offer> = options.collect::<Result<_, _>>()?;
                least = least.saturating_add(options.iter().map(|offer| offer.needed).min().unwrap_or(0));
                choices.push(Choice { claim: position, options });
            }
            // A pod that asks for so much of an extended resource may still get it from another node's device plugin.
            if least > MAX_DEVICES && claim.index.is_some() {
                let text = format!(": number of requested devices {least} exceeds the claim limit of {MAX_DEVICES}");
                return Err(claim.failure(text));
            }
        }
        Ok(choices)
    }

    /// From 1.35 a pool is left alone while its driver updates it.
    pub fn is_usable(&self, pool: &Pool) -> bool {
        pool.layout.defect.is_none() && (!pool.is_incomplete || self.context.inventory.minor_version() < 35)
    }

    fn offer(
        &self,
        pools: &[Rc<Pool<'a>>],
        claim: &Claim,
        alternative: &'d Alternative,
    ) -> Result<Offer<'d, 'a>, Failure> {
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
            return failure.map_or(Ok(Offer { alternative, candidates, needed: matching.max(1) }), Err);
        };
        self.order(&mut candidates);
        Ok(Offer { alternative, candidates, needed })
    }

    fn candidates_in(&self, pool: &Rc<Pool<'a>>, claim: &Claim, alternative: &Alternative) -> Candidates<'a> {
        let mut candidates = Vec::new();
        let mut matching = 0;
        // Where only their being taken can rule candidates out, the search never looks beyond as many as the pod needs.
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
