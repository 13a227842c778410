//! Tests of the `wasched` binary against a real etcd and kube-apiserver on loopback.
//!
//! The programs come from `$KUBE_BIN`, or else from PATH; `tools/test` fetches them.

#[path = "../offline/guests.rs"]
mod guests;
mod harness;
mod policies;
mod support;
