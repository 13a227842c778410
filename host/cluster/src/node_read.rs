//! The reads that have one answer per node, and the tests of whether a change alters such an answer.

use std::borrow::Cow;
use std::sync::Arc;

use crate::field::Field;
use crate::object::Object;
use crate::query::{Query, TermQuery};
use crate::topics::Topics;

/// A read that has one answer per node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NodeRead {
    Field(Field),
    Taints,
    Allocatable(Arc<str>),
    Image(Arc<str>),
    /// The resource, and the amount that counts for a container that requests none of it.
    Requested(Arc<str>, i64),
    Count(Arc<Query>),
    Residents(Arc<Query>),
    Terms(Arc<TermQuery>),
    Claims,
    Related(Arc<str>, Field),
}

impl NodeRead {
    pub fn differs_between_nodes(&self, old: &Object, new: &Object) -> bool {
        match self {
            Self::Field(field) => old.read_field(field) != new.read_field(field),
            Self::Taints => old.node().taints != new.node().taints,
            Self::Allocatable(resource) => old.node().allocatable(resource) != new.node().allocatable(resource),
            Self::Image(name) => old.node().image_size(name) != new.node().image_size(name),
            _ => false,
        }
    }

    pub fn differs_between_residents(&self, old: Option<&Object>, new: Option<&Object>) -> bool {
        match self {
            Self::Requested(..) | Self::Count(_) => {
                old.map_or(0, |pod| self.share(pod)) != new.map_or(0, |pod| self.share(pod))
            }
            Self::Residents(query) => old.into_iter().chain(new).any(|pod| query.matches(pod)),
            Self::Terms(query) => query.differs(old, new),
            Self::Claims => {
                old.map_or(&[][..], |pod| &pod.pod().claims) != new.map_or(&[][..], |pod| &pod.pod().claims)
            }
            _ => false,
        }
    }

    /// Every change to a node or a resident that can alter the answer has one of these topics.
    pub fn topics(&self) -> Topics {
        match self {
            Self::Field(Field::Label(_)) => Topics::NODE_LABELS,
            Self::Field(_) => Topics::NODE,
            Self::Taints | Self::Allocatable(_) | Self::Image(_) => Topics::NODE_OFFER,
            Self::Requested(..) => Topics::REQUESTS,
            Self::Count(query) | Self::Residents(query) => query.topics(),
            Self::Terms(query) => Topics::terms(query.kind),
            Self::Claims => Topics::CLAIMS,
            Self::Related(..) => Topics::default(),
        }
    }

    /// The amount that one resident adds to its node's total or count.
    pub fn share(&self, resident: &Object) -> i64 {
        match self {
            Self::Requested(resource, fallback) => resident.pod().requests.as_resident(resource, *fallback),
            Self::Count(query) | Self::Residents(query) => query.matches(resident).into(),
            _ => 0,
        }
    }

    pub fn weight(&self) -> usize {
        match self {
            Self::Count(query) | Self::Residents(query) => query.weight(),
            Self::Field(field) | Self::Related(_, field) => field.weight(),
            _ => 2,
        }
    }

    /// For a `Related` read of `object`'s kind: the name of the node that `object` refers to.
    pub fn node_named_by<'a>(&self, object: &'a Object) -> Option<Cow<'a, str>> {
        match self {
            Self::Related(kind, field) if object.kind() == &**kind => object.read_field(field),
            _ => None,
        }
    }
}
