//! Works out how many bytes of its pool a claim or a volume takes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use wasched_sdk::parse_quantity;
use wasched_sdk::prelude::*;

use crate::Lvm;
use crate::pool::{Class, Kind};

/// LVM hands out whole extents, and this is their usual size.
const EXTENT: i64 = 4 << 20;
/// The size that a provisioner gives to a claim without a request.
const DEFAULT_SIZE: i64 = 1 << 30;
/// Stands for a raw block volume among the names of file systems.
const BLOCK: &str = "block";
/// The defaults of topolvm-controller's `--minimum-allocation-` flags.
const TOPOLVM_MINIMUMS: [(&str, i64); 4] =
    [(BLOCK, 8 << 20), ("btrfs", 200 << 20), ("ext4", 32 << 20), ("xfs", 300 << 20)];

/// By file system, the least that TopoLVM allocates, where that is not its default.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Minimums(BTreeMap<String, String>);

impl Minimums {
    pub fn validate(&self) -> Result {
        match self.0.iter().find(|(_, size)| parse_quantity(size).is_none_or(|bytes| bytes < 0)) {
            Some((name, size)) => Err(format!("minimumSizes.{name}: {size:?} is not a quantity of 0 or more").into()),
            None => Ok(()),
        }
    }

    fn of(&self, file_system: &str) -> i64 {
        let default = || TOPOLVM_MINIMUMS.iter().find(|(name, _)| *name == file_system).map(|(_, bytes)| *bytes);
        whole_extents(self.0.get(file_system).and_then(|size| parse_quantity(size)).or_else(default).unwrap_or(0))
    }
}

fn whole_extents(bytes: i64) -> i64 {
    bytes.saturating_add(EXTENT - 1) & !(EXTENT - 1)
}

/// The bytes that each claim of a class takes. Claims have few distinct sizes, so a text column is the cheapest read.
pub fn of_claims(claims: &Objects, class: &Class, args: &Lvm) -> Vec<i64> {
    let requests = claims.text("/spec/resources/requests/storage").map(|request| {
        request.as_deref().and_then(parse_quantity).filter(|&bytes| bytes > 0).map_or(DEFAULT_SIZE, whole_extents)
    });
    let mut sizes: Vec<i64> = requests.iter().copied().collect();
    if !matches!(class.pool.kind, Kind::TopoLvm { .. }) {
        return sizes;
    }
    let for_block = args.minimum_sizes.of(BLOCK);
    let for_files = args.minimum_sizes.of(class.file_system());
    if requests.values().iter().any(|&bytes| bytes < for_block.max(for_files)) {
        let modes = claims.text("/spec/volumeMode");
        let minimums = modes.map(|mode| if mode.as_deref() == Some("Block") { for_block } else { for_files });
        sizes.iter_mut().zip(minimums.iter()).for_each(|(size, &minimum)| *size = minimum.max(*size));
    }
    sizes
}

/// The bytes that each volume takes.
pub fn of_volumes(volumes: &Objects) -> impl Iterator<Item = i64> + use<> {
    volumes.quantity("/spec/capacity/storage").into_iter().map(|bytes| whole_extents(bytes.unwrap_or(0).max(0)))
}

/// Finds the claims that are being resized. Returns their rows, and the bytes by which each exceeds its volume.
pub fn pending_growth(claims: &Objects, volumes: &Objects) -> (Vec<u32>, Vec<i64>) {
    let bytes = |text: &Option<String>| text.as_deref().and_then(parse_quantity).map(whole_extents);
    let requests = claims.text("/spec/resources/requests/storage").map(bytes);
    let capacities = volumes.text("/spec/capacity/storage").map(bytes);
    let growth = (0..).zip(requests.iter().zip(capacities.iter())).filter_map(|(row, (&request, &capacity))| {
        Some((row, request?.saturating_sub(capacity?))).filter(|(_, growth)| *growth > 0)
    });
    growth.unzip()
}
