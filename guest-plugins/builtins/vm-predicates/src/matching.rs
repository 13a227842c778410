//! Gives each request a device of its own. First-fit is not enough: a loose request may take the only device that a
//! strict one could use, so this is a bipartite matching, grown along augmenting paths.

use crate::guest::MAX_REQUESTS;
use crate::offer::MAX_ENTRIES;

const WORDS: usize = MAX_ENTRIES.div_ceil(64);

// `Matcher::grow` records the requests that it has visited in the bits of one `u64`.
const _: () = assert!(MAX_REQUESTS <= 64);

/// A bit set of devices, numbered by their index in a host's list.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct DeviceSet([u64; WORDS]);

impl DeviceSet {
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

/// The state of a matching. It is reused from host to host, to save allocations.
#[derive(Default)]
pub struct Matcher {
    unused: DeviceSet,
    /// The devices of each request, one per copy.
    held: Vec<DeviceSet>,
}

impl Matcher {
    /// How many copies of the guest's requests can get devices at once, up to `bound`. `suits` has the devices that
    /// match each request.
    pub fn copies(&mut self, suits: &[DeviceSet], unused: DeviceSet, bound: u32) -> u32 {
        self.unused = unused;
        self.held.clear();
        self.held.resize(suits.len(), DeviceSet::default());
        (0..bound).take_while(|_| (0..suits.len()).all(|request| self.grow(suits, request, &mut 0))).count() as u32
    }

    /// Gives each request in turn the earliest device that leaves the rest matchable.
    pub fn select(&mut self, suits: &[DeviceSet], mut unused: DeviceSet) -> Option<Vec<usize>> {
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

    /// Finds one more device for a request: an unused one, or one whose present holder can be given another.
    fn grow(&mut self, suits: &[DeviceSet], request: usize, visited: &mut u64) -> bool {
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
