//! The ten predicates. Each `check` returns at once if it does not apply to the guest.

pub mod cpu;
pub mod device;
pub mod group;
pub mod hypervisor;
pub mod memory;
pub mod migrate;
pub mod nest;
pub mod network;
mod sizing;
pub mod status;
pub mod storage;
