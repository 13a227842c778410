//! Tests of the `wasched` binary against a real etcd and kube-apiserver on loopback.
//!
//! The programs come from `$KUBE_BIN`, or else from PATH; `tools/test` fetches them.

mod deploy;
mod extender;
#[path = "../offline/guests.rs"]
mod guests;
mod harness;
mod reading;
mod policies;
mod support;
