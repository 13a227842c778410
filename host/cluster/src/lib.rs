//! The cluster as the scheduler knows it, and what plugins may read of it.
//!
//! ```text
//! JSON -> Object -> Cluster::apply -> tables and indexes -> View (one plugin call) -> Reads
//!                         \-> journal of Changes -------------------------------------/ "does the answer still hold?"
//! ```
//!
//! A [`Transaction`] makes changes that can be undone. This crate knows no placement rule, and nothing of wasm or of
//! the API server.

mod access;
mod basis;
mod claim_effect;
mod cluster;
mod decode;
mod derived;
pub mod device_pools;
mod devices;
mod effect;
mod fair_cache;
mod field;
mod field_columns;
mod fuel;
mod group;
mod images;
mod journal;
pub mod json;
mod marked_pods;
mod node;
mod node_columns;
mod node_order;
mod node_read;
mod object;
mod pending_pods;
mod pod;
mod pod_claims;
mod pool_index;
pub mod quantity;
mod query;
mod reads;
mod release;
mod requests;
mod residents;
mod selector;
mod shrink;
mod store;
pub mod syntax;
mod table;
mod tables;
mod term_keys;
mod topics;
mod transaction;
mod view;

pub use access::{Access, DEVICE_KINDS, GROUP_KINDS, STANDARD_KINDS};
pub use basis::Basis;
pub use claim_effect::{ClaimCreation, ClaimEffect, released};
pub use cluster::{Cluster, Written};
pub use derived::{DerivedId, DerivedValue};
pub use devices::{AllocatedDevice, Allocation, Consumer, Pool, ResourceClaim};
pub use effect::Effect;
pub use fuel::ReadError;
pub use group::{Group, Mark};
pub use journal::{Change, Tick};
pub use node::{Node, Taint};
pub use object::{FieldError, Key, Object, kind};
pub use pod::{
    AffinityKind, AffinityTerm, Claim, ClaimReference, NodeSelectorTerm, Owner, Pod, PreferredNodeTerm, Toleration,
};
pub use pod_claims::{ClaimState, PodClaim};
pub use query::{PodFilter, Query};
pub use reads::{PodRead, Reads, Touch};
pub use release::Release;
pub use requests::Requests;
pub use selector::{Labels, Requirement, Selector};
pub use store::Store;
pub use table::{Row, Slot};
pub use tables::Tables;
pub use transaction::{Committed, Transaction, Write};
pub use view::nodes::NodeSet;
pub use view::objects::ObjectSet;
pub use view::partition::Partition;
pub use view::paused::PausedView;
pub use view::published::{Publication, Published};
pub use view::residents::TermGroup;
pub use view::selection::Selections;
pub use view::{Column, Members, Scene, View};
