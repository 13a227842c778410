//! Assigns disks to storages and NICs to networks. Each item in turn goes to the candidate that has the most free.

use crate::hosts::times;
use crate::offer::Entry;

/// A disk or a NIC, with the entries of one host list that could take it.
pub struct Item {
    /// Its place in the guest's request.
    pub request: usize,
    /// Bytes or addresses. An item of size 0 needs only a candidate.
    pub size: i64,
    /// Indexes into the host's list. Never empty.
    pub candidates: Vec<usize>,
}

impl Item {
    /// Returns `None` if `fits` accepts no entry.
    pub fn new<E: Entry>(request: usize, size: i64, entries: &[E], fits: impl Fn(&E) -> bool) -> Option<Self> {
        let mut candidates: Vec<usize> = (0..entries.len()).filter(|&at| fits(&entries[at])).collect();
        // Ties go to the first candidate, so sorting by name makes the choice independent of the list's order.
        candidates.sort_by_key(|&at| entries[at].name());
        (!candidates.is_empty()).then_some(Self { request, size, candidates })
    }

    #[inline]
    fn roomiest(&self, free: &[i64]) -> usize {
        self.candidates[1..].iter().fold(self.candidates[0], |best, &at| if free[at] > free[best] { at } else { best })
    }
}

/// A guest's items in the order in which they are placed. Hosts with the same list share one plan.
pub struct Plan {
    items: Vec<Item>,
    /// Which entries are the host's own, and so subject to the device hold.
    unshared: Vec<bool>,
    bounds: Vec<Bound>,
    /// The size of the items that might land on an unshared entry.
    unshared_size: i64,
}

/// The sizes from which [`Plan::copies`] estimates how many copies fit on the candidates of one item.
struct Bound {
    item: usize,
    /// The total size of one copy's items that might use these candidates. `must_take` counts those that have no
    /// others.
    might_take: i64,
    must_take: i64,
}

/// Why one copy did not fit.
pub enum Shortage {
    /// The request at this index is larger than the most that any candidate has left.
    Item { request: usize, most_free: i64 },
    /// The unshared entries would keep only this much, which is less than the hold.
    Hold { kept: i64 },
}

impl Plan {
    pub fn new<E: Entry>(items: Vec<Item>, entries: &[E]) -> Self {
        let unshared: Vec<bool> = entries.iter().map(|entry| !entry.is_shared()).collect();
        let size_of = |test: &dyn Fn(&[usize]) -> bool| {
            items.iter().filter(|item| test(&item.candidates)).fold(0i64, |sum, item| sum.saturating_add(item.size))
        };
        let mut bounds: Vec<Bound> = Vec::new();
        for (at, item) in items.iter().enumerate().filter(|(_, item)| item.size > 0) {
            // Of two items with the same candidates, the larger gives the tighter bounds.
            match bounds.iter_mut().find(|bound| items[bound.item].candidates == item.candidates) {
                Some(bound) if items[bound.item].size < item.size => bound.item = at,
                Some(_) => {}
                None => bounds.push(Bound {
                    item: at,
                    might_take: size_of(&|others| others.iter().any(|other| item.candidates.contains(other))),
                    must_take: size_of(&|others| others.iter().all(|other| item.candidates.contains(other))),
                }),
            }
        }
        let unshared_size = size_of(&|candidates| candidates.iter().any(|&at| unshared[at]));
        Self { items, unshared, bounds, unshared_size }
    }

    /// Whether the outcome depends on what is free in a shared entry.
    pub fn draws_on_shared(&self) -> bool {
        self.items.iter().any(|item| item.size > 0 && item.candidates.iter().any(|&at| !self.unshared[at]))
    }

    /// How many copies of the guest fit one after another, up to `bound`.
    ///
    /// Placing up to 256 copies on each of thousands of hosts is slow. So a lower and an upper estimate come first, and
    /// copies are placed only if those differ.
    #[inline]
    pub fn copies<'a>(&'a self, free: &'a [i64], hold: i64, bound: u32, counter: &mut CopyCounter<'a>) -> u32 {
        let mut at_least = bound;
        let mut at_most = bound;
        for &Bound { item, might_take, must_take } in &self.bounds {
            let Item { size, candidates, .. } = &self.items[item];
            // An item fails only when every candidate has less than its size, so up to that much of each is lost.
            let (total, usable) = candidates.iter().fold((0i64, size - 1), |(total, usable), &at| {
                (total.saturating_add(free[at]), usable.saturating_add((free[at] - (size - 1)).max(0)))
            });
            // A sum that has saturated proves nothing.
            at_least = if might_take == i64::MAX { 0 } else { times(usable, might_take, at_least) };
            if at_least < at_most && total < i64::MAX {
                at_most = times(total, must_take, at_most);
            }
        }
        if hold > 0 && self.unshared_size > 0 {
            at_least = times(self.unshared_free(free) - hold, self.unshared_size, at_least);
        }
        if at_least >= at_most {
            return at_most;
        }
        counter.copies(self, free, hold, at_most)
    }

    /// The entry that each request gets, in request order. `free` is called only if some item has several candidates.
    pub fn select(&self, free: impl FnOnce() -> Vec<i64>) -> Option<Vec<usize>> {
        let mut chosen = vec![0; self.items.len()];
        if self.items.iter().all(|item| item.candidates.len() == 1) {
            self.items.iter().for_each(|item| chosen[item.request] = item.candidates[0]);
        } else {
            self.place(&mut free(), 0, |request, entry| chosen[request] = entry).ok()?;
        }
        Some(chosen)
    }

    /// Says why not even one copy fits. `None` if one does.
    pub fn shortage(&self, free: &[i64], hold: i64) -> Option<Shortage> {
        self.place(&mut free.to_vec(), hold, |_, _| {}).err()
    }

    #[inline]
    fn place(&self, free: &mut [i64], hold: i64, mut chose: impl FnMut(usize, usize)) -> Result<(), Shortage> {
        let mut took_unshared = false;
        for item in &self.items {
            let entry = item.roomiest(free);
            if free[entry] < item.size {
                return Err(Shortage::Item { request: item.request, most_free: free[entry] });
            }
            free[entry] -= item.size;
            took_unshared |= self.unshared[entry];
            chose(item.request, entry);
        }
        if hold > 0 && took_unshared && self.unshared_free(free) < hold {
            return Err(Shortage::Hold { kept: self.unshared_free(free) });
        }
        Ok(())
    }

    #[inline]
    fn unshared_free(&self, free: &[i64]) -> i64 {
        free.iter().zip(&self.unshared).filter(|(_, own)| **own).fold(0, |sum, (&free, _)| sum.saturating_add(free))
    }
}

/// Counts copies by placing them. Guests come in few sizes, so many hosts have the same free amounts, and a hash table
/// of recent results answers for most hosts.
#[derive(Default)]
pub struct CopyCounter<'a> {
    recent: Vec<Option<CachedCount<'a>>>,
    scratch: Vec<i64>,
}

#[derive(Clone, Copy)]
struct CachedCount<'a> {
    plan: &'a Plan,
    free: &'a [i64],
    hold: i64,
    placed: u32,
    /// Whether a further copy was tried, and did not fit.
    full: bool,
}

impl<'a> CopyCounter<'a> {
    /// The table has 2^11 entries, which is few enough to initialize in every call.
    const BITS: u32 = 11;

    fn copies(&mut self, plan: &'a Plan, free: &'a [i64], hold: i64, bound: u32) -> u32 {
        self.recent.resize(1 << Self::BITS, None);
        let mix = |hash: u64, &amount: &i64| (hash.rotate_left(29) ^ amount as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.recent[(free.iter().fold(hold as u64, mix) >> (u64::BITS - Self::BITS)) as usize];
        if let Some(cached) = slot
            && std::ptr::eq(cached.plan, plan)
            && cached.hold == hold
            && cached.free.iter().eq(free)
            && (cached.full || cached.placed >= bound)
        {
            return cached.placed.min(bound);
        }
        self.scratch.clear();
        self.scratch.extend_from_slice(free);
        let placed = (0..bound).take_while(|_| plan.place(&mut self.scratch, hold, |_, _| {}).is_ok()).count() as u32;
        *slot = Some(CachedCount { plan, free, hold, placed, full: placed < bound });
        placed
    }
}
