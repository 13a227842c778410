//! The cluster as the scheduler knows it, and what plugins may read of it.
//!
//! ```text
//! JSON -> Object -> Cluster::apply -> tables and indexes -> View (one plugin call) -> Reads
//!                         \-> journal of Changes -------------------------------------/ "does the answer still hold?"
//! ```
//!
//! This crate knows no placement rule, and nothing of wasm or of the API server.

mod access;
mod cluster;
mod decode;
mod effect;
mod field;
mod field_columns;
mod journal;
pub mod json;
mod node;
mod node_columns;
mod object;
mod parse;
mod pod;
pub mod quantity;
mod query;
mod reads;
mod requests;
mod selector;
mod shrink;
pub mod syntax;
mod table;
mod trial;
mod view;

pub use access::{Access, STANDARD_KINDS};
pub use cluster::Cluster;
pub use effect::Effect;
pub use journal::{Change, Tick};
pub use node::{Node, Taint};
pub use object::{FieldError, Key, Object, kind};
pub use pod::{AffinityKind, AffinityTerm, Claim, NodeSelectorTerm, Owner, Pod, PreferredNodeTerm, Toleration};
pub use query::{Condition, Query};
pub use reads::{PodRead, Reads, Touch};
pub use requests::Requests;
pub use selector::{Labels, Requirement, Selector};
pub use table::Slot;
pub use trial::Trial;
pub use view::{Column, NodeSet, ObjectSet, ReadError, Scene, Selections, TermGroup, View};
