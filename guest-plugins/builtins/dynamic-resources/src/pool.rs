//! One pool of devices, as a node finds it.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::holdings::{ClaimName, Holdings, Usage};
use crate::layout::Layout;
use crate::slices::{Device, Slice};

/// The claims that may hold a pool's devices. They are read only once some device turns out to be of interest.
pub struct Holders<'a> {
    pub holdings: Box<dyn Fn() -> &'a Holdings + 'a>,
    pub node_row: usize,
    pub released: Rc<[ClaimName]>,
}

pub struct Pool<'a> {
    pub driver: &'a str,
    pub name: &'a str,
    /// The node reaches these, each of which has its position in the layout.
    pub devices: Vec<(usize, Device<'a>)>,
    pub layout: Rc<Layout<'a>>,
    /// It has fewer or more slices than it announces, as while its driver updates it.
    pub is_incomplete: bool,
    pub has_binding_conditions: bool,
    /// Other nodes may be given this very value.
    pub is_shared_by_nodes: bool,
    holders: Holders<'a>,
    usage: OnceCell<Usage<'a>>,
}

/// A slice that a node reaches, or one device of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reached {
    pub slice_row: usize,
    pub device: Option<usize>,
}

/// The slices of a pool that count for a node.
pub struct Generation<'a> {
    /// Those of other nodes included, whose devices may use the same counters.
    pub slices: Vec<Slice<'a>>,
    is_incomplete: bool,
}

impl<'a> Generation<'a> {
    /// The newest that the node reaches. `None` if the driver has moved on without it.
    pub fn of(slices: &[Slice<'a>], reached: &[Reached], minor_version: impl Fn() -> u32) -> Option<Self> {
        let is_reached = |slice: &&Slice| reached.iter().any(|one| one.slice_row == slice.row);
        let newest = slices.iter().filter(is_reached).map(|slice| slice.generation()).max()?;
        let current: Vec<Slice> = slices.iter().copied().filter(|slice| slice.generation() == newest).collect();
        let announced = current[0].slice_count();
        if current.iter().filter(is_reached).count() == announced {
            return Some(Self { slices: current, is_incomplete: false });
        }
        // 1.34 counts only the slices that the node reaches.
        if minor_version() < 35 {
            return Some(Self { slices: current, is_incomplete: true });
        }
        let is_obsolete = slices.iter().any(|slice| slice.generation() > newest);
        (!is_obsolete).then_some(Self { is_incomplete: current.len() != announced, slices: current })
    }
}

impl<'a> Pool<'a> {
    pub fn new(generation: &Generation<'a>, reached: &[Reached], layout: Rc<Layout<'a>>, holders: Holders<'a>) -> Self {
        let mut devices = Vec::new();
        let mut has_binding_conditions = false;
        let mut first_position = 0;
        for &slice in &generation.slices {
            for one in reached.iter().filter(|one| one.slice_row == slice.row) {
                has_binding_conditions |= slice.has_binding_conditions();
                let indexes = one.device.map_or(0..slice.devices().len(), |index| index..index + 1);
                devices.extend(indexes.map(|index| (first_position + index, Device { slice, index })));
            }
            first_position += slice.devices().len();
        }
        Self {
            driver: generation.slices[0].driver(),
            name: generation.slices[0].pool(),
            devices,
            layout,
            is_incomplete: generation.is_incomplete,
            has_binding_conditions,
            is_shared_by_nodes: false,
            holders,
            usage: OnceCell::new(),
        }
    }

    pub fn usage(&self) -> &Usage<'a> {
        let Holders { holdings, node_row, released } = &self.holders;
        self.usage.get_or_init(|| holdings().usage(self.driver, self.name, &self.layout, *node_row, released))
    }

    /// As `driver/pool`.
    pub fn id(&self) -> String {
        [self.driver, self.name].join("/")
    }
}
