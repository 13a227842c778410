//! ResourceSlices and their devices, read a field at a time.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use wasched_sdk::{Objects, escape_key};

use crate::api::{Attribute, Capacity, CounterSet, DeviceTaint};
use crate::columns::{ByElement, Parsed};

/// Each column costs the host a pass over all slices, and a selector can name any number of attributes.
const MAX_ATTRIBUTE_COLUMNS: usize = 32;
/// No valid name is longer: it is a domain, a slash and an identifier.
const MAX_ATTRIBUTE_NAME: usize = 128;

pub type Attributes = BTreeMap<String, Attribute>;
type UnparsedAttributes = Option<Box<RawValue>>;

pub struct Slices {
    pub objects: Objects,
    driver: Parsed<String>,
    pool: Parsed<String>,
    generation: Parsed<i64>,
    slice_count: Parsed<i64>,
    node_name: Parsed<String>,
    node_selector: Parsed<Value>,
    all_nodes: Parsed<bool>,
    per_device: Parsed<bool>,
    shared_counters: Parsed<Vec<CounterSet>>,
    names: ByElement<String>,
    capacity: ByElement<BTreeMap<String, Capacity>>,
    is_shareable: ByElement<bool>,
    counters: ByElement<Vec<CounterSet>>,
    taints: ByElement<Vec<DeviceTaint>>,
    binding_conditions: ByElement<Vec<String>>,
    failure_conditions: ByElement<Vec<String>>,
    binds_to_node: ByElement<bool>,
    device_node_name: ByElement<String>,
    device_node_selector: ByElement<Value>,
    device_all_nodes: ByElement<bool>,
    /// Fields of other API versions and of unimplemented features. A device that has one is never allocated.
    unsupported: [ByElement<IgnoredAny>; 3],
    attributes: [OnceCell<(String, ByElement<Rc<Attribute>>)>; MAX_ATTRIBUTE_COLUMNS],
    /// The attributes of each device of the slice that was last asked for all of them.
    whole_attributes: RefCell<Option<(usize, Vec<UnparsedAttributes>)>>,
}

/// Which nodes reach a slice or a device.
pub enum Reach<'a> {
    Node(&'a str),
    Selector(&'a Value),
    AllNodes,
    PerDevice,
    Nowhere,
}

/// One row of [`Slices`].
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    slices: &'a Slices,
    pub row: usize,
}

#[derive(Clone, Copy)]
pub struct Device<'a> {
    pub slice: Slice<'a>,
    pub index: usize,
}

impl Slices {
    pub fn new(objects: Objects) -> Self {
        Self {
            objects,
            driver: Parsed::at("/spec/driver"),
            pool: Parsed::at("/spec/pool/name"),
            generation: Parsed::at("/spec/pool/generation"),
            slice_count: Parsed::at("/spec/pool/resourceSliceCount"),
            node_name: Parsed::at("/spec/nodeName"),
            node_selector: Parsed::at("/spec/nodeSelector"),
            all_nodes: Parsed::at("/spec/allNodes"),
            per_device: Parsed::at("/spec/perDeviceNodeSelection"),
            shared_counters: Parsed::at("/spec/sharedCounters"),
            names: Parsed::at("/spec/devices/*/name"),
            capacity: Parsed::at("/spec/devices/*/capacity"),
            is_shareable: Parsed::at("/spec/devices/*/allowMultipleAllocations"),
            counters: Parsed::at("/spec/devices/*/consumesCounters"),
            taints: Parsed::at("/spec/devices/*/taints"),
            binding_conditions: Parsed::at("/spec/devices/*/bindingConditions"),
            failure_conditions: Parsed::at("/spec/devices/*/bindingFailureConditions"),
            binds_to_node: Parsed::at("/spec/devices/*/bindsToNode"),
            device_node_name: Parsed::at("/spec/devices/*/nodeName"),
            device_node_selector: Parsed::at("/spec/devices/*/nodeSelector"),
            device_all_nodes: Parsed::at("/spec/devices/*/allNodes"),
            unsupported: ["basic", "nodeAllocatableResources", "nodeAllocatableResourceMappings"]
                .map(|field| Parsed::at(["/spec/devices/*/", field].concat())),
            attributes: Default::default(),
            whole_attributes: RefCell::default(),
        }
    }

    pub fn get(&self, row: usize) -> Slice<'_> {
        Slice { slices: self, row }
    }

    fn attribute_column(&self, key: &str) -> Option<&ByElement<Rc<Attribute>>> {
        let new = || (key.to_owned(), Parsed::at(["/spec/devices/*/attributes/", &escape_key(key)].concat()));
        self.attributes
            .iter()
            .map(|place| place.get_or_init(new))
            .find(|(known, _)| known == key)
            .map(|(_, column)| column)
    }
}

impl<'a> Slice<'a> {
    fn field<T: serde::de::DeserializeOwned>(self, column: &'a Parsed<T>) -> Option<&'a T> {
        column.of(&self.slices.objects, self.row)
    }

    pub fn driver(self) -> &'a str {
        self.field(&self.slices.driver).map_or("", String::as_str)
    }

    pub fn pool(self) -> &'a str {
        self.field(&self.slices.pool).map_or("", String::as_str)
    }

    pub fn generation(self) -> i64 {
        self.field(&self.slices.generation).copied().unwrap_or_default()
    }

    /// How many slices its pool has when it is complete.
    pub fn slice_count(self) -> usize {
        self.field(&self.slices.slice_count).map_or(0, |&count| count.try_into().unwrap_or(usize::MAX))
    }

    pub fn reach(self) -> Reach<'a> {
        let slices = self.slices;
        match self.field(&slices.node_name) {
            Some(name) => Reach::Node(name),
            None if self.field(&slices.per_device) == Some(&true) => Reach::PerDevice,
            None => Reach::of(self.field(&slices.node_selector), self.field(&slices.all_nodes)),
        }
    }

    pub fn shared_counters(self) -> &'a [CounterSet] {
        self.field(&self.slices.shared_counters).map_or(&[], Vec::as_slice)
    }

    pub fn devices(self) -> impl ExactSizeIterator<Item = Device<'a>> {
        (0..self.field(&self.slices.names).map_or(0, Vec::len)).map(move |index| Device { slice: self, index })
    }

    pub fn has_binding_conditions(self) -> bool {
        self.field(&self.slices.binding_conditions).is_some()
    }

    /// A key that is equal for slices of one [`Slices`] whose devices have the same names and counters.
    pub fn shape(self) -> [u32; 3] {
        let Slices { objects, names, counters, shared_counters, .. } = self.slices;
        [names.number(objects, self.row), counters.number(objects, self.row), shared_counters.number(objects, self.row)]
    }
}

impl<'a> Reach<'a> {
    fn of(selector: Option<&'a Value>, all_nodes: Option<&bool>) -> Self {
        match selector {
            Some(selector) => Self::Selector(selector),
            None if all_nodes == Some(&true) => Self::AllNodes,
            None => Self::Nowhere,
        }
    }
}

impl<'a> Device<'a> {
    fn field<T: serde::de::DeserializeOwned>(self, column: &'a ByElement<T>) -> Option<&'a T> {
        column.element(&self.slice.slices.objects, self.slice.row, self.index)
    }

    fn list<T: serde::de::DeserializeOwned>(self, column: &'a ByElement<Vec<T>>) -> &'a [T] {
        self.field(column).map_or(&[], Vec::as_slice)
    }

    pub fn name(self) -> &'a str {
        self.field(&self.slice.slices.names).map_or("", String::as_str)
    }

    /// As `driver/pool/device`.
    pub fn id(self) -> String {
        [self.slice.driver(), self.slice.pool(), self.name()].join("/")
    }

    pub fn capacity(self) -> &'a BTreeMap<String, Capacity> {
        static NONE: BTreeMap<String, Capacity> = BTreeMap::new();
        self.field(&self.slice.slices.capacity).unwrap_or(&NONE)
    }

    pub fn is_shareable(self) -> bool {
        self.field(&self.slice.slices.is_shareable) == Some(&true)
    }

    pub fn counters(self) -> &'a [CounterSet] {
        self.list(&self.slice.slices.counters)
    }

    pub fn taints(self) -> &'a [DeviceTaint] {
        self.list(&self.slice.slices.taints)
    }

    pub fn binding_conditions(self) -> &'a [String] {
        self.list(&self.slice.slices.binding_conditions)
    }

    pub fn failure_conditions(self) -> &'a [String] {
        self.list(&self.slice.slices.failure_conditions)
    }

    pub fn binds_to_node(self) -> bool {
        self.field(&self.slice.slices.binds_to_node) == Some(&true)
    }

    pub fn is_supported(self) -> bool {
        self.slice.slices.unsupported.iter().all(|column| self.field(column).is_none())
            && self.counters().iter().all(|set| set.compatibility_groups.is_none())
    }

    /// The nodes that reach the device. They are its slice's, unless the slice sets `perDeviceNodeSelection`.
    pub fn reach(self) -> Reach<'a> {
        let slices = self.slice.slices;
        match self.slice.reach() {
            Reach::PerDevice => match self.field(&slices.device_node_name) {
                Some(name) => Reach::Node(name),
                None => Reach::of(self.field(&slices.device_node_selector), self.field(&slices.device_all_nodes)),
            },
            reach => reach,
        }
    }

    /// `name` is `domain/identifier`. A slice may leave out the domain if that is its driver.
    pub fn attribute(self, name: &str) -> Option<Rc<Attribute>> {
        let under = |key: &str| match self.slice.slices.attribute_column(key) {
            Some(column) => self.field(column).cloned(),
            None => self.attributes().remove(key).map(Rc::new),
        };
        (name.len() <= MAX_ATTRIBUTE_NAME).then(|| self.keys_for(name).find_map(under))?
    }

    /// The keys under which this device may list the attribute or capacity `name`.
    pub fn keys_for(self, name: &str) -> impl Iterator<Item = &str> {
        let short = name.strip_prefix(self.slice.driver()).and_then(|rest| rest.strip_prefix('/'));
        short.into_iter().chain([name])
    }

    /// All attributes of the device. This costs far more than reading a few by name.
    pub fn attributes(self) -> Attributes {
        let Slice { slices, row } = self.slice;
        let mut last = slices.whole_attributes.borrow_mut();
        last.take_if(|(known, _)| *known != row);
        let (_, by_device) = last.get_or_insert_with(|| {
            let column = slices.objects.select(&[row as u32]).text("/spec/devices/*/attributes");
            (row, column.text(0).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default())
        });
        let json = by_device.get(self.index).and_then(Option::as_deref);
        json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }
}
