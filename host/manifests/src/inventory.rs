//! What the first pass over the input leaves for the second.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use wasched_cluster::Key;

use crate::admit::Admission;
use crate::error::Origin;
use crate::identity::Identity;
use crate::kinds::Kind;
use crate::read::Document;

/// An object that waits for the second pass, as compact text.
pub(crate) struct Waiting {
    /// `None` for a kind that no built-in plugin reads.
    pub kind: Option<Kind>,
    pub identity: Identity,
    pub origin: Origin,
    /// It has a uid, and is in the cluster already. It waits only for the pods that it may lack.
    pub is_dumped: bool,
    pub json: Box<str>,
}

impl Waiting {
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was JSON within the nesting limit when it was stored")
    }

    /// The object, for the last time. Its text is let go, so that it does not stay in memory beside the cluster's.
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
    /// In the order of the input.
    pub waiting: Vec<Waiting>,
    /// The objects of known kinds that have a uid.
    pub dumped: HashMap<Identity, Seen>,
    /// Those that have none.
    pub manifests: HashMap<Identity, Seen>,
    /// Every object that some object of the input names as its controller.
    pub controllers: HashSet<Identity>,
    /// The pods whose status says that they are not ready. The cluster keeps no such condition.
    pub unready_pods: HashSet<Key>,
    /// Whether each further kind lives in namespaces, as far as is known.
    pub is_namespaced: HashMap<String, bool>,
    pub admission: Admission,
    pub policies: Vec<Document>,
    pub object_count: usize,
}
