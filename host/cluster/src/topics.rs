//! Bit sets that summarise what a change to a node or a resident affects, and what a read depends on.
//!
//! Every change is checked against hundreds of reads, nearly all of which concern other pods or other fields. If a
//! change and a read share no topic, the check ends without loading the objects, which would mostly miss the
//! processor's cache.

use std::hash::BuildHasher;
use std::ops::BitOr;

use foldhash::fast::FixedState;

use crate::object::Object;
use crate::pod::AffinityKind;

/// A set of topics. Labels are hashed to bits, so two sets may intersect even though they concern different labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Topics(u128);

impl Topics {
    /// Anything at all about a node.
    pub const NODE: Self = Self(1);
    pub const NODE_LABELS: Self = Self(1 << 1);
    /// A node's taints, allocatable resources or images.
    pub const NODE_OFFER: Self = Self(1 << 2);
    /// Anything at all about a resident.
    pub const RESIDENT: Self = Self(1 << 3);
    pub const REQUESTS: Self = Self(1 << 4);
    /// The resident uses claims.
    pub const CLAIMS: Self = Self(1 << 5);
    const FIRST_TERM_BIT: u32 = 6;
    const FIRST_LABEL_BIT: u32 = 10;

    /// The resident has affinity terms of this kind.
    pub fn terms(kind: AffinityKind) -> Self {
        Self(1 << (Self::FIRST_TERM_BIT + kind as u32))
    }

    /// The resident has this label.
    pub fn label(key: &str, value: &str) -> Self {
        let hash = FixedState::default().hash_one((key, value)) as u32;
        Self(1 << (Self::FIRST_LABEL_BIT + hash % (u128::BITS - Self::FIRST_LABEL_BIT)))
    }

    pub fn of_node_change(old: &Object, new: &Object) -> Self {
        Self::NODE
            | Self::NODE_LABELS.when(old.labels() != new.labels())
            | Self::NODE_OFFER.when(old.node() != new.node())
    }

    pub fn of_resident_change(old: Option<&Object>, new: Option<&Object>) -> Self {
        let old_requests = old.map(|pod| &pod.pod().requests);
        let new_requests = new.map(|pod| &pod.pod().requests);
        let mut topics = Self::RESIDENT | Self::REQUESTS.when(old_requests != new_requests);
        for pod in old.into_iter().chain(new) {
            let labels = pod.labels().iter().map(|(key, value)| Self::label(key, value));
            let terms = pod.pod().affinity_terms.iter().map(|(kind, _)| Self::terms(*kind));
            topics = labels.chain(terms).fold(topics | Self::CLAIMS.when(!pod.pod().claims.is_empty()), Self::bitor);
        }
        topics
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::default() }
    }
}

impl BitOr for Topics {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
