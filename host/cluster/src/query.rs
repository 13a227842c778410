//! Queries for sets of pods. A query depends on nothing but the pod that it tests, so a change to a pod can be checked
//! against it without the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::field::Field;
use crate::table::{Slot, Table, Tag};
use crate::topics::Topics;
use crate::{AffinityKind, AffinityTerm, Labels, Object, Selector};

/// The pods that match a selector and meet some filters. [`View::query`](crate::View::query) makes one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    /// A tenant's namespace. It is tested first, so that a tenant's queries cost nothing when other pods change.
    pub(crate) confined_to: Option<Arc<str>>,
    pub(crate) selector: Selector,
    pub(crate) filters: Vec<PodFilter>,
}

/// One way to narrow a [`Query`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodFilter {
    /// The pod is in one of these namespaces.
    InNamespaces(BTreeSet<String>),
    /// The pod is being deleted if this is true, and is not if it is false.
    Terminating(bool),
    /// The pod has this field if the flag is true, and lacks it if the flag is false.
    Field(Field, bool),
    /// This field of the pod has this value.
    Value(Field, String),
    /// The pod requests more than 0 of this resource.
    Requesting(String),
    /// The pod's workload is this, written as `kind/name`.
    InWorkload(String),
}

impl PodFilter {
    /// A filter for pods that have the field at this JSON Pointer or, if `present` is false, that lack it. Fails if the
    /// pointer is invalid.
    pub fn has_field(pointer: &str, present: bool) -> Result<Self, String> {
        Ok(match pointer {
            // Topology spreading asks this of every pod that it counts, and the flag is faster to read than the JSON
            // text.
            "/metadata/deletionTimestamp" => Self::Terminating(present),
            _ => Self::Field(Field::parse(pointer)?, present),
        })
    }

    /// A filter for pods in which the field at this JSON Pointer has `value`. Fails if the pointer is invalid.
    pub fn has_value(pointer: &str, value: String) -> Result<Self, String> {
        Ok(Self::Value(Field::parse(pointer)?, value))
    }

    fn holds(&self, pod: &Object) -> bool {
        match self {
            Self::InNamespaces(names) => names.contains(pod.namespace()),
            Self::Terminating(terminating) => pod.is_terminating() == *terminating,
            Self::Field(field, present) => pod.read_field(field).is_some() == *present,
            Self::Value(field, value) => pod.read_field(field).is_some_and(|found| found == *value),
            Self::Requesting(resource) => pod.pod().requests.get(resource) > 0,
            Self::InWorkload(workload) => workload.split_once('/') == Some(pod.workload()),
        }
    }

    /// Index tags such that every pod that meets the filter has one of them. `None` if the filter has no index.
    fn tags(&self) -> Option<Vec<Tag<'_>>> {
        match self {
            Self::InNamespaces(names) => Some(names.iter().map(|name| Tag::Namespace(name)).collect()),
            Self::Field(Field::Annotation(key), true) | Self::Value(Field::Annotation(key), _) => {
                Some(vec![Tag::Annotation(key)])
            }
            Self::Value(Field::Label(key), value) => Some(vec![Tag::Label(key, value)]),
            Self::Requesting(resource) => Some(vec![Tag::Requests(resource)]),
            _ => None,
        }
    }

    fn weight(&self) -> usize {
        match self {
            Self::InNamespaces(names) => 1 + names.iter().map(|name| 8 + name.len()).sum::<usize>() / 256,
            Self::Terminating(_) => 1,
            Self::Field(Field::Label(key) | Field::Annotation(key), _) => 1 + key.len() / 64,
            Self::Value(Field::Label(key) | Field::Annotation(key), value) => 2 + (key.len() + value.len()) / 64,
            Self::Field(..) => 32,
            Self::Value(_, value) => 32 + value.len() / 64,
            Self::Requesting(resource) => 1 + resource.len() / 64,
            Self::InWorkload(workload) => 4 + workload.len() / 64,
        }
    }
}

impl Query {
    /// Keeps only the pods that also meet `filter`.
    pub fn narrow(&mut self, filter: PodFilter) {
        self.filters.push(filter);
    }

    /// Roughly the number of short string comparisons in one match, and of 64-byte blocks that the query takes up.
    pub fn weight(&self) -> usize {
        let filters: usize = self.filters.iter().map(PodFilter::weight).sum();
        1 + usize::from(self.confined_to.is_some()) + self.selector.weight() + filters
    }

    pub(crate) fn matches(&self, pod: &Object) -> bool {
        self.confined_to.as_ref().is_none_or(|own| **own == *pod.namespace())
            && self.selector.matches(pod.labels())
            && self.filters.iter().all(|filter| filter.holds(pod))
    }

    /// Every pod that matches has one of these topics.
    pub(crate) fn topics(&self) -> Topics {
        let Some(required) = self.selector.in_requirements().next() else { return Topics::RESIDENT };
        required.values.iter().fold(Topics::default(), |topics, value| topics | Topics::label(&required.key, value))
    }

    /// A superset of the matching residents, from the most selective index that applies.
    pub(crate) fn candidates(&self, pods: &Table) -> Vec<Slot> {
        match self.best_index(pods) {
            Some(tags) => union(pods, &tags),
            None => (0..pods.capacity() as Slot).collect(),
        }
    }

    /// An upper bound on the number of [`candidates`](Self::candidates). `None` if no index applies.
    pub(crate) fn candidate_count(&self, pods: &Table) -> Option<usize> {
        self.best_index(pods).map(|tags| count_tagged(pods, &tags))
    }

    fn best_index(&self, pods: &Table) -> Option<Vec<Tag<'_>>> {
        let by_label = self
            .selector
            .in_requirements()
            .map(|one| one.values.iter().map(|value| Tag::Label(&one.key, value)).collect());
        let by_confinement = self.confined_to.iter().map(|own| vec![Tag::Namespace(own)]);
        let choices = by_label.chain(by_confinement).chain(self.filters.iter().filter_map(PodFilter::tags));
        choices.min_by_key(|tags: &Vec<Tag>| count_tagged(pods, tags))
    }
}

/// Asks for the residents' affinity terms that select one pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TermQuery {
    pub kind: AffinityKind,
    pub labels: Labels,
    /// If set, the only label keys that residents' terms test for pods of this namespace. Pods that agree on these
    /// labels share the answer.
    pub keys: Option<Box<[Arc<str>]>>,
    pub namespace: String,
    pub namespace_labels: Labels,
    /// The query is a tenant's, so residents of other namespaces are ignored.
    pub confined: bool,
}

impl TermQuery {
    pub fn terms_of<'a>(&self, resident: &'a Object) -> impl Iterator<Item = &'a AffinityTerm> {
        let visible = self.sees(resident);
        resident.pod().terms(self.kind).filter(move |term| {
            let matches =
                |selector: &Option<Selector>, labels| selector.as_ref().is_some_and(|one| one.matches(labels));
            visible
                && matches(&term.label_selector, &self.labels)
                && (term.namespaces.contains(&self.namespace)
                    || matches(&term.namespace_selector, &self.namespace_labels))
        })
    }

    /// Whether the answer may change, for any pod that shares it, when the resident `old` becomes `new`.
    pub fn differs(&self, old: Option<&Object>, new: Option<&Object>) -> bool {
        let has_terms = |pod: &&Object| pod.pod().terms(self.kind).next().is_some();
        let old = old.filter(has_terms);
        let new = new.filter(has_terms);
        if old.is_none() && new.is_none() {
            return false;
        }
        let selecting = |pod| Option::into_iter(pod).flat_map(|pod| self.terms_of(pod));
        new.is_some_and(|pod| self.tests_other_labels(pod)) || !selecting(old).eq(selecting(new))
    }

    /// Whether one of the resident's terms tests a label that is not among `keys`.
    fn tests_other_labels(&self, resident: &Object) -> bool {
        let Some(keys) = self.keys.as_ref().filter(|_| self.sees(resident)) else { return false };
        let may_select =
            |term: &&AffinityTerm| term.few_namespaces().is_none_or(|names| names.contains(&self.namespace));
        let mut used = resident.pod().terms(self.kind).filter(may_select).flat_map(AffinityTerm::label_keys);
        used.any(|used| !keys.iter().any(|key| **key == *used))
    }

    fn sees(&self, resident: &Object) -> bool {
        !self.confined || resident.namespace() == self.namespace
    }

    pub fn candidates(&self, pods: &Table) -> Vec<Slot> {
        let in_requirements = self.labels.iter().map(Some).chain([None]);
        let by_terms: Vec<Tag> = in_requirements.map(|required| Tag::Term(self.kind, required)).collect();
        let by_namespace = [Tag::Namespace(&self.namespace)];
        let is_namespace_smaller = self.confined && count_tagged(pods, &by_namespace) < count_tagged(pods, &by_terms);
        union(pods, if is_namespace_smaller { &by_namespace } else { &by_terms })
    }
}

fn count_tagged(pods: &Table, tags: &[Tag]) -> usize {
    tags.iter().map(|tag| pods.tagged(tag).len()).sum()
}

fn union(pods: &Table, tags: &[Tag]) -> Vec<Slot> {
    let mut slots: Vec<Slot> = tags.iter().flat_map(|tag| pods.tagged(tag)).collect();
    if tags.iter().filter(|tag| pods.tagged(tag).len() > 0).count() > 1 {
        slots.sort_unstable();
        slots.dedup();
    }
    slots
}
