//! Tests of the `wasched` binary that need nothing but cargo.

mod conformance;
mod builtins;
mod gpu_share;
mod lvm;
mod scene;
mod support;
mod vms;
mod volumes;
