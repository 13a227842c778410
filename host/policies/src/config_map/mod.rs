//! Stores components in ConfigMaps. A small one may lie under a key as it is. A pushed one is compressed and split into
//! *parts*, and the ConfigMap that the policy names, the *head*, holds their index.
//!
//! ```text
//! head NAME:  KEY = an index of digests --+-> part NAME-HASH: a piece of the zlib stream
//!             KEY.sig                     +-> part NAME-HASH: the next piece
//! ```
//!
//! A part's name follows from its head's name and its own digest. So an index leads to no other namespace, and a new
//! version overwrites no part of the old one.

mod compression;
mod index;
mod location;
mod push;
mod read;

pub use index::is_part_of;
pub use location::ConfigMapLocation;
pub use push::{Extras, Packed, PushError, Pushed, push_config_map, push_packed, request};
pub use read::read_config_map;
