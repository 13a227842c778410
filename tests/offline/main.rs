//! Tests of the `wasched` binary that need nothing but cargo.

mod builtins;
mod cel;
mod cli;
mod conformance;
mod devices;
mod engine;
mod frozen;
mod fuzz;
mod gangs;
mod gpu_share;
mod guests;
mod handmade;
mod lvm;
mod mutation;
mod pending;
mod policy_objects;
mod recording;
mod release;
mod releases;
mod scene;
mod signatures;
mod sigstore;
mod simulation;
mod support;
mod vms;
mod volumes;
