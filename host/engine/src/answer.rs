//! The answers of hooks, indexed by the cluster's rows, so that a call about a few rows can update an earlier answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Effect, Reads, Row};
use wasched_sandbox::{Cause, Hook, Membership, Output, Verdicts};

/// The answer of one hook.
pub trait Answer: Clone + 'static {
    const HOOK: Hook;
    /// The answer as the sandbox returns it, indexed by position in the batch.
    type Raw;

    /// Takes this hook's answer out of a call's output.
    fn part_of(output: Output) -> Self::Raw;

    fn new(raw: Self::Raw, batch: &[Row], cluster: &Cluster) -> Self;

    /// The inverse of `part_of` and `new`, without capacities and details.
    fn to_output(&self, batch: &[Row]) -> Output;

    /// Overwrites the rows of `batch`. Returns false if `raw` cannot be merged, as when it disagrees with `self` about
    /// the whole pod. The caller must then discard `self`.
    fn patch(&mut self, raw: Self::Raw, batch: &[Row], cluster: &Cluster) -> bool;

    /// Whether both answers say the same about the whole pod and about each of `rows`.
    fn agrees_with(&self, other: &Self, rows: &[Row]) -> bool;

    /// Roughly how much memory the answer takes.
    fn bytes(&self) -> usize;

    fn may_be_kept(&self, _reads: &Reads) -> bool {
        true
    }
}

/// A predicate's answer. Its vectors are empty until some row needs them.
#[derive(Clone, Default)]
pub struct Filtered {
    /// The rejection of the whole pod, from `reject-pod`.
    pub veto: Option<Arc<Cause>>,
    /// The names of the nodes that `only` allows.
    pub only: Option<Arc<BTreeSet<String>>>,
    /// From `ignore-nominees`.
    pub ignores_nominees: bool,
    /// The rows that `reject` rejected.
    pub rejected: FixedBitSet,
    /// The capacity that the predicate reported for each row.
    pub capacity: Vec<u32>,
    /// From `detail`.
    pub details: BTreeMap<Row, String>,
    /// From `suggest-deallocation`: an index into the pod's ResourceClaims.
    pub deallocation: Option<u32>,
    /// For each rejected row, an index into `causes`.
    codes: Vec<u16>,
    causes: Vec<Arc<Cause>>,
}

impl Filtered {
    /// Why `reject` rejected this row, if it did.
    pub fn cause(&self, row: Row) -> Option<&Arc<Cause>> {
        self.rejected.contains(row as usize).then(|| &self.causes[usize::from(self.codes[row as usize])])
    }

    /// Whether any row may have been given to `abort`.
    pub(crate) fn may_abort(&self) -> bool {
        self.causes.iter().any(|cause| cause.aborts)
    }

    /// Why this predicate rejects a node, whether through `reject-pod`, `only` or `reject`.
    pub(crate) fn rejection_of(&self, policy: &str, row: Row, node: &str) -> Option<Arc<Cause>> {
        let is_left_out = self.only.as_ref().is_some_and(|names| !names.contains(node));
        let narrowed = || is_left_out.then(|| incurable(unsatisfied(&[policy].into())));
        self.veto.clone().or_else(narrowed).or_else(|| self.cause(row).cloned())
    }

    /// Each cause, with the rows in `among` that `reject` rejected for that cause.
    pub(crate) fn rows_by_cause(&self, among: &FixedBitSet) -> impl Iterator<Item = (Arc<Cause>, Vec<Row>)> {
        let mut rejected = self.rejected.clone();
        rejected.intersect_with(among);
        let mut by_cause = vec![Vec::new(); self.causes.len()];
        rejected.ones().for_each(|row| by_cause[usize::from(self.codes[row])].push(row as Row));
        self.causes.iter().cloned().zip(by_cause)
    }

    /// The memory that the answer's reasons and node names take up.
    pub(crate) fn text_bytes(&self) -> usize {
        let reasons = self.causes.iter().chain(&self.veto).flat_map(|cause| &cause.reasons);
        let texts = reasons.chain(self.only.iter().flat_map(|names| names.iter()));
        texts.map(|text| 64 + text.len()).sum()
    }

    /// `known` gives the index in `self.causes` for each of the causes of `raw`.
    fn write(&mut self, raw: &Verdicts, known: &[u16], batch: &[Row], cluster: &Cluster) {
        if !raw.codes.is_empty() {
            self.codes.resize(cluster.row_capacity(), 0);
            self.rejected.grow(cluster.row_capacity());
            for (&row, &code) in batch.iter().zip(&raw.codes).filter(|(_, code)| **code != 0) {
                self.codes[row as usize] = known[usize::from(code) - 1];
                self.rejected.insert(row as usize);
            }
        }
        if !raw.capacity.is_empty() {
            self.capacity.resize(cluster.row_capacity(), u32::MAX);
            batch.iter().zip(&raw.capacity).for_each(|(&row, &capacity)| self.capacity[row as usize] = capacity);
        }
    }
}

impl Answer for Filtered {
    const HOOK: Hook = Hook::Filter;
    type Raw = Verdicts;

    fn part_of(output: Output) -> Verdicts {
        output.verdicts
    }

    fn new(raw: Verdicts, batch: &[Row], cluster: &Cluster) -> Self {
        let mut answer = Self::default();
        answer.write(&raw, &(0..raw.causes.len() as u16).collect::<Vec<_>>(), batch, cluster);
        let details = raw.details.into_iter().map(|(index, text)| (batch[index as usize], text)).collect();
        answer.ignores_nominees = raw.ignores_nominees;
        answer.deallocation = raw.deallocation;
        Self { veto: raw.veto, only: raw.only.map(Arc::new), causes: raw.causes, details, ..answer }
    }

    fn to_output(&self, batch: &[Row]) -> Output {
        let code = |&row: &Row| if self.rejected.contains(row as usize) { self.codes[row as usize] + 1 } else { 0 };
        let verdicts = Verdicts {
            veto: self.veto.clone(),
            only: self.only.as_deref().cloned(),
            codes: batch.iter().map(code).collect(),
            causes: self.causes.clone(),
            ..Verdicts::default()
        };
        Output { verdicts, ..Output::default() }
    }

    fn patch(&mut self, raw: Verdicts, batch: &[Row], cluster: &Cluster) -> bool {
        /// Each new cause is compared with all known ones. Beyond this many, a whole call drops the unused causes.
        const MAX_CAUSES: usize = 256;
        if self.veto != raw.veto
            || self.only.as_deref() != raw.only.as_ref()
            || self.ignores_nominees != raw.ignores_nominees
            || self.deallocation != raw.deallocation
            || self.causes.len() + raw.causes.len() > MAX_CAUSES
        {
            return false;
        }
        for row in batch.iter().map(|&row| row as usize) {
            if row < self.rejected.len() {
                self.rejected.remove(row);
            }
            if let Some(capacity) = self.capacity.get_mut(row) {
                *capacity = u32::MAX;
            }
        }
        let mut intern = |cause: &Arc<Cause>| {
            self.causes.iter().position(|known| known == cause).unwrap_or_else(|| {
                self.causes.push(cause.clone());
                self.causes.len() - 1
            }) as u16
        };
        let known: Vec<u16> = raw.causes.iter().map(&mut intern).collect();
        self.write(&raw, &known, batch, cluster);
        true
    }

    fn agrees_with(&self, other: &Self, rows: &[Row]) -> bool {
        let capacity = |answer: &Self, row: Row| answer.capacity.get(row as usize).copied().unwrap_or(u32::MAX);
        self.veto == other.veto
            && self.only == other.only
            && self.ignores_nominees == other.ignores_nominees
            && self.deallocation == other.deallocation
            && rows
                .iter()
                .all(|&row| self.cause(row) == other.cause(row) && capacity(self, row) == capacity(other, row))
    }

    fn bytes(&self) -> usize {
        2 * self.codes.len() + 4 * self.capacity.len() + self.text_bytes()
    }
}

/// The reason for nodes that `only` rules out.
pub fn unsatisfied(policies: &BTreeSet<&str>) -> String {
    format!("node(s) didn't satisfy plugin(s) [{}]", policies.iter().copied().collect::<Vec<_>>().join(" "))
}

/// A cause that preemption cannot cure.
pub fn incurable(reason: String) -> Arc<Cause> {
    Arc::new(Cause { reasons: vec![reason], preemption_may_help: false, aborts: false })
}

/// A scorer's answer: `None` to skip, or a score for every row. Only the scores of the rows that were asked about are
/// valid.
#[derive(Clone)]
pub struct Scored(pub Option<Vec<u8>>);

impl Answer for Scored {
    const HOOK: Hook = Hook::Score;
    type Raw = Option<Vec<u8>>;

    fn part_of(output: Output) -> Self::Raw {
        output.scores
    }

    fn new(raw: Self::Raw, batch: &[Row], cluster: &Cluster) -> Self {
        if raw.is_none() || batch.len() == cluster.row_capacity() && cluster.rows_are_positions() {
            return Self(raw);
        }
        let mut answer = Self(Some(Vec::new()));
        answer.patch(raw, batch, cluster);
        answer
    }

    fn to_output(&self, batch: &[Row]) -> Output {
        let scores = self.0.as_ref().map(|scores| batch.iter().map(|&row| scores[row as usize]).collect());
        Output { scores, ..Output::default() }
    }

    fn patch(&mut self, raw: Self::Raw, batch: &[Row], cluster: &Cluster) -> bool {
        match (&mut self.0, raw) {
            (Some(scores), Some(raw)) => {
                scores.resize(cluster.row_capacity(), 0);
                batch.iter().zip(raw).for_each(|(&row, score)| scores[row as usize] = score);
            }
            (None, None) => {}
            _ => return false,
        }
        true
    }

    fn agrees_with(&self, other: &Self, rows: &[Row]) -> bool {
        match (&self.0, &other.0) {
            (Some(own), Some(others)) => rows.iter().all(|&row| own[row as usize] == others[row as usize]),
            (own, others) => own.is_none() && others.is_none(),
        }
    }

    fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, Vec::len)
    }
}

/// A reserver's answer.
#[derive(Clone)]
pub struct Reserved(pub Vec<Effect>);

impl Answer for Reserved {
    const HOOK: Hook = Hook::Reserve;
    type Raw = Vec<Effect>;

    fn part_of(output: Output) -> Self::Raw {
        output.effects
    }

    fn new(raw: Self::Raw, _batch: &[Row], _cluster: &Cluster) -> Self {
        Self(raw)
    }

    fn to_output(&self, _batch: &[Row]) -> Output {
        Output { effects: self.0.clone(), ..Output::default() }
    }

    fn patch(&mut self, _raw: Self::Raw, _batch: &[Row], _cluster: &Cluster) -> bool {
        false
    }

    fn agrees_with(&self, other: &Self, _rows: &[Row]) -> bool {
        self.0 == other.0
    }

    fn bytes(&self) -> usize {
        0
    }

    /// Effects are never reused. The only answer that is kept is that the policy has no effects for such a pod.
    fn may_be_kept(&self, reads: &Reads) -> bool {
        self.0.is_empty() && reads.is_about_pod_alone()
    }
}

impl Answer for Membership {
    const HOOK: Hook = Hook::Assign;
    type Raw = Self;

    fn part_of(output: Output) -> Self {
        output.membership
    }

    fn new(raw: Self, _batch: &[Row], _cluster: &Cluster) -> Self {
        raw
    }

    fn to_output(&self, _batch: &[Row]) -> Output {
        Output { membership: self.clone(), ..Output::default() }
    }

    fn patch(&mut self, _raw: Self, _batch: &[Row], _cluster: &Cluster) -> bool {
        false
    }

    fn agrees_with(&self, other: &Self, _rows: &[Row]) -> bool {
        self == other
    }

    fn bytes(&self) -> usize {
        self.group.as_ref().map_or(0, |group| 256 + group.name.len() + group.mark.value.len())
            + self.delay.as_ref().map_or(0, |_| 1024)
    }
}
