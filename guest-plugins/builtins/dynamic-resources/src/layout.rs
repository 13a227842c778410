//! The names and counters of one generation of a pool's devices. Nodes of one model share a layout.

use rustc_hash::FxHashMap;

use crate::amount::Amount;
use crate::slices::{Device, Slice};

/// A device is identified by its *position*: its index among the devices of all the slices, in order.
#[derive(Default)]
pub struct Layout<'a> {
    pub positions: FxHashMap<&'a str, usize>,
    /// What the pool has of each counter.
    pub counters: Vec<Amount>,
    /// By position: the counters that the device takes, as indexes into `counters`.
    pub consumption: Vec<Vec<(usize, Amount)>>,
    /// Why the pool is invalid, if it is.
    pub defect: Option<String>,
}

/// Indexes into [`Layout::counters`], by the names of the counter set and the counter.
type CounterIndexes<'a> = FxHashMap<(&'a str, &'a str), usize>;

impl<'a> Layout<'a> {
    /// Before 1.35, counter sets belong to one slice, and others may use the same names.
    pub fn new(slices: &[Slice<'a>], are_counters_per_slice: bool) -> Self {
        let mut layout = Self::default();
        let mut of_pool = CounterIndexes::default();
        let mut set_names = Vec::new();
        let mut by_slice = Vec::new();
        for slice in slices {
            let mut own = CounterIndexes::default();
            for set in slice.shared_counters() {
                if set_names.contains(&&set.name) && !are_counters_per_slice {
                    layout.defect.get_or_insert_with(|| format!("duplicate counter set name {}", set.name));
                }
                set_names.push(&set.name);
                for (name, counter) in &set.counters {
                    own.insert((&set.name, name), layout.counters.len());
                    layout.counters.push(counter.value);
                }
            }
            of_pool.extend(&own);
            by_slice.push(own);
        }
        for (slice, own) in slices.iter().zip(&by_slice) {
            slice.devices().for_each(|device| layout.add(device, own, &of_pool));
        }
        layout
    }

    fn add(&mut self, device: Device<'a>, of_slice: &CounterIndexes, of_pool: &CounterIndexes) {
        if self.positions.insert(device.name(), self.consumption.len()).is_some() {
            self.defect.get_or_insert_with(|| format!("duplicate device name {}", device.name()));
        }
        let mut consumption = Vec::new();
        for set in device.counters() {
            for (name, counter) in &set.counters {
                let key = (set.name.as_str(), name.as_str());
                match of_slice.get(&key).or_else(|| of_pool.get(&key)) {
                    Some(&index) => consumption.push((index, counter.value)),
                    None => self.defect = Some(format!("counter {name} not found in counter set {}", set.name)),
                }
            }
        }
        self.consumption.push(consumption);
    }
}
