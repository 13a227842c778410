//! What hooks answer, laid out by the cluster's rows so that answers about a few rows can be written into them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Effect, Reads, Scene};
use wasched_sandbox::{Called, Cause, Failure, Hook, Verdicts};

use crate::Policy;
use crate::memo::Memo;
use crate::reuse::{Entry, Runner};

/// The answer of one hook.
pub trait Answer: Clone {
    const HOOK: Hook;
    /// As the sandbox gives it: by the rows of the batch.
    type Raw;

    fn call(policy: &Policy, scene: Scene, wants_detail: bool) -> Result<Called<Self::Raw>, Failure>;

    fn memo(runner: &mut Runner) -> &mut Memo<Entry<Self>>;

    fn new(raw: Self::Raw, batch: &[u32], nodes: usize) -> Self;

    /// Overwrites the rows of `batch`. Returns false, with `self` spoilt, if the two disagree about the whole pod.
    fn patch(&mut self, raw: Self::Raw, batch: &[u32], nodes: usize) -> bool;

    /// Whether the two say the same of the whole pod and of each of `rows`.
    fn agrees_with(&self, other: &Self, rows: &[u32]) -> bool;

    fn bytes(&self) -> usize;

    fn may_be_kept(&self, _reads: &Reads) -> bool {
        true
    }
}

/// A predicate's answer. Its vectors are empty until some row needs them.
#[derive(Clone, Default)]
pub struct Filtered {
    pub veto: Option<Arc<Cause>>,
    pub only: Option<Arc<BTreeSet<String>>>,
    pub ignores_nominees: bool,
    pub rejected: FixedBitSet,
    pub capacity: Vec<u32>,
    pub details: BTreeMap<u32, String>,
    /// For each rejected row, an index into `causes`.
    codes: Vec<u16>,
    causes: Vec<Arc<Cause>>,
}

impl Filtered {
    /// Why `reject` refused this row, if it did.
    pub fn cause(&self, row: u32) -> Option<&Arc<Cause>> {
        self.rejected.contains(row as usize).then(|| &self.causes[usize::from(self.codes[row as usize])])
    }

    /// `known` gives the index in `self.causes` for each of the causes of `raw`.
    fn write(&mut self, raw: &Verdicts, known: &[u16], batch: &[u32], nodes: usize) {
        if !raw.codes.is_empty() {
            self.codes.resize(nodes, 0);
            self.rejected.grow(nodes);
            for (&row, &code) in batch.iter().zip(&raw.codes).filter(|(_, code)| **code != 0) {
                self.codes[row as usize] = known[usize::from(code) - 1];
                self.rejected.insert(row as usize);
            }
        }
        if !raw.capacity.is_empty() {
            self.capacity.resize(nodes, u32::MAX);
            batch.iter().zip(&raw.capacity).for_each(|(&row, &capacity)| self.capacity[row as usize] = capacity);
        }
    }
}

impl Answer for Filtered {
    const HOOK: Hook = Hook::Filter;
    type Raw = Verdicts;

    fn call(policy: &Policy, scene: Scene, wants_detail: bool) -> Result<Called<Verdicts>, Failure> {
        policy.plugin.filter(&policy.setup, scene, wants_detail)
    }

    fn memo(runner: &mut Runner) -> &mut Memo<Entry<Self>> {
        &mut runner.verdicts
    }

    fn new(raw: Verdicts, batch: &[u32], nodes: usize) -> Self {
        let mut answer = Self::default();
        answer.write(&raw, &(0..raw.causes.len() as u16).collect::<Vec<_>>(), batch, nodes);
        let details = raw.details.into_iter().map(|(index, text)| (batch[index as usize], text)).collect();
        answer.ignores_nominees = raw.ignores_nominees;
        Self { veto: raw.veto, only: raw.only.map(Arc::new), causes: raw.causes, details, ..answer }
    }

    fn patch(&mut self, raw: Verdicts, batch: &[u32], nodes: usize) -> bool {
        /// Causes that no row has any more are dropped by starting over, and each new one is compared with all.
        const MAX_CAUSES: usize = 256;
        if self.veto != raw.veto
            || self.only.as_deref() != raw.only.as_ref()
            || self.ignores_nominees != raw.ignores_nominees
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
        self.write(&raw, &known, batch, nodes);
        true
    }

    fn agrees_with(&self, other: &Self, rows: &[u32]) -> bool {
        let capacity = |answer: &Self, row: u32| answer.capacity.get(row as usize).copied().unwrap_or(u32::MAX);
        self.veto == other.veto
            && self.only == other.only
            && self.ignores_nominees == other.ignores_nominees
            && rows
                .iter()
                .all(|&row| self.cause(row) == other.cause(row) && capacity(self, row) == capacity(other, row))
    }

    fn bytes(&self) -> usize {
        let reasons = self.causes.iter().chain(&self.veto).flat_map(|cause| &cause.reasons);
        let texts = reasons.chain(self.only.iter().flat_map(|names| names.iter()));
        2 * self.codes.len() + 4 * self.capacity.len() + texts.map(|text| 64 + text.len()).sum::<usize>()
    }
}

/// A scorer's answer: `None` to skip, or a score for every row, of which only those that were asked about mean anything.
#[derive(Clone)]
pub struct Scored(pub Option<Vec<u8>>);

impl Answer for Scored {
    const HOOK: Hook = Hook::Score;
    type Raw = Option<Vec<u8>>;

    fn call(policy: &Policy, scene: Scene, wants_detail: bool) -> Result<Called<Self::Raw>, Failure> {
        policy.plugin.score(&policy.setup, scene, wants_detail)
    }

    fn memo(runner: &mut Runner) -> &mut Memo<Entry<Self>> {
        &mut runner.scores
    }

    fn new(raw: Self::Raw, batch: &[u32], nodes: usize) -> Self {
        if raw.is_none() || batch.len() == nodes {
            return Self(raw);
        }
        let mut answer = Self(Some(vec![0; nodes]));
        answer.patch(raw, batch, nodes);
        answer
    }

    fn patch(&mut self, raw: Self::Raw, batch: &[u32], _nodes: usize) -> bool {
        match (&mut self.0, raw) {
            (Some(scores), Some(raw)) => batch.iter().zip(raw).for_each(|(&row, score)| scores[row as usize] = score),
            (None, None) => {}
            _ => return false,
        }
        true
    }

    fn agrees_with(&self, other: &Self, rows: &[u32]) -> bool {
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

    fn call(policy: &Policy, scene: Scene, wants_detail: bool) -> Result<Called<Self::Raw>, Failure> {
        policy.plugin.reserve(&policy.setup, scene, wants_detail)
    }

    fn memo(runner: &mut Runner) -> &mut Memo<Entry<Self>> {
        &mut runner.effects
    }

    fn new(raw: Self::Raw, _batch: &[u32], _nodes: usize) -> Self {
        Self(raw)
    }

    fn patch(&mut self, _raw: Self::Raw, _batch: &[u32], _nodes: usize) -> bool {
        false
    }

    fn agrees_with(&self, other: &Self, _rows: &[u32]) -> bool {
        self.0 == other.0
    }

    fn bytes(&self) -> usize {
        0
    }

    /// Effects are never replayed. All that is kept is that the policy has nothing to do with such a pod.
    fn may_be_kept(&self, reads: &Reads) -> bool {
        self.0.is_empty() && reads.is_about_pod_alone()
    }
}
