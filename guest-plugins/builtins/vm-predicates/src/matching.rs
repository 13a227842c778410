//! Gives each request a device of its own. First-fit is not enough: a loose request may take the only device that a
//! strict one could use, so this is a bipartite matching, grown along augmenting paths.

use crate::guest::MAX_REQUESTS;
use crate::offer::MAX_ENTRIES;

const WORDS: usize = MAX_ENTRIES.div_ceil(64);

// One word records which requests a search has been through.
const _: () = assert!(MAX_REQUESTS <= 64);

/// Devices, by their place in a host's list.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Set([u64; WORDS]);

impl Set {
    /// The devices below `count` for which `test` holds.
    #[inline]
    pub fn of(count: usize, test: impl Fn(usize) -> bool) -> Self {
        let mut set = Self::default();
        (0..count).filter(|&device| test(device)).for_each(|device| set.toggle(device));
        set
    }

    pub fn count_in(&self, other: &Self) -> u32 {
        self.0.iter().zip(other.0).map(|(word, other)| (word & other).count_ones()).sum()
    }

    #[inline]
    fn first_in(&self, other: &Self) -> Option<usize> {
        let common = self.0.iter().zip(other.0).map(|(word, other)| word & other);
        common.enumerate().find(|(_, word)| *word != 0).map(|(at, word)| at * 64 + word.trailing_zeros() as usize)
    }

    #[inline]
    fn toggle(&mut self, device: usize) {
        self.0[device / 64] ^= 1 << (device % 64);
    }
}

/// Reusable room for matching, so that no host costs an allocation.
#[derive(Default)]
pub struct Matcher {
    unused: Set,
    /// The devices of each request, one per copy.
    held: Vec<Set>,
}

impl Matcher {
    /// How many copies of the requests can be matched at once, up to `bound`. `suits` has each request's devices.
    pub fn copies(&mut self, suits: &[Set], unused: Set, bound: u32) -> u32 {
        self.unused = unused;
        self.held.clear();
        self.held.resize(suits.len(), Set::default());
        (0..bound).take_while(|_| (0..suits.len()).all(|request| self.grow(suits, request, &mut 0))).count() as u32
    }

    /// Gives each request in turn the earliest device that leaves the rest matchable.
    pub fn select(&mut self, suits: &[Set], mut unused: Set) -> Option<Vec<usize>> {
        let mut choose = |request: usize| {
            let mut untried = suits[request];
            while let Some(device) = untried.first_in(&unused) {
                untried.toggle(device);
                unused.toggle(device);
                if self.copies(&suits[request + 1..], unused, 1) == 1 {
                    return Some(device);
                }
                unused.toggle(device);
            }
            None
        };
        (0..suits.len()).map(&mut choose).collect()
    }

    /// Finds one more device for a request: an unused one, or one whose holder can be given another.
    fn grow(&mut self, suits: &[Set], request: usize, visited: &mut u64) -> bool {
        *visited |= 1 << request;
        if let Some(device) = suits[request].first_in(&self.unused) {
            self.unused.toggle(device);
            self.held[request].toggle(device);
            return true;
        }
        for holder in 0..suits.len() {
            if *visited & (1 << holder) == 0
                && let Some(device) = suits[request].first_in(&self.held[holder])
                && self.grow(suits, holder, visited)
            {
                self.held[holder].toggle(device);
                self.held[request].toggle(device);
                return true;
            }
        }
        false
    }
}
