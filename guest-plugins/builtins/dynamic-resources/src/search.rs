//! Finds devices for all of a pod's requests on one node, depth first, in kube-scheduler's order.
//!
//! The search finds the same solution as kube-scheduler's, with three shortcuts:
//!
//! - It gives up on a request when too few candidates are left.
//! - It gives up on the node when requests together need more devices than they have candidates.
//! - After a device has led to a dead end, it skips the devices that no request or constraint can tell from that one.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::api::{Attribute, MAX_DEVICES};
use crate::candidates::Candidate;
use crate::demand::{AllocationError, Alternative, Demand};
use crate::pool::Pool;

/// What it costs to look up one attribute of one device.
const STEPS_PER_ATTRIBUTE: usize = 24;

/// One request on one node, with the candidates of each of its alternatives.
pub struct RequestCandidates<'d, 'a> {
    /// Its claim's position in the demand.
    pub claim: usize,
    pub options: Vec<AlternativeCandidates<'d, 'a>>,
}

/// One alternative on one node, with the devices that could serve it.
pub struct AlternativeCandidates<'d, 'a> {
    pub alternative: &'d Alternative,
    pub candidates: Vec<Candidate<'a>>,
    /// How many devices it must get. For `allocationMode: All` that includes matching devices in use, and is at least
    /// 1.
    pub needed: usize,
}

/// One device that a request gets.
#[derive(Clone)]
pub struct Pick<'d, 'a> {
    pub claim: usize,
    /// The request's index among all requests of the demand.
    pub request: usize,
    /// The index of `alternative` within the request.
    pub rank: usize,
    pub alternative: &'d Alternative,
    pub candidate: Candidate<'a>,
}

/// Why a search has ended without an answer.
pub enum Stop {
    OutOfSteps,
    Failed(AllocationError),
}

/// One frame of the search's stack, which chooses one device for one request.
#[derive(Default)]
struct Level {
    request: usize,
    rank: usize,
    /// How many devices the request has already.
    filled: usize,
    /// The next candidate to try.
    cursor: usize,
    /// Whether the last entry of `Search::picks` belongs to this level.
    has_pick: bool,
    /// The equivalence classes of the devices that have led to a dead end.
    dead_ends: Vec<usize>,
}

type DeviceId = (*const (), usize);

pub struct Search<'s, 'd, 'a> {
    demand: &'d Demand,
    choices: &'s [RequestCandidates<'d, 'a>],
    /// A claim's position and one of its constraints, which is left out to see whether it is the obstacle.
    pub without: Option<(usize, usize)>,
    pub steps_left: usize,
    picks: Vec<Pick<'d, 'a>>,
    /// The equivalence class of each device that others can replace. The map is built at the first dead end.
    equivalence_classes: Option<FxHashMap<DeviceId, usize>>,
}

impl<'s, 'd, 'a> Search<'s, 'd, 'a> {
    pub fn new(demand: &'d Demand, choices: &'s [RequestCandidates<'d, 'a>], steps: usize) -> Self {
        Self { demand, choices, without: None, steps_left: steps, picks: Vec::new(), equivalence_classes: None }
    }

    /// Returns the first solution, if any. It does not recurse, since CEL needs most of the guest's small stack.
    pub fn run(&mut self) -> Result<Option<Vec<Pick<'d, 'a>>>, Stop> {
        let mut levels = vec![Level::default()];
        while let Some(level) = levels.last_mut() {
            let Some(choice) = self.choices.get(level.request) else {
                return Ok(Some(std::mem::take(&mut self.picks)));
            };
            if std::mem::take(&mut level.has_pick) {
                if self.equivalence_classes.is_none() && !self.prepare_backtracking()? {
                    return Ok(None);
                }
                let dead_end = self.picks.pop().and_then(|pick| self.equivalence_class(&pick.candidate));
                level.dead_ends.extend(dead_end);
            }
            if self.pick_next(level)? {
                level.has_pick = true;
                let next = match level.filled + 1 {
                    filled if filled == choice.options[level.rank].needed => {
                        Level { request: level.request + 1, ..Level::default() }
                    }
                    filled => Level {
                        request: level.request,
                        rank: level.rank,
                        filled,
                        cursor: level.cursor,
                        ..Level::default()
                    },
                };
                levels.push(next);
            } else if level.filled == 0 && level.rank + 1 < choice.options.len() {
                *level = Level { request: level.request, rank: level.rank + 1, ..Level::default() };
            } else {
                levels.pop();
            }
        }
        Ok(None)
    }

    fn pick_next(&mut self, level: &mut Level) -> Result<bool, Stop> {
        let choice = &self.choices[level.request];
        let AlternativeCandidates { alternative, candidates, needed } = &choice.options[level.rank];
        let lacking = needed - level.filled;
        self.spend()?;
        if self.picks.iter().filter(|pick| pick.claim == choice.claim).count().saturating_add(lacking) > MAX_DEVICES {
            return Ok(false);
        }
        while let Some(candidate) = candidates.get(level.cursor) {
            let are_enough_left = candidates.len() - level.cursor >= lacking;
            level.cursor += 1;
            if !are_enough_left && candidate.failure.is_none() {
                continue;
            }
            self.spend()?;
            let pick = Pick {
                claim: choice.claim,
                request: level.request,
                rank: level.rank,
                alternative,
                candidate: candidate.clone(),
            };
            if self.is_taken(&pick) {
                continue;
            }
            if let Some(failure) = &candidate.failure {
                return Err(Stop::Failed(failure.clone()));
            }
            let is_dead_end = !level.dead_ends.is_empty()
                && self.equivalence_class(candidate).is_some_and(|class| level.dead_ends.contains(&class));
            if is_dead_end || !self.has_room_for(&pick) {
                continue;
            }
            self.spend_on_attributes(&pick)?;
            if self.meets_constraints(&pick)? {
                self.picks.push(pick);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Charges for looking at one candidate, which takes a pass over the picks so far.
    fn spend(&mut self) -> Result<(), Stop> {
        self.take_steps(4 + self.picks.len())
    }

    /// Charges for checking constraints. `matchAttribute` compares with one earlier pick, and `distinctAttribute` with
    /// each.
    fn spend_on_attributes(&mut self, new: &Pick) -> Result<(), Stop> {
        let constraints = &self.demand.claims[new.claim].constraints;
        let lookups = |&index: &usize| if constraints[index].is_distinct { 1 + self.picks.len() } else { 2 };
        self.take_steps(STEPS_PER_ATTRIBUTE * new.alternative.constraints.iter().map(lookups).sum::<usize>())
    }

    fn take_steps(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Stop::OutOfSteps)?;
        Ok(())
    }

    /// Prepares the shortcuts at the first dead end, which most searches never reach. Returns false if there is no
    /// solution.
    fn prepare_backtracking(&mut self) -> Result<bool, Stop> {
        if are_too_few(self.choices) {
            return Ok(false);
        }
        let offers = self.choices.iter().flat_map(|choice| &choice.options);
        let lookups: usize =
            offers.map(|offer| offer.candidates.len() * (1 + offer.alternative.constraints.len())).sum();
        self.take_steps(STEPS_PER_ATTRIBUTE * lookups)?;
        self.equivalence_classes = Some(equivalence_classes(self.demand, self.choices));
        Ok(true)
    }

    /// Whether the pod already has this device. Admin access may take a device that another of the pod's claims has.
    fn is_taken(&self, new: &Pick<'d, 'a>) -> bool {
        let is_admin = new.alternative.spec.admin_access;
        let mut holders = self.picks.iter().filter(|pick| pick.candidate.is_same_device(&new.candidate));
        holders.any(|pick| !pick.candidate.device.is_shareable() && (!is_admin || pick.claim == new.claim))
    }

    fn has_room_for(&self, new: &Pick<'d, 'a>) -> bool {
        let candidate = &new.candidate;
        if new.alternative.spec.admin_access || candidate.share.is_none() && candidate.counters().is_empty() {
            return true;
        }
        let occupying = self.picks.iter().filter(|pick| !pick.alternative.spec.admin_access);
        let taken: Vec<&Candidate> = occupying.map(|pick| &pick.candidate).collect();
        candidate.has_capacity(&taken) && candidate.has_counters(&taken)
    }

    fn meets_constraints(&self, new: &Pick) -> Result<bool, Stop> {
        let claim = &self.demand.claims[new.claim];
        let holds = |&index: &usize| {
            let constraint = &claim.constraints[index];
            let value = new.candidate.device.attribute(&constraint.attribute);
            let mut bound = self
                .picks
                .iter()
                .filter(|pick| pick.claim == new.claim && pick.alternative.constraints.contains(&index));
            let agrees = |pick: &Pick| pick.candidate.device.attribute(&constraint.attribute) == value;
            let is_known = value.as_deref().is_some_and(|value| *value != Attribute::default());
            is_known && if constraint.is_distinct { !bound.any(agrees) } else { bound.next().is_none_or(agrees) }
        };
        let mut constraints =
            new.alternative.constraints.iter().filter(|&&index| self.without != Some((new.claim, index)));
        match constraints.all(holds) {
            false if new.alternative.count().is_none() => Err(Stop::Failed(claim.failure(format!(
                ", request {}: cannot add device {} because a claim constraint would not be satisfied",
                new.alternative.name,
                new.candidate.device.id()
            )))),
            all_hold => Ok(all_hold),
        }
    }

    fn equivalence_class(&self, candidate: &Candidate<'a>) -> Option<usize> {
        let is_picked = self.picks.iter().any(|pick| pick.candidate.is_same_device(candidate));
        self.equivalence_classes.as_ref()?.get(&id_of(candidate)).copied().filter(|_| !is_picked)
    }
}

fn id_of(candidate: &Candidate) -> DeviceId {
    (Rc::<Pool>::as_ptr(&candidate.pool).cast(), candidate.position)
}

/// Whether some requests for whole devices need more devices than they have candidates between them. The test is made
/// for all requests together, and for each set with the same first candidate.
fn are_too_few(choices: &[RequestCandidates]) -> bool {
    let offers = || choices.iter().flat_map(|choice| &choice.options);
    // The search may yet find an error, which must be reported in place of the shortage.
    if offers()
        .any(|offer| offer.alternative.count().is_none() || offer.candidates.iter().any(|one| one.failure.is_some()))
    {
        return false;
    }
    let mut groups = FxHashMap::<Option<DeviceId>, (usize, FxHashSet<DeviceId>)>::default();
    for choice in choices {
        let [offer] = &choice.options[..] else { continue };
        if offer.alternative.spec.admin_access || offer.candidates.iter().any(|one| one.device.is_shareable()) {
            continue;
        }
        let Some(first) = offer.candidates.first() else { return true };
        for group in [None, Some(id_of(first))] {
            let (needed, devices) = groups.entry(group).or_default();
            *needed = needed.saturating_add(offer.needed);
            devices.extend(offer.candidates.iter().map(id_of));
        }
    }
    groups.values().any(|(needed, devices)| *needed > devices.len())
}

/// Numbers the equivalence classes of whole devices. Two are equivalent if they are candidates for the same
/// alternatives, and have the same values for those alternatives' constraints.
fn equivalence_classes(demand: &Demand, choices: &[RequestCandidates]) -> FxHashMap<DeviceId, usize> {
    let mut traits = FxHashMap::<DeviceId, Vec<_>>::default();
    let offers = choices.iter().flat_map(|choice| choice.options.iter().map(move |offer| (choice.claim, offer)));
    for (number, (claim, offer)) in offers.enumerate() {
        for candidate in offer.candidates.iter().filter(|one| !one.device.is_shareable() && one.counters().is_empty()) {
            let value = |&index: &usize| candidate.device.attribute(&demand.claims[claim].constraints[index].attribute);
            let values: Vec<_> = offer.alternative.constraints.iter().map(value).collect();
            traits.entry(id_of(candidate)).or_default().push((number, candidate.failure.is_some(), values));
        }
    }
    let mut numbers = FxHashMap::default();
    let number = |(device, traits)| {
        let next = numbers.len();
        (device, *numbers.entry(traits).or_insert(next))
    };
    traits.into_iter().map(number).collect()
}
