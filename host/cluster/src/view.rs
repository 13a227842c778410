//! The cluster as one plugin call sees it: within its grants, charged to its fuel, and with every read recorded.
//!
//! The methods mirror the `cluster` interface of `wit/policy.wit`, which documents what each returns.

#![allow(missing_docs, reason = "wit/policy.wit documents each read")]

mod nodes;
mod objects;
mod residents;
mod selection;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use nodes::NodeSet;
pub use objects::ObjectSet;
pub use residents::TermGroup;
pub use selection::Selections;

use crate::field::Field;
use crate::field_columns::Interned;
use crate::reads::ObjectRead;
use crate::{Access, Cluster, Condition, Object, PodRead, Query, Reads, Requirement, Selector, Trial, kind};

/// No name, label or resource in Kubernetes is nearly this long, and reads are kept, so their keys must be bounded.
const MAX_KEY_BYTES: usize = 1024;

/// Everything that a call is about.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub trial: &'a Trial<'a>,
    pub pod: &'a Object,
    /// The rows that the call is asked about.
    pub batch: &'a Arc<[u32]>,
    /// While scoring: for every row of the cluster, the least capacity reported. Empty if no predicate reported any.
    pub capacity: Option<&'a [u32]>,
    /// Seconds since 1970.
    pub now: i64,
}

/// Why a read was not answered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("the read costs more fuel than is left")]
    OutOfFuel,
    /// The read is malformed, or not granted.
    #[error("{0}")]
    Refused(String),
}

impl From<String> for ReadError {
    fn from(why: String) -> Self {
        Self::Refused(why)
    }
}

type Result<T> = std::result::Result<T, ReadError>;

/// What is left of a call's budget. A unit is about a byte copied or a nanosecond spent, and is paid beforehand.
#[derive(Default)]
pub(crate) struct Fuel(u64);

impl Fuel {
    /// What it costs to look at one object through a pointer or two, which tends to miss the processor's cache.
    pub const VISIT: usize = 32;

    pub fn spend(&mut self, amount: impl TryInto<u64>) -> Result<()> {
        let left = amount.try_into().ok().and_then(|amount| self.0.checked_sub(amount));
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or(ReadError::OutOfFuel)
    }
}

/// Row `i` holds `values[index[i]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column<T> {
    pub values: Vec<T>,
    pub index: Vec<u32>,
}

pub struct View<'a> {
    scene: Scene<'a>,
    access: &'a Access,
    reads: Reads,
    fuel: Fuel,
}

impl<'a> View<'a> {
    pub fn new(scene: Scene<'a>, access: &'a Access) -> Self {
        Self { scene, access, reads: Reads::default(), fuel: Fuel::default() }
    }

    pub fn scene(&self) -> Scene<'a> {
        self.scene
    }

    /// The fuel that reads may spend.
    pub fn fuel(&mut self) -> &mut u64 {
        &mut self.fuel.0
    }

    pub fn into_reads(self) -> Reads {
        self.reads
    }

    /// Records that the call used something that differs from one call to the next, such as a clock.
    pub fn note_untracked(&mut self) {
        self.reads.untracked = true;
    }

    /// Records that the answer speaks of rows, whether or not the call looked at them.
    pub fn note_batch(&mut self) {
        self.reads.saw_batch = true;
    }

    pub fn reached(&mut self, moment: i64) -> bool {
        let (reached, period) = (self.scene.now >= moment, &mut self.reads.period);
        if reached {
            period.start = period.start.max(moment);
        } else {
            period.end = period.end.min(moment);
        }
        reached
    }

    /// The pod, of which the caller must pass on nothing but the answer to `read`.
    pub fn pod(&mut self, read: PodRead) -> &'a Object {
        self.reads.note_pod(read);
        self.scene.pod
    }

    pub fn pod_label(&mut self, key: &str) -> Result<Option<String>> {
        self.pod_text(Field::Label(bounded(key)?))
    }

    pub fn pod_annotation(&mut self, key: &str) -> Result<Option<String>> {
        self.pod_text(Field::Annotation(bounded(key)?))
    }

    pub fn pod_field(&mut self, pointer: &str) -> Result<Option<String>> {
        self.pod_text(Field::parse(pointer)?)
    }

    pub fn pod_request_or(&mut self, resource: &str, fallback: i64) -> Result<i64> {
        Ok(self.pod(PodRead::RequestOr(bounded(resource)?, fallback)).pod().requests.or(resource, fallback))
    }

    pub fn pod_matches(&mut self, query: &Arc<Query>) -> Result<bool> {
        self.fuel.spend(Fuel::VISIT * query.weight())?;
        Ok(query.matches(self.pod(PodRead::Matches(query.clone()))))
    }

    fn pod_text(&mut self, field: Field) -> Result<Option<String>> {
        self.fuel.spend(field.cost(self.scene.pod))?;
        let text = field.read(self.scene.pod).map(String::from);
        self.fuel.spend(text.as_ref().map_or(0, String::len))?;
        self.reads.note_pod(PodRead::Field(field));
        Ok(text)
    }

    /// A query for the pods that match `selector` and that the policy may see.
    pub fn query(&self, selector: Vec<Requirement>) -> Result<Query> {
        let confinement = self.access.namespace.iter().map(|own| Condition::InNamespaces([own.clone()].into()));
        Ok(Query { selector: Selector::new(selector)?, conditions: confinement.collect() })
    }

    /// Narrows `query` to the named namespaces and those that match `selector` now.
    pub fn in_namespaces(
        &mut self,
        query: &mut Query,
        names: Vec<String>,
        selector: Option<Vec<Requirement>>,
    ) -> Result<()> {
        let mut names = BTreeSet::from_iter(names);
        if let Some(selector) = selector.map(Selector::new).transpose()? {
            if selector.requirements().is_empty() {
                return Ok(());
            }
            let cluster = self.scene.cluster;
            let count = cluster.table(cluster.table_id(kind::NAMESPACE)).len();
            self.fuel.spend(count.saturating_mul(Fuel::VISIT + 8 * selector.weight()))?;
            let visible =
                cluster.objects(kind::NAMESPACE).filter(|namespace| self.access.sees_namespace(namespace.name()));
            names.extend(
                visible.filter(|namespace| selector.matches(namespace.labels())).map(|one| one.name().to_owned()),
            );
            self.reads.note_objects(ObjectRead::Listed(kind::NAMESPACE.into(), None, selector));
        }
        query.narrow(Condition::InNamespaces(names));
        Ok(())
    }

    fn text_column(&mut self, ids: Vec<u32>, values: &[Interned]) -> Result<Column<Option<String>>> {
        let Column { values: used, index } = renumber(ids, values.len());
        let texts = used.iter().map(|&id| values[id as usize].text.as_deref());
        self.fuel.spend(texts.clone().map(|text| Fuel::VISIT + text.map_or(0, str::len)).sum::<usize>())?;
        Ok(Column { values: texts.map(|text| text.map(String::from)).collect(), index })
    }
}

fn bounded(key: &str) -> Result<Arc<str>> {
    if key.len() > MAX_KEY_BYTES {
        return Err(format!("a key of {} bytes is longer than {MAX_KEY_BYTES}", key.len()).into());
    }
    Ok(key.into())
}

/// Numbers ids, which are below `bound`, in order of first appearance, so that nothing shows the cache's history.
fn renumber(mut ids: Vec<u32>, bound: usize) -> Column<u32> {
    let mut used = Vec::new();
    // Clearing a table of every id would cost a few rows more than the rows do.
    if ids.len() <= 16 {
        for id in &mut ids {
            let known = used.iter().position(|known| known == id).unwrap_or_else(|| {
                used.push(*id);
                used.len() - 1
            });
            *id = known as u32;
        }
    } else {
        let mut numbers = vec![0_u32; bound];
        for id in &mut ids {
            let number = &mut numbers[*id as usize];
            if *number == 0 {
                used.push(*id);
                *number = used.len() as u32;
            }
            *id = *number - 1;
        }
    }
    Column { values: used, index: ids }
}

/// The given rows of `column`.
fn pick<T: Copy>(column: &[T], rows: &[u32]) -> Result<Vec<T>> {
    let out_of_range = |row| format!("row {row} is out of range: there are {} rows", column.len()).into();
    rows.iter().map(|&row| column.get(row as usize).copied().ok_or_else(|| out_of_range(row))).collect()
}
