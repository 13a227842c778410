//! Parses the networks, storages and devices that a host's annotations list.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use wasched_sdk::{Column, Nodes};

use crate::guest::{self, NetworkName};
use crate::keys;
use crate::values::{self, Bytes, Parsed, Ratio};

/// The most entries in one list. It bounds the work per host.
pub const MAX_ENTRIES: usize = 256;

/// Each host's list, which is empty without the annotation. Hosts with the same text share one list.
pub type Offers<E> = Column<Parsed<Vec<E>>>;

/// An entry of a host's list.
pub trait Entry: DeserializeOwned {
    /// The annotation that holds the list.
    const KEY: &str;

    fn name(&self) -> &str;

    /// The entry's supply: addresses, bytes, or 1 for a device.
    fn amount(&self) -> i64;

    /// Whether every host that lists this name draws on the same amount.
    fn is_shared(&self) -> bool;

    fn validate(&self) -> Parsed<()> {
        if self.name().is_empty() { Err("an entry's name or id is empty".to_owned()) } else { Ok(()) }
    }
}

pub fn read<E: Entry>(nodes: &Nodes) -> Offers<E> {
    nodes.annotation(E::KEY).map(|text| text.as_deref().map_or(Ok(Vec::new()), parse))
}

/// The entries of a list. A malformed list counts as empty here; its own predicate rejects the host.
#[inline]
pub fn entries<E>(offer: &Parsed<Vec<E>>) -> &[E] {
    offer.as_deref().unwrap_or_default()
}

fn parse<E: Entry>(text: &str) -> Parsed<Vec<E>> {
    let entries: Vec<E> = values::list(text, MAX_ENTRIES)?;
    for (at, entry) in entries.iter().enumerate() {
        entry.validate()?;
        if entries[..at].iter().any(|earlier| earlier.name() == entry.name()) {
            return Err(format!("{:?} is listed twice", entry.name()));
        }
    }
    Ok(entries)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub name: String,
    addresses: u32,
    pub wire: Option<String>,
    #[serde(default)]
    pub exit: bool,
    /// The namespace that may use it; without one it is public.
    pub owner: Option<String>,
    #[serde(default)]
    pub shared: bool,
}

impl Entry for Network {
    const KEY: &str = keys::NETWORKS;

    fn name(&self) -> &str {
        &self.name
    }

    fn amount(&self) -> i64 {
        self.addresses.into()
    }

    fn is_shared(&self) -> bool {
        self.shared
    }

    fn validate(&self) -> Parsed<()> {
        let namespace = NetworkName::parse(&self.name).ok().and_then(|name| name.namespace);
        namespace.map(drop).ok_or_else(|| format!("{:?} is not namespace/name", self.name))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Storage {
    pub name: String,
    capacity: Bytes,
    #[serde(default = "guest::local_backend")]
    pub backend: String,
    overcommit: Option<Ratio>,
    #[serde(default)]
    pub shared: bool,
}

impl Entry for Storage {
    const KEY: &str = keys::STORAGES;

    fn name(&self) -> &str {
        &self.name
    }

    fn amount(&self) -> i64 {
        self.overcommit.map_or(self.capacity.0, |ratio| ratio.of(self.capacity.0))
    }

    fn is_shared(&self) -> bool {
        self.shared
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub vendor: Option<String>,
    pub model: Option<String>,
}

impl Entry for Device {
    const KEY: &str = keys::DEVICES;

    fn name(&self) -> &str {
        &self.id
    }

    fn amount(&self) -> i64 {
        1
    }

    fn is_shared(&self) -> bool {
        false
    }
}
