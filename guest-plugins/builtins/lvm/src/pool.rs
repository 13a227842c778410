//! Maps a StorageClass to its pool, and a pool to the labels or annotations in which nodes publish its figures.

use std::collections::BTreeMap;
use std::fmt;

use wasched_sdk::prelude::*;
use wasched_sdk::{Column, escape_key};

use crate::Lvm;

pub const CLASS: &str = "StorageClass.storage.k8s.io";

/// The label agent serves the classes that have this in their name.
pub const CLASS_MARK: &str = "lvm-";

/// The name under which TopoLVM publishes its default device class, whatever that is called.
pub const TOPOLVM_DEFAULT: &str = "00default";

const TOPOLVM_PROVISIONERS: [&str; 2] = ["topolvm.io", "topolvm.cybozu.com"];

/// A volume group, thin pool or TopoLVM device class. Each node has its own space under the pool's name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Thick,
    Thin,
    TopoLvm { provisioner: &'static str },
}

impl Pool {
    pub fn is_default(&self) -> bool {
        self.name == TOPOLVM_DEFAULT
    }

    /// Whether an agent publishes this pool. Other vendors' classes also have `lvm-` in their names and a `vgName`, so
    /// a thick or thin class counts only if some node has its label.
    pub fn has_agent(&self) -> bool {
        match self.kind {
            Kind::Thick | Kind::Thin => Nodes::all().domains(&self.name).iter().any(|&domain| domain != 0),
            Kind::TopoLvm { .. } => true,
        }
    }

    /// Where a node publishes its free space.
    pub fn free_key(&self) -> Key {
        match self.kind {
            Kind::Thick | Kind::Thin => Key::Label(self.name.clone()),
            Kind::TopoLvm { provisioner } => Key::Annotation(format!("capacity.{provisioner}/{}", self.name)),
        }
    }

    /// Where a node publishes the pool's size, if its agent does.
    pub fn total_key(&self) -> Option<Key> {
        match self.kind {
            Kind::Thick => Some(Key::Label(format!("total/{}", self.name))),
            Kind::Thin => Some(Key::Label(format!("{}-total", self.name))),
            Kind::TopoLvm { .. } => None,
        }
    }
}

/// A label or an annotation of nodes.
pub enum Key {
    Label(String),
    Annotation(String),
}

impl Key {
    /// Each node's figure in bytes; `None` where it is absent, negative or not a quantity.
    pub fn bytes(&self, nodes: &Nodes) -> Vec<Option<i64>> {
        let mut figures = nodes.quantity(&self.pointer());
        for figure in &mut figures {
            *figure = figure.filter(|&bytes| bytes >= 0);
        }
        figures
    }

    pub fn pointer(&self) -> String {
        match self {
            Self::Label(key) => format!("/metadata/labels/{}", escape_key(key)),
            Self::Annotation(key) => format!("/metadata/annotations/{}", escape_key(key)),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Label(key) => write!(out, "label {key}"),
            Self::Annotation(key) => write!(out, "annotation {key}"),
        }
    }
}

/// What a class allows in its thin pool.
#[derive(Clone, Copy)]
pub struct ThinLimits {
    /// The share of the pool that must be physically free, in percent.
    pub minimum_free: i64,
    /// How many times its size the pool may promise.
    pub multiplier: i64,
}

impl ThinLimits {
    /// Returns the limits that satisfy both classes.
    pub fn stricter(self, other: Self) -> Self {
        Self {
            minimum_free: self.minimum_free.max(other.minimum_free),
            multiplier: self.multiplier.min(other.multiplier),
        }
    }
}

/// A StorageClass that draws on a pool.
pub struct Class {
    pub name: String,
    pub pool: Pool,
    parameters: BTreeMap<String, String>,
}

impl Class {
    /// One entry per row; `None` for a class that is missing or has nothing to do with LVM.
    pub fn read(classes: &Objects, args: &Lvm) -> Vec<Option<Self>> {
        let names = classes.text("/metadata/name");
        let provisioners = classes.text("/provisioner");
        let parameters: Column<BTreeMap<String, String>> = classes
            .text("/parameters")
            .map(|json| json.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default());
        let class = |row| {
            let name = names.text(row)?;
            let parameters = parameters.get(row);
            let pool = pool_of(name, provisioners.text(row), parameters, args)?;
            Some(Self { name: name.to_owned(), pool, parameters: parameters.clone() })
        };
        (0..names.index().len()).map(class).collect()
    }

    /// What TopoLVM formats the class's volumes with.
    pub fn file_system(&self) -> &str {
        let named =
            ["csi.storage.k8s.io/fstype", "fsType", "fstype"].into_iter().find_map(|key| self.parameters.get(key));
        named.map_or("ext4", String::as_str)
    }

    /// The class's limits, or `None` unless the pool is thin. A malformed parameter is an error, which rejects the pod.
    pub fn thin_limits(&self) -> std::result::Result<Option<ThinLimits>, String> {
        if self.pool.kind != Kind::Thin {
            return Ok(None);
        }
        let whole = |key: &str, default: i64| match self.parameters.get(key) {
            None => Ok(default),
            Some(text) => text.parse().ok().filter(|&number| number >= 0).ok_or_else(|| {
                format!("parameter {key} of storage class {:?} is {text:?}, not a non-negative integer", self.name)
            }),
        };
        let minimum_free = whole("storageMinAvaiER", 0)?;
        let multiplier = whole("overProvisioningPer", 1)?;
        Ok(Some(ThinLimits { minimum_free, multiplier }))
    }
}

fn pool_of(name: &str, provisioner: Option<&str>, parameters: &BTreeMap<String, String>, args: &Lvm) -> Option<Pool> {
    let parameter = |key: &str| parameters.get(key).filter(|value| !value.is_empty());
    if let Some(provisioner) = TOPOLVM_PROVISIONERS.into_iter().find(|&known| provisioner == Some(known)) {
        let name = parameter(&format!("{provisioner}/device-class")).unwrap_or(&args.default_device_class).clone();
        return Some(Pool { name, kind: Kind::TopoLvm { provisioner } });
    }
    let group = parameter("vgName").filter(|_| name.contains(CLASS_MARK))?;
    Some(match parameter("thinpool") {
        Some(thin) => Pool { name: format!("{group}/{thin}"), kind: Kind::Thin },
        None => Pool { name: group.clone(), kind: Kind::Thick },
    })
}
