//! What the first pass over the input leaves for the second.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use wasched_cluster::Key;

use crate::admit::Admission;
use crate::error::Origin;
use crate::identity::Identity;
use crate::kinds::Kind;
use crate::read::Document;

/// An object that is deferred to the second pass. It is kept as JSON text, which is compact.
pub(crate) struct Deferred {
    /// `None` for a kind that no built-in plugin reads.
    pub kind: Option<Kind>,
    pub identity: Identity,
    pub origin: Origin,
    /// Whether the object has a uid. If so, it is in the cluster already, and is deferred only to make the pods that it
    /// lacks.
    pub is_dumped: bool,
    pub json: Box<str>,
}

impl Deferred {
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was JSON within the nesting limit when it was stored")
    }

    /// Returns the object and frees its text, which would otherwise stay in memory beside the cluster's copy. The
    /// object cannot be read again.
    pub fn take_object(&mut self) -> Value {
        let object = self.object();
        self.json = Box::default();
        object
    }
}

/// Where an object was read, and a hash of its content.
pub(crate) struct Seen {
    pub origin: Origin,
    pub content: u64,
}

#[derive(Default)]
pub(crate) struct Inventory {
    /// The deferred objects, in the order of the input.
    pub deferred: Vec<Deferred>,
    /// The objects of known kinds that have a uid.
    pub dumped: HashMap<Identity, Seen>,
    /// The objects of known kinds that have no uid.
    pub manifests: HashMap<Identity, Seen>,
    /// Every object that some object of the input names as its controller.
    pub controllers: HashSet<Identity>,
    /// The pods whose status says that they are not ready. The `Cluster` does not keep that condition.
    pub unready_pods: HashSet<Key>,
    /// For the kinds outside [`Kind`] whose scope is known, whether they are namespaced.
    pub is_namespaced: HashMap<String, bool>,
    pub admission: Admission,
    pub policies: Vec<Document>,
    pub object_count: usize,
}
