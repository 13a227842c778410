//! How much of each resource a pod takes up, counted as the kubelet counts it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::quantity::{Quantity, saturate};

const CPU: &str = "cpu";

/// A resource's name. The common names are static, which saves an allocation for each container.
type Name = Cow<'static, str>;

fn intern(name: &str) -> Name {
    let usual = [CPU, "memory", "ephemeral-storage", "pods"].into_iter().find(|usual| *usual == name);
    usual.map_or_else(|| name.to_owned().into(), Cow::Borrowed)
}

/// A resource list in thousandths, sorted by name. Sums are taken at this precision and rounded once.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, Quantity>")]
pub(crate) struct Amounts(Box<[(Name, i128)]>);

impl TryFrom<BTreeMap<String, Quantity>> for Amounts {
    type Error = String;

    fn try_from(list: BTreeMap<String, Quantity>) -> Result<Self, String> {
        match list.iter().find(|(_, quantity)| quantity.is_negative()) {
            Some((name, _)) => Err(format!("{name} must not be negative")),
            None => Ok(Self(list.iter().map(|(name, quantity)| (intern(name), quantity.millis())).collect())),
        }
    }
}

impl Amounts {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &**name)
    }

    pub fn units(&self, resource: &str) -> i64 {
        to_units(resource, self.millis(resource).unwrap_or(0))
    }

    /// For each resource, the most that any of `lists` has.
    pub fn greatest(lists: &[&Self]) -> Self {
        let names: BTreeSet<&str> = lists.iter().flat_map(|list| list.names()).collect();
        let most = |name| lists.iter().filter_map(|list| list.millis(name)).max().unwrap_or(0);
        Self(names.into_iter().map(|name| (intern(name), most(name))).collect())
    }

    /// The amounts of the resources that `other` names.
    pub fn only_those_of(&self, other: &Self) -> Self {
        Self(other.0.iter().map(|(name, _)| (name.clone(), self.millis(name).unwrap_or(0))).collect())
    }

    fn millis(&self, resource: &str) -> Option<i128> {
        self.0.binary_search_by(|(name, _)| (**name).cmp(resource)).ok().map(|index| self.0[index].1)
    }
}

fn to_units(resource: &str, millis: i128) -> i64 {
    saturate(if resource == CPU { millis } else { (millis + 999) / 1000 })
}

/// When a container runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Init,
    Sidecar,
    Main,
}

/// The role and resources of each container, in starting order, by one source: the spec, the kubelet's allocation, or
/// what is in force.
pub(crate) type Figure = Box<[(Role, Amounts)]>;

/// Tracks the use of one resource, in thousandths, as a pod's containers start one after another.
#[derive(Default)]
struct Tally {
    running: i128,
    peak: i128,
}

impl Tally {
    fn start(&mut self, role: Role, asked: i128) {
        self.peak = self.peak.max(self.running + asked);
        if role != Role::Init {
            self.running += asked;
        }
    }

    /// Starts on the next figure. The peak is kept, so that figure counts only if it peaks higher.
    fn start_over(&mut self) {
        self.running = 0;
    }

    fn total(self, resource: &str, pod_level: &Amounts, overhead: &Amounts) -> i64 {
        to_units(resource, pod_level.millis(resource).unwrap_or(self.peak) + overhead.millis(resource).unwrap_or(0))
    }
}

/// A pod's requests: millicores for `cpu`, whole units otherwise.
#[derive(Debug, Default, PartialEq)]
pub struct Requests {
    effective: Box<[(Name, i64)]>,
    /// The greatest figure counts. There is more than one only during a resize.
    figures: Box<[Figure]>,
    pod_level: Amounts,
    overhead: Amounts,
}

impl Requests {
    pub(crate) fn new(figures: Box<[Figure]>, pod_level: Amounts, overhead: &Amounts) -> Self {
        let overhead = overhead.clone();
        let allowed = |name: &str| name == CPU || name == "memory" || name.starts_with("hugepages-");
        let pod_level = Amounts(pod_level.0.into_iter().filter(|(name, _)| allowed(name)).collect());
        // One pass covers all resources, because each of thousands of containers may name a resource of its own.
        let mut tallies: BTreeMap<&str, Tally> =
            pod_level.names().chain(overhead.names()).map(|name| (name, Tally::default())).collect();
        for figure in &figures {
            tallies.values_mut().for_each(Tally::start_over);
            for (role, list) in figure {
                list.0.iter().for_each(|(name, asked)| tallies.entry(name).or_default().start(*role, *asked));
            }
        }
        let total = |(name, tally): (&str, Tally)| (intern(name), tally.total(name, &pod_level, &overhead));
        Self { effective: tallies.into_iter().map(total).collect(), figures, pod_level, overhead }
    }

    /// Each resource that the pod mentions, sorted, with its effective request.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.effective.iter().map(|(name, amount)| (&**name, *amount))
    }

    /// The extended resources that the pod requests, sorted: those with a domain in their name and an amount above 0.
    pub fn extended(&self) -> impl Iterator<Item = &str> {
        self.iter().filter(|(name, amount)| *amount > 0 && name.contains('/')).map(|(name, _)| name)
    }

    /// The effective request for one resource.
    pub fn get(&self, resource: &str) -> i64 {
        self.stated(resource).unwrap_or(0)
    }

    /// The effective request if each container that states none asked for `fallback`.
    pub fn or(&self, resource: &str, fallback: i64) -> i64 {
        let fallback = i128::from(fallback.max(0)) * if resource == CPU { 1 } else { 1000 };
        let mut tally = Tally::default();
        for figure in &self.figures {
            tally.start_over();
            for (role, requests) in figure {
                tally.start(*role, requests.millis(resource).unwrap_or(fallback));
            }
        }
        tally.total(resource, &self.pod_level, &self.overhead)
    }

    /// What the pod adds to its node's total of `resource`.
    pub(crate) fn as_resident(&self, resource: &str, fallback: i64) -> i64 {
        if resource == "pods" {
            return 1;
        }
        match self.stated(resource) {
            stated if fallback == 0 => stated.unwrap_or(0),
            Some(stated) if !self.pod_level.0.is_empty() => stated,
            _ => self.or(resource, fallback),
        }
    }

    fn stated(&self, resource: &str) -> Option<i64> {
        self.effective.binary_search_by(|(name, _)| (**name).cmp(resource)).ok().map(|index| self.effective[index].1)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn amounts(list: Value) -> Amounts {
        serde_json::from_value(list).unwrap()
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        let cpu = |role, amount: &str| (role, amounts(json!({"cpu": amount})));
        let containers = [cpu(Role::Sidecar, "1"), cpu(Role::Init, "4"), cpu(Role::Sidecar, "2"), cpu(Role::Main, "1")];
        let requests = Requests::new([containers.into()].into(), Amounts::default(), &amounts(json!({"cpu": "100m"})));
        assert_eq!(requests.get("cpu"), 5100); // max(1 + 4, 1 + 2 + 1) + 0.1
        assert_eq!(requests.or("memory", 10), 30); // two sidecars and the main container
    }

    #[test]
    fn fractions_of_a_byte_are_summed_before_rounding() {
        let half = (Role::Main, amounts(json!({"memory": "1500m"})));
        assert_eq!(
            Requests::new([[half.clone(), half].into()].into(), Amounts::default(), &Amounts::default()).get("memory"),
            3
        );
    }
}
