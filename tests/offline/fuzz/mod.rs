//! Damaged, random and oversized input. `crate::mutation` says how to run these for longer.

mod annotations;
mod answers;
mod manifests;
mod oversized;
mod parsers;
