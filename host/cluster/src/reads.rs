//! Records what one plugin call read, and decides which changes could alter the answers that it got.
//!
//! This is the only place that relates reads to changes. Cached columns, the reuse of answers, the waking of parked
//! pods and the skipping of preemption trials all rely on it. It may report a change that alters nothing, but must
//! never miss one.
//!
//! A call's *batch* is the nodes that it was asked about. Outside [`DeviceReads`], a *claim* is a PersistentVolumeClaim.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use crate::field::Field;
use crate::journal::Change;
use crate::node_read::NodeRead;
use crate::object::{Key, Object};
use crate::pod_claims::PodClaim;
use crate::query::Query;
use crate::selector::Selector;
use crate::table::Row;
use crate::tables::Tables;
use crate::topics::Topics;

/// Beyond this weight, checking changes against the reads costs more than reuse saves. See [`Query::weight`] for the
/// unit.
const MAX_WEIGHT: usize = 2048;
/// Each read of the pod adds a level to the tree in which the engine caches answers, so their number is limited.
const MAX_POD_READS: usize = 256;

/// A read of the pod being placed. There is one for each getter of the contract.
#[allow(missing_docs, reason = "each is named for its getter")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodRead {
    Name,
    Namespace,
    Labels,
    Controller,
    Priority,
    Requests,
    RequestOr(Arc<str>, i64),
    Tolerations,
    NodeSelector,
    RequiredNodeTerms,
    PreferredNodeTerms,
    Claims,
    Workload,
    Group,
    AccountedResources,
    ExtendedResources,
    /// Unlike the other reads, this one and the next also depend on the cluster, which holds the pod's claims.
    ResourceClaims,
    ResourceClaimNames,
    Matches(Arc<Query>),
    Field(Field),
}

impl PodRead {
    /// Feeds the answer that this read gets for the pod `object` to `hasher`.
    pub fn hash_answer(&self, object: &Object, tables: &Tables, hasher: &mut impl Hasher) {
        let pod = object.pod();
        match self {
            Self::Name => object.name().hash(hasher),
            Self::Namespace => object.namespace().hash(hasher),
            Self::Labels => object.labels().hash(hasher),
            Self::Controller => pod.controller.hash(hasher),
            Self::Priority => pod.priority.hash(hasher),
            Self::Requests => pod.requests.iter().for_each(|request| request.hash(hasher)),
            Self::RequestOr(resource, fallback) => pod.requests.or(resource, *fallback).hash(hasher),
            Self::Tolerations => pod.tolerations.hash(hasher),
            Self::NodeSelector => pod.node_selector.hash(hasher),
            Self::RequiredNodeTerms => pod.required_node_terms.hash(hasher),
            Self::PreferredNodeTerms => pod.preferred_node_terms.hash(hasher),
            Self::Claims => pod.claims.hash(hasher),
            Self::Workload => object.workload().hash(hasher),
            Self::Group => object.group().hash(hasher),
            Self::AccountedResources => object.accounted_resources().hash(hasher),
            Self::ExtendedResources => pod.requests.extended().for_each(|resource| resource.hash(hasher)),
            Self::ResourceClaims => PodClaim::all_of(object, tables).hash(hasher),
            Self::ResourceClaimNames => {
                PodClaim::all_of(object, tables).iter().for_each(|claim| claim.key.name.hash(hasher))
            }
            Self::Matches(query) => query.matches(object).hash(hasher),
            Self::Field(field) => object.read_field(field).hash(hasher),
        }
    }

    /// Roughly the bytes that the read takes up.
    pub fn bytes(&self) -> usize {
        64 * self.weight()
    }

    fn weight(&self) -> usize {
        match self {
            Self::RequestOr(resource, _) => 1 + resource.len() / 64,
            Self::Matches(query) => query.weight(),
            Self::Field(field) => field.weight(),
            _ => 1,
        }
    }
}

/// The rows for which `change` alters the answer to `read`. Only a `Change::Object` can affect two: the node that the
/// object named before, and the one that it names now.
fn touched_rows(read: &NodeRead, tables: &Tables, change: &Change) -> [Option<Row>; 2] {
    let row_if = |row: Row, is_touched: bool| [is_touched.then_some(row), None];
    match change {
        Change::Node { row, old, new, .. } => row_if(*row, read.differs_between_nodes(old, new)),
        Change::Resident { row, old, new, .. } => {
            row_if(*row, read.differs_between_residents(old.as_deref(), new.as_deref()))
        }
        Change::Object { old, new } => [old, new].map(|object| tables.row_of(&read.node_named_by(object.as_ref()?)?)),
        _ => [None, None],
    }
}

/// A read of objects, whose answer may affect every row. The first field is the kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ObjectRead {
    Any(Arc<str>),
    Named(Arc<str>, Key),
    Listed(Arc<str>, Option<String>, Selector),
    Found(Arc<str>, Field, String),
    /// The residents that use this claim, or any claim.
    Users(Option<Key>),
}

impl ObjectRead {
    fn concerns(&self, object: &Object) -> bool {
        match self {
            Self::Any(kind) => object.kind() == &**kind,
            Self::Named(kind, key) => object.kind() == &**kind && object.key() == key,
            Self::Listed(kind, namespace, selector) => {
                object.kind() == &**kind
                    && namespace.as_ref().is_none_or(|namespace| namespace == object.namespace())
                    && selector.matches(object.labels())
            }
            Self::Found(kind, field, value) => {
                object.kind() == &**kind && object.read_field(field).is_some_and(|found| found == *value)
            }
            Self::Users(key) => object.pod().claims.iter().any(|claim| {
                key.as_ref().is_none_or(|key| claim.name == key.name && *key.namespace == *object.namespace())
            }),
        }
    }

    fn weight(&self) -> usize {
        match self {
            Self::Listed(_, _, selector) => 2 + selector.weight(),
            Self::Found(_, field, value) => field.weight() + value.len() / 64,
            _ => 2,
        }
    }
}

/// The nodes for which a call read one sort of device object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    #[default]
    Nowhere,
    Batch,
    AllNodes,
}

/// What a call read of the ResourceSlices and ResourceClaims of device pools. A pool is local to one node, or on the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceReads {
    pub local_slices: Extent,
    pub local_claims: Extent,
    pub released_claims: Extent,
    pub network_slices: bool,
    pub network_claims: bool,
}

impl DeviceReads {
    fn join(&mut self, other: Self) {
        self.local_slices = self.local_slices.max(other.local_slices);
        self.local_claims = self.local_claims.max(other.local_claims);
        self.released_claims = self.released_claims.max(other.released_claims);
        self.network_slices |= other.network_slices;
        self.network_claims |= other.network_claims;
    }

    fn touch(self, is_slice_change: bool, is_in_network_pool: bool, rows: &[Row]) -> Touch {
        let of_slices = if is_slice_change { self.local_slices } else { Extent::Nowhere };
        match of_slices.max(self.local_claims).max(self.released_claims) {
            _ if is_in_network_pool && (self.network_claims || self.network_slices && is_slice_change) => {
                Touch::Everything
            }
            _ if rows.is_empty() => Touch::Nothing,
            extent => extent.touch(),
        }
    }
}

impl Extent {
    fn touch(self) -> Touch {
        match self {
            Self::Nowhere => Touch::Nothing,
            Self::Batch => Touch::Row,
            Self::AllNodes => Touch::Everything,
        }
    }
}

/// How much of a call's answer a change can affect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    /// The call's reads would get the same answers.
    Nothing,
    /// The reads would get another answer for the changed node, if that node were in the call's batch.
    Row,
    /// The reads would get another answer, whichever nodes are in the batch.
    Everything,
}

/// Everything that one call, or several joined, depended on.
#[derive(Clone, Debug)]
pub struct Reads {
    pod: Vec<PodRead>,
    /// Reads of the nodes in the call's batch.
    batch: Vec<NodeRead>,
    /// Reads of all nodes.
    all: Vec<NodeRead>,
    objects: Vec<ObjectRead>,
    pub(crate) devices: DeviceReads,
    /// The call asked which Kubernetes release the cluster runs.
    pub(crate) saw_release: bool,
    /// If set, the call could see no object of another namespace.
    pub(crate) confined_to: Option<Arc<str>>,
    /// A bit for each sort of field that was read, by which most changes are dismissed at once.
    topics: Topics,
    weight: usize,
    /// The call looked at its batch, if only to count it.
    pub(crate) saw_batch: bool,
    /// The answer depends on which nodes exist, or on their positions among all nodes.
    pub(crate) saw_all: bool,
    pub(crate) saw_capacity: bool,
    /// The period, in seconds since 1970, in which the contract's `reached(time)` would answer the call as it did.
    pub(crate) period: Range<i64>,
    /// The call read something that cannot be tracked, or more than can be, so any change may alter its answer.
    untracked: bool,
    /// The call is untracked only because it read the clock. Everything else that it read is recorded.
    is_complete_but_for_clock: bool,
}

impl Default for Reads {
    fn default() -> Self {
        Self {
            pod: Vec::new(),
            batch: Vec::new(),
            all: Vec::new(),
            objects: Vec::new(),
            devices: DeviceReads::default(),
            saw_release: false,
            confined_to: None,
            topics: Topics::default(),
            weight: 0,
            saw_batch: false,
            saw_all: false,
            saw_capacity: false,
            period: i64::MIN..i64::MAX,
            untracked: false,
            is_complete_but_for_clock: false,
        }
    }
}

impl Reads {
    /// The reads of the pod, in the order in which the call first made them.
    pub fn of_pod(&self) -> &[PodRead] {
        &self.pod
    }

    /// Whether the answer may depend on which nodes were in the batch.
    pub fn saw_batch(&self) -> bool {
        self.saw_batch
    }

    /// Whether the answer depends on the capacities that predicates reported: how many such pods each node has room for.
    pub fn saw_capacity(&self) -> bool {
        self.saw_capacity
    }

    /// Whether the answer may differ even though nothing that is recorded here has changed.
    pub fn is_untracked(&self) -> bool {
        self.untracked
    }

    /// Whether the answer depends on nothing in the cluster but the pod's own ResourceClaims.
    pub fn is_about_pod_alone(&self) -> bool {
        let saw_nodes = self.saw_batch || self.saw_all || !self.all.is_empty();
        let saw_objects = !self.objects.is_empty() || self.devices != DeviceReads::default() || self.saw_release;
        !saw_nodes && !saw_objects && !self.untracked
    }

    /// Whether the call asked which ResourceClaims a preemption would free.
    pub fn saw_released_claims(&self) -> bool {
        self.devices.released_claims != Extent::Nowhere
    }

    /// Whether the call read the pod's own ResourceClaims. [`touch`](Self::touch) does not report changes to those.
    pub(crate) fn saw_own_claims(&self) -> bool {
        self.pod.iter().any(|read| matches!(read, PodRead::ResourceClaims | PodRead::ResourceClaimNames))
    }

    /// The period, in seconds since 1970, in which time alone does not alter the answer. It ends at `i64::MAX` if time
    /// never does.
    pub fn period(&self) -> Range<i64> {
        self.period.clone()
    }

    /// Roughly the bytes that this record takes up.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 64 * self.weight
    }

    /// Adds what another call read.
    pub fn join(&mut self, other: &Self) {
        other.pod.iter().for_each(|read| self.note_pod(read.clone()));
        other.batch.iter().for_each(|read| self.note_nodes(true, read));
        other.all.iter().for_each(|read| self.note_nodes(false, read));
        other.objects.iter().for_each(|read| self.note_objects(read.clone()));
        self.devices.join(other.devices);
        self.saw_release |= other.saw_release;
        self.saw_batch |= other.saw_batch;
        self.saw_all |= other.saw_all;
        self.saw_capacity |= other.saw_capacity;
        self.untracked |= other.untracked;
        self.is_complete_but_for_clock = false;
        self.period = self.period.start.max(other.period.start)..self.period.end.min(other.period.end);
    }

    /// Returns how much of the answer `change` can affect. Unless that is [`Touch::Everything`], it calls `row` for
    /// each affected row.
    pub fn touch(&self, tables: &Tables, change: &Change, mut row: impl FnMut(Row)) -> Touch {
        let objects = match change {
            Change::Node { topics, .. } | Change::Resident { topics, .. }
                if !topics.meets(self.topics) && !self.untracked =>
            {
                return Touch::Nothing;
            }
            Change::Membership { .. } if self.saw_all || self.untracked => return Touch::Everything,
            Change::Membership { row: changed } if self.saw_batch => {
                row(*changed);
                return Touch::Row;
            }
            Change::Object { old, new } if old.iter().chain(new).all(|one| self.is_hidden(one.namespace())) => {
                return Touch::Nothing;
            }
            Change::Release if self.saw_release => return Touch::Everything,
            Change::Devices { is_slice_change, is_in_network_pool, rows } if !self.untracked => {
                let touch = self.devices.touch(*is_slice_change, *is_in_network_pool, rows);
                rows.iter().copied().filter(|_| touch == Touch::Row).for_each(row);
                return touch;
            }
            Change::ClaimInUse { namespace, .. } if self.is_hidden(namespace) => return Touch::Nothing,
            Change::ClaimInUse { .. } if self.all.contains(&NodeRead::Claims) => return Touch::Everything,
            Change::ClaimInUse { rows, .. } if !self.untracked && self.batch.contains(&NodeRead::Claims) => {
                rows.iter().copied().for_each(row);
                return Touch::Row;
            }
            Change::Resident { old, new, .. } | Change::Object { old, new } => [old.as_deref(), new.as_deref()],
            _ => [None, None],
        };
        let objects = objects.into_iter().flatten().filter(|object| !self.is_hidden(object.namespace()));
        if self.untracked
            || self.objects.iter().any(|read| objects.clone().any(|object| read.concerns(object)))
            || self.all.iter().any(|read| touched_rows(read, tables, change) != [None, None])
        {
            return Touch::Everything;
        }
        let mut touch = Touch::Nothing;
        for touched in self.batch.iter().flat_map(|read| touched_rows(read, tables, change)).flatten() {
            row(touched);
            touch = Touch::Row;
            // Only a change to an object can affect a second row.
            if !matches!(change, Change::Object { .. }) {
                break;
            }
        }
        touch
    }

    /// Whether a change to one node's residents can affect the answer for another node.
    pub fn spans_residents(&self) -> bool {
        let of_residents = |read: &NodeRead| {
            use NodeRead::{Claims, Count, Requested, Residents, Terms};
            matches!(read, Requested(..) | Count(_) | Residents(_) | Terms(_) | Claims)
        };
        self.untracked
            || self.devices.released_claims == Extent::AllNodes
            || self.all.iter().any(of_residents)
            || self.objects.iter().any(|read| matches!(read, ObjectRead::Users(_)))
    }

    /// Returns how much of the answer is affected if `pod` joins or leaves the residents of a node.
    pub fn touch_of_resident(&self, pod: &Object) -> Touch {
        let counted = |reads: &[NodeRead]| reads.iter().any(|read| read.differs_between_residents(None, Some(pod)));
        let has_claims = !pod.pod().resource_claims.is_empty() || pod.pod().extended_resource_claim.is_some();
        let through_claims = if has_claims { self.devices.released_claims.touch() } else { Touch::Nothing };
        if self.untracked || counted(&self.all) || self.objects.iter().any(|read| read.concerns(pod)) {
            Touch::Everything
        } else if counted(&self.batch) {
            Touch::Row.max(through_claims)
        } else {
            through_claims
        }
    }

    /// Records that the call read the wall clock. It must be called once, after the last read: later ones are dropped.
    pub(crate) fn note_clock(&mut self) {
        self.is_complete_but_for_clock = !self.untracked;
        self.untracked = true;
    }

    /// The same reads, as if the call had not read the clock.
    pub(crate) fn without_clock(&self) -> Cow<'_, Self> {
        if self.is_complete_but_for_clock {
            Cow::Owned(Self { untracked: false, is_complete_but_for_clock: false, ..self.clone() })
        } else {
            Cow::Borrowed(self)
        }
    }

    pub(crate) fn note_pod(&mut self, read: PodRead) {
        if !self.untracked && !self.pod.contains(&read) {
            self.add_weight(read.weight());
            self.pod.push(read);
            self.untracked |= self.pod.len() > MAX_POD_READS;
        }
    }

    pub(crate) fn note_nodes(&mut self, of_batch: bool, read: &NodeRead) {
        let reads = if of_batch { &mut self.batch } else { &mut self.all };
        if !self.untracked && !reads.contains(read) {
            reads.push(read.clone());
            self.topics = self.topics | read.topics();
            self.add_weight(read.weight());
        }
    }

    pub(crate) fn note_objects(&mut self, read: ObjectRead) {
        if !self.untracked && !self.objects.contains(&read) {
            self.add_weight(read.weight());
            if matches!(read, ObjectRead::Users(_)) {
                self.topics = self.topics | Topics::CLAIMS;
            }
            self.objects.push(read);
        }
    }

    /// Whether objects of `namespace` were invisible to the call.
    fn is_hidden(&self, namespace: &str) -> bool {
        !self.untracked && self.confined_to.as_ref().is_some_and(|own| !namespace.is_empty() && **own != *namespace)
    }

    fn add_weight(&mut self, weight: usize) {
        self.weight += weight;
        self.untracked |= self.weight > MAX_WEIGHT;
    }
}
