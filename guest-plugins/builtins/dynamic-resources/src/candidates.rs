//! Decides whether one device could serve one alternative of a request, regardless of the pod's other requests.

use std::rc::Rc;

use crate::amount::Amount;
use crate::api::DeviceTaint;
use crate::demand::{AllocationError, Alternative, Claim};
use crate::pool::Pool;
use crate::slices::Device;
use crate::taints::TaintRules;
use crate::usage::Use;

/// A device that the search has to consider for an alternative.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub pool: Rc<Pool<'a>>,
    /// The device's position in the pool's layout.
    pub position: usize,
    pub device: Device<'a>,
    /// For a device that is shared: what the alternative takes of each of its capacities, in their order.
    pub share: Option<Rc<[Amount]>>,
    /// The error of a selector on this device. It ends the pod's attempt only if the search reaches the device.
    pub failure: Option<AllocationError>,
}

/// Why a device cannot serve an alternative.
pub enum Unfit<'a> {
    /// The selector at this position is false.
    Selector(usize),
    /// The device lacks a requested capacity, or has too little of it even when unused.
    TooSmall,
    Unsupported,
    InUse,
    /// Other shares leave too little.
    Exhausted,
    /// Other partitions leave too little of its counters.
    Overlapped,
    Tainted(&'a DeviceTaint),
}

impl<'a> Candidate<'a> {
    pub fn judge(
        pool: &Rc<Pool<'a>>,
        (position, device): (usize, Device<'a>),
        (claim, alternative): (&Claim, &Alternative),
        rules: &'a TaintRules,
    ) -> Result<Self, Unfit<'a>> {
        let candidate = |share, failure| Self { pool: pool.clone(), position, device, share, failure };
        let is_admin = alternative.spec.admin_access;
        let is_in_use = || match pool.usage().devices[position] {
            Use::Free => false,
            Use::Shared(_) => !is_admin && !device.is_shareable(),
            Use::Taken => !is_admin,
        };
        match alternative.first_mismatch(device, claim) {
            Ok(None) => {}
            Ok(Some(selector)) => return Err(Unfit::Selector(selector)),
            // kube-scheduler evaluates no selector on a device that is in use, unless all devices are asked for.
            Err(_) if alternative.count().is_some() && is_in_use() => return Err(Unfit::InUse),
            Err(failure) => return Ok(candidate(None, Some(failure))),
        }
        let consumed = consumed_capacity(device, alternative).ok_or(Unfit::TooSmall)?;
        if !device.is_supported() {
            return Err(Unfit::Unsupported);
        }
        if is_in_use() {
            return Err(Unfit::InUse);
        }
        let found = candidate((device.is_shareable() && !is_admin).then(|| consumed.into()), None);
        if !found.has_capacity(&[]) {
            return Err(Unfit::Exhausted);
        }
        if !is_admin && !found.has_counters(&[]) {
            return Err(Unfit::Overlapped);
        }
        rules.untolerated(device, &alternative.spec.tolerations).map_or(Ok(found), |taint| Err(Unfit::Tainted(taint)))
    }

    pub fn is_same_device(&self, other: &Self) -> bool {
        self.position == other.position && Rc::ptr_eq(&self.pool, &other.pool)
    }

    pub fn usage(&self) -> &Use<'a> {
        &self.pool.usage().devices[self.position]
    }

    pub fn counters(&self) -> &[(usize, Amount)] {
        &self.pool.layout.consumption[self.position]
    }

    /// Whether its share fits beside those of other claims, and of the devices that the pod has `taken`.
    pub fn has_capacity(&self, taken: &[&Self]) -> bool {
        let Some(share) = &self.share else { return true };
        self.device.capacity().iter().enumerate().all(|(index, (name, capacity))| {
            let of_pod =
                taken.iter().filter(|other| other.is_same_device(self)).filter_map(|other| other.share.as_ref());
            let consumed = self.usage().consumed(name).0 + of_pod.map(|share| share[index].0).sum::<i128>();
            consumed + share[index].0 <= capacity.value.0
        })
    }

    /// Whether its counters fit beside those of other claims and of `taken`. A shared device consumes its counters only
    /// once.
    pub fn has_counters(&self, taken: &[&Self]) -> bool {
        let has_taken_them = |device: &Self, earlier: &[&Self]| {
            !matches!(device.usage(), Use::Free) || earlier.iter().any(|other| other.is_same_device(device))
        };
        if self.counters().is_empty() || has_taken_them(self, taken) {
            return true;
        }
        let is_new_in_pool = |(index, other): &(usize, &&Self)| {
            Rc::ptr_eq(&other.pool, &self.pool) && (other.share.is_none() || !has_taken_them(other, &taken[..*index]))
        };
        let of_pod = taken.iter().enumerate().filter(is_new_in_pool).flat_map(|(_, other)| other.counters());
        self.counters().iter().all(|(counter, amount)| {
            let taken: i128 = of_pod.clone().filter(|(other, _)| other == counter).map(|(_, amount)| amount.0).sum();
            taken + amount.0 <= self.pool.usage().counters_left[*counter].0
        })
    }
}

/// What the alternative would take of each capacity. `None` if the device lacks one that it names, or has too little.
fn consumed_capacity(device: Device, alternative: &Alternative) -> Option<Vec<Amount>> {
    let requests = &alternative.spec.capacity.requests;
    if requests.is_empty() && !device.is_shareable() {
        return Some(Vec::new());
    }
    let is_name_of = |name: &str, key: &str| {
        device.keys_for(name).any(|spelling| spelling == key) || device.keys_for(key).any(|spelling| spelling == name)
    };
    let capacities = device.capacity();
    if !requests.keys().all(|name| capacities.keys().any(|key| is_name_of(name, key))) {
        return None;
    }
    let consumed = capacities.iter().map(|(key, capacity)| {
        let requested = requests.iter().find(|(name, _)| is_name_of(name, key)).map(|(_, amount)| *amount);
        capacity.consumed_by(requested).filter(|consumed| *consumed <= capacity.value)
    });
    consumed.collect()
}
