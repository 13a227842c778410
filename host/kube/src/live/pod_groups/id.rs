//! Identifies a PodGroup. The dialect is part of that, since two dialects may each have a PodGroup of one name.

use wasched_cluster::Key;

use crate::dialect::Dialect;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId {
    pub dialect: Dialect,
    pub key: Key,
}
