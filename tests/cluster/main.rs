//! Tests of the `wasched` binary against a real etcd and kube-apiserver on loopback.
//!
//! The programs come from `$KUBE_BIN`, or else from PATH; `tools/test` fetches them.

mod controllers;
mod deploy;
mod extender;
mod fuzz;
#[path = "../offline/guests.rs"]
mod guests;
#[path = "../offline/handmade.rs"]
mod handmade;
mod harness;
#[path = "../offline/mutation.rs"]
mod mutation;
#[path = "../offline/page.rs"]
mod page;
mod policies;
mod reading;
mod readme;
mod run;
#[path = "../offline/sigstore/mod.rs"]
mod sigstore;
mod support;
