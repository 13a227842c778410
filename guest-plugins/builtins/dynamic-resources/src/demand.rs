//! The parsed form of what has to be allocated on a node: claims, their requests and alternatives, and their
//! constraints.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use wasched_sdk::{ObjectName, Objects};

use crate::api::{
    self, AllocationMode, ClassSpec, DeviceClaim, DeviceConfig, DeviceSelector, ExactRequest, MAX_DEVICES,
};
use crate::selectors::Selector;
use crate::slices::Device;

/// The claims to allocate. They are solved together, in order.
#[derive(Default)]
pub struct Demand {
    pub claims: Vec<Rc<Claim>>,
}

/// An unallocated claim.
pub struct Claim {
    /// The claim's index among the pod's claims. `None` for the claim that is yet to be created for extended resources.
    pub index: Option<usize>,
    pub requests: Vec<Request>,
    pub constraints: Vec<Constraint>,
    pub config: Vec<DeviceConfig>,
}

pub struct Request {
    pub name: String,
    /// In order of preference. A request that says `exactly` has one.
    pub alternatives: Vec<Alternative>,
    /// Whether the request uses `firstAvailable`.
    pub is_prioritized: bool,
}

pub struct Alternative {
    /// The name in an allocation's results: `request`, or `request/alternative`.
    pub name: String,
    pub class: Rc<Class>,
    selectors: Vec<Rc<Selector>>,
    pub spec: ExactRequest,
    /// Indexes into its claim's constraints.
    pub constraints: Vec<usize>,
}

pub struct Class {
    pub name: String,
    selectors: Vec<Rc<Selector>>,
    pub config: Vec<DeviceConfig>,
}

pub struct Constraint {
    /// The attribute's name, with its domain.
    pub attribute: String,
    /// True for `distinctAttribute`, and false for `matchAttribute`.
    pub is_distinct: bool,
}

/// An error that ends the pod's attempt. It refers to its claim by index, since reading the name keeps other pods from
/// sharing the answer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum AllocationError {
    /// The whole message.
    Plain(Rc<str>),
    /// What follows `claim NAMESPACE/NAME`, for the claim with this [`Claim::index`].
    OfClaim(Option<usize>, Rc<str>),
}

/// The classes and selectors of one call, each of which is loaded once.
#[derive(Default)]
pub struct ClassCache {
    classes: RefCell<BTreeMap<String, Rc<Class>>>,
    selectors: RefCell<BTreeMap<String, Rc<Selector>>>,
}

impl ClassCache {
    /// Loads a DeviceClass. An error becomes the pod's message.
    pub fn class(&self, name: &str) -> Result<Rc<Class>, String> {
        if let Some(class) = self.classes.borrow().get(name) {
            return Ok(class.clone());
        }
        let object = Objects::get(api::CLASS, &[ObjectName::global(name)]);
        if !object.exists()[0] {
            return Err(format!("device class {name} does not exist"));
        }
        let spec: ClassSpec = serde_json::from_str(object.text("/spec").text(0).unwrap_or("{}"))
            .map_err(|error| format!("device class {name} is not supported: {}", without_position(&error)))?;
        let class =
            Rc::new(Class { name: name.to_owned(), selectors: self.selectors(&spec.selectors), config: spec.config });
        self.classes.borrow_mut().insert(name.to_owned(), class.clone());
        Ok(class)
    }

    pub fn selectors(&self, selectors: &[DeviceSelector]) -> Vec<Rc<Selector>> {
        let mut known = self.selectors.borrow_mut();
        let load = |selector: &DeviceSelector| {
            let expression = &selector.cel.expression;
            known.entry(expression.clone()).or_insert_with(|| Rc::new(Selector::new(expression.clone()))).clone()
        };
        selectors.iter().map(load).collect()
    }
}

/// The error's text without its line and column, which would point into JSON that the user never wrote.
pub fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let message = text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message);
    message.split(", expected ").next().unwrap_or(message).to_owned()
}

impl Claim {
    /// Parses a claim's spec. An error is the reason to reject the pod on every node.
    pub fn new(index: Option<usize>, spec: DeviceClaim, class_cache: &ClassCache) -> Result<Self, String> {
        let mut constraints = Vec::new();
        for (number, constraint) in spec.constraints.iter().enumerate() {
            let attribute = constraint.match_attribute.clone().xor(constraint.distinct_attribute.clone());
            let attribute = attribute.ok_or_else(|| format!("constraint #{number} must name one attribute"))?;
            constraints.push(Constraint { attribute, is_distinct: constraint.distinct_attribute.is_some() });
        }
        let mut requests = Vec::new();
        for api::DeviceRequest { name, exactly, first_available } in spec.requests {
            let is_prioritized = exactly.is_none();
            if is_prioritized == first_available.is_empty() {
                return Err(format!("request {name} must have one of exactly and firstAvailable"));
            }
            let alternative = |own: ExactRequest| {
                let full_name = if is_prioritized { format!("{name}/{}", own.name) } else { name.clone() };
                let class =
                    class_cache.class(&own.device_class_name).map_err(|why| format!("request {full_name}: {why}"))?;
                // The API server accepts a negative request, which would add to the device's capacity.
                if let Some((capacity, _)) = own.capacity.requests.iter().find(|(_, amount)| amount.0 < 0) {
                    return Err(format!("request {full_name}: capacity {capacity} must not be negative"));
                }
                let applies = |&number: &usize| {
                    let named = &spec.constraints[number].requests;
                    named.is_empty() || named.contains(&name) || named.contains(&full_name)
                };
                let constraints = (0..constraints.len()).filter(applies).collect();
                let selectors = class_cache.selectors(&own.selectors);
                Ok(Alternative { name: full_name, class, selectors, spec: own, constraints })
            };
            let alternatives =
                exactly.into_iter().chain(first_available).map(alternative).collect::<Result<_, String>>()?;
            requests.push(Request { name, alternatives, is_prioritized });
        }
        Ok(Self { index, requests, constraints, config: spec.config })
    }

    pub fn failure(&self, text: String) -> AllocationError {
        AllocationError::OfClaim(self.index, text.into())
    }
}

impl Demand {
    /// No solution has more devices than this.
    pub fn most_devices(&self) -> usize {
        let most = |request: &Request| request.alternatives.iter().map(|one| one.count().unwrap_or(MAX_DEVICES)).max();
        self.requests().filter_map(|(_, request)| most(request)).map(|count| count.min(MAX_DEVICES)).sum()
    }

    /// Each request with its claim's position, in the order of the search.
    pub fn requests(&self) -> impl Iterator<Item = (usize, &Request)> {
        let claims = self.claims.iter().enumerate();
        claims.flat_map(|(position, claim)| claim.requests.iter().map(move |request| (position, request)))
    }
}

impl Class {
    pub fn has(&self, device: Device) -> bool {
        self.selectors.iter().all(|selector| selector.matches(device) == Ok(true))
    }
}

impl Alternative {
    /// The number of devices asked for, or `None` for all that match.
    pub fn count(&self) -> Option<usize> {
        let count = self.spec.count.max(1).try_into().unwrap_or(usize::MAX);
        (self.spec.allocation_mode == AllocationMode::ExactCount).then_some(count)
    }

    /// The class's selectors, then its own.
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.class.selectors.iter().chain(&self.selectors).map(|selector| &**selector)
    }

    /// The position among [`selectors`](Self::selectors) of the first that is false for the device.
    pub fn first_mismatch(&self, device: Device, claim: &Claim) -> Result<Option<usize>, AllocationError> {
        for (position, selector) in self.selectors().enumerate() {
            let failure = |error| match position.checked_sub(self.class.selectors.len()) {
                Some(own) => claim.failure(format!(": selector #{own}: {error}")),
                None => {
                    AllocationError::Plain(format!("class {}: selector #{position}: {error}", self.class.name).into())
                }
            };
            if !selector.matches(device).map_err(failure)? {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    /// Names a selector for messages, as in `selector #0 of class gpu`.
    pub fn selector_name(&self, position: usize) -> String {
        match position.checked_sub(self.class.selectors.len()) {
            Some(own) => format!("selector #{own}"),
            None => format!("selector #{position} of class {}", self.class.name),
        }
    }
}
