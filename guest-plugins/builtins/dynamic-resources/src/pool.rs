//! One pool of devices as one node sees it: its current slices, the devices in reach, and their usage.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::layout::Layout;
use crate::slices::{Device, Slice};
use crate::usage::{AllocatedClaims, ClaimName, Usage};

/// Where to find the claims that may hold a pool's devices. They are read only when a device's usage is first needed.
pub struct ClaimSource<'a> {
    pub claims: Box<dyn Fn() -> &'a AllocatedClaims + 'a>,
    pub node_row: usize,
    pub released: Rc<[ClaimName]>,
}

pub struct Pool<'a> {
    pub driver: &'a str,
    pub name: &'a str,
    /// The devices that the node reaches, each with its position in the layout.
    pub devices: Vec<(usize, Device<'a>)>,
    pub layout: Rc<Layout<'a>>,
    /// Whether the pool has fewer or more slices than it announces, as it does while its driver updates it.
    pub is_incomplete: bool,
    pub has_binding_conditions: bool,
    /// Whether this `Pool` value is cached and used for other nodes too.
    pub is_shared_by_nodes: bool,
    claim_source: ClaimSource<'a>,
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
    /// Includes the slices of other nodes, whose devices may use the same counters.
    pub slices: Vec<Slice<'a>>,
    is_incomplete: bool,
}

impl<'a> Generation<'a> {
    /// The newest generation that the node reaches. `None` if that is partial and the pool has a newer one elsewhere.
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
    pub fn new(
        generation: &Generation<'a>,
        reached: &[Reached],
        layout: Rc<Layout<'a>>,
        claim_source: ClaimSource<'a>,
    ) -> Self {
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
            claim_source,
            usage: OnceCell::new(),
        }
    }

    pub fn usage(&self) -> &Usage<'a> {
        let ClaimSource { claims, node_row, released } = &self.claim_source;
        self.usage.get_or_init(|| claims().usage(self.driver, self.name, &self.layout, *node_row, released))
    }

    /// As `driver/pool`.
    pub fn id(&self) -> String {
        [self.driver, self.name].join("/")
    }
}
