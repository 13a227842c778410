//! Write a placement policy for the wasched Kubernetes scheduler.
//!
//! A policy is a type that is deserialized from its arguments, implements [`Predicate`] or [`Scorer`] or both, and is
//! named in [`export!`]:
//!
//! ```
//! use wasched_sdk::prelude::*;
//!
//! #[derive(serde::Deserialize)]
//! struct RequireLabel {
//!     label: String,
//! }
//!
//! impl Predicate for RequireLabel {
//!     fn filter(&self, _pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
//!         rows_are_independent();
//!         verdicts.check(nodes, |node| match node.label(&self.label) {
//!             Some(_) => Ok(()),
//!             None => Err(Rejection::new("node(s) lacked a required label")),
//!         });
//!         Ok(())
//!     }
//! }
//!
//! export!(RequireLabel: Predicate);
//! ```
//!
//! `wasched plugin new --lang rust` starts a project, and `wasched plugin build` makes a WebAssembly component of it.
//!
//! # How a policy runs
//!
//! The scheduler, or *host*, calls a hook once for a whole *batch* of [`Nodes`]. Each node is a *row* of the batch, and
//! each thing that can be read of nodes, such as one label, is a [`Column`]. A node's *residents* are the pods on it
//! that have not finished.
//!
//! The closure above is a *rule* about one [`Node`]. It runs once for each distinct set of the values that it reads, so
//! it must not count or collect: use [`Nodes::iter`] for that. kube-scheduler's PreFilter and PreScore are a hook's
//! first lines, Filter and Score are the rule given to [`Verdicts::check`] or [`Nodes::scores`], and NormalizeScore is
//! a method of [`Scores`].
//!
//! Every call runs in a fresh instance, so there is no state to keep. An `Err` or a panic fails the call, and its text
//! reaches the operator. To print to the call's log, import this crate's macros by name:
//! `use wasched_sdk::{dbg, println};`.
//!
//! # Where to look
//!
//! | To | Use |
//! | --- | --- |
//! | Read the pod being placed | [`Pod`] |
//! | Count running pods, or sum their requests | [`Pods`] |
//! | Read a ConfigMap or any other object | [`Object`], or [`Objects`] for many |
//! | Annotate the pod once its node is chosen | [`Reserver`] |
//! | Check arguments, and name the kinds that the policy reads | [`Validator`], [`Describer`] |
//! | Parse something once for all pods | [`Deriver`] |
//! | Form gangs, and choose their nodes | [`Grouper`], [`Proposer`] |
//! | Match and score as kube-scheduler does | [`node_affinity`], [`scoring`], [`Pod::default_selector`] |
//!
//! Searching these pages for a kube-scheduler helper, such as `DefaultNormalizeScore`, finds its counterpart.

mod bindings;
mod column;
mod context;
mod export;
mod fetched;
mod hooks;
mod node;
pub mod node_affinity;
mod nodes;
mod object;
mod objects;
mod parts;
mod peers;
mod pod;
mod pods;
mod print;
mod proposals;
mod schema;
mod scores;
pub mod scoring;
mod selector;
mod taints;
mod verdicts;

pub use bindings::wasched::policy::cluster::{Pod, PodQuery};
pub use bindings::wasched::policy::describer_types::Description;
pub use bindings::wasched::policy::grouper_types::Membership;
pub use bindings::wasched::policy::reserver_types::Effects;
pub use bindings::wasched::policy::types::{
    AffinityKind, Claim, ClaimState, Group, NodeSelectorTerm, ObjectName, Owner, PreferredNodeTerm, Requirement,
    ResourceClaim, Selections, Taint, TermGroup, Toleration,
};
pub use column::{Column, TextColumn};
pub use context::{
    derived, kubernetes_minor_version, log, parse_millis, parse_quantity, reached, rows_are_independent, wants_detail,
};
pub use hooks::{Deriver, Describer, Grouper, Predicate, Proposer, Reserver, Scorer, Validator};
pub use node::Node;
pub use nodes::Nodes;
pub use object::Object;
pub use objects::Objects;
pub use pod::escape_key;
pub use pods::Pods;
pub use proposals::Proposals;
pub use scores::{MAX_SCORE, Scores};
pub use selector::{LabelSelector, is_label_key};
pub use verdicts::{Rejection, Verdict, Verdicts};

/// The standard library's older copy of this allocator leaves the heap that the linker set aside unused, so that every
/// call would pay for `memory.grow` and its system calls.
#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// Why a call failed. Any error type converts with `?`, and a string with `into()`.
pub type Error = Box<dyn std::error::Error>;

/// The outcome of a hook. An error fails the call, which is not the same as rejecting the pod.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// What nearly every policy needs.
pub mod prelude {
    pub use crate::{
        Describer, Effects, Grouper, Membership, Node, Nodes, Object, Objects, Pod, PodQuery, Pods, Predicate,
        Proposals, Proposer, Rejection, Reserver, Result, Scorer, Scores, Validator, Verdict, Verdicts, export,
        rows_are_independent,
    };
    // The standard library's macros of these names print nowhere on this target. With these beside them, using one
    // fails to compile until it is imported from this crate by name.
    #[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
    pub use crate::{dbg, eprint, eprintln, print, println};
}

/// Used by [`export!`]. Not part of the SDK's interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::bindings::{deriver, describer, grouper, predicate, proposer, reserver, scorer, validator};
    pub use crate::export::{Adapter, Missing, Probe, Traits, describe, lists};
    pub use crate::print::write;
}
