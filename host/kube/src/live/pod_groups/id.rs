//! Which PodGroup is meant. Two dialects may each have one of the same name.

use wasched_cluster::Key;

use crate::dialect::Dialect;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId {
    pub dialect: Dialect,
    pub key: Key,
}
