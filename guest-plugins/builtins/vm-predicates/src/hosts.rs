//! The running verdict: how many such guests each host could take, by the predicates so far.

use wasched_sdk::prelude::*;
use wasched_sdk::{Column, wants_detail};

use crate::args::Check;
use crate::values::Parsed;

/// Capacities are capped here, which also stands for "no bound".
pub const MAX_CAPACITY: u32 = 256;

/// Whether evicting a host's residents could turn a failure into a pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cure {
    Never,
    Preemption,
}

/// What a rule says about one host.
pub type Outcome = std::result::Result<(), Failure>;

/// Why a host cannot take the guest, whatever is evicted from it.
pub struct Failure {
    reason: String,
    /// Empty unless somebody is going to read it.
    detail: String,
}

impl Failure {
    pub fn new(reason: impl Into<String>, detail: impl FnOnce() -> String) -> Self {
        Self { reason: reason.into(), detail: if wants_detail() { detail() } else { String::new() } }
    }
}

/// A host's label, parsed. One that is malformed fails the host.
pub fn parsed_label<T>(host: Node, key: &str, parse: fn(&str) -> Parsed<T>) -> std::result::Result<Option<T>, Failure> {
    let malformed = |fault| Failure::new(format!("malformed {key}"), || format!("{key}: {fault}"));
    host.label(key).map(parse).transpose().map_err(malformed)
}

pub struct Hosts<'a> {
    nodes: &'a Nodes<'a>,
    verdicts: &'a Verdicts<'a>,
    /// 0 for a host that has failed, which later predicates pass over.
    capacity: Vec<u32>,
    left: usize,
    check: Check,
}

impl<'a> Hosts<'a> {
    pub fn new(nodes: &'a Nodes<'a>, verdicts: &'a Verdicts<'a>) -> Self {
        Self { nodes, verdicts, capacity: vec![MAX_CAPACITY; nodes.len()], left: nodes.len(), check: Check::Status }
    }

    /// Names the predicate that the next reasons come from. False if no host is left to judge.
    pub fn begin(&mut self, check: Check) -> bool {
        self.check = check;
        self.left > 0
    }

    pub fn report_capacity(self) {
        self.verdicts.capacity(&self.capacity);
    }

    /// Judges the hosts by a rule about one host, which runs as under [`Verdicts::check`].
    pub fn check(&mut self, rule: &dyn Fn(Node) -> Outcome) {
        self.check_all(&[rule]);
    }

    /// As [`check`](Self::check), but a host gets a reason from each rule that it fails.
    pub fn check_all(&mut self, rules: &[&dyn Fn(Node) -> Outcome]) {
        let mut failed = Vec::new();
        for rule in rules {
            let failures = self.nodes.map(|host| rule(host).err());
            let mut reasons = Vec::new();
            for Failure { reason, .. } in failures.values().iter().flatten() {
                if !reasons.contains(&reason) {
                    reasons.push(reason);
                }
            }
            for reason in reasons {
                let mut rows = failures.rows_where(|failure| failure.as_ref().is_some_and(|own| own.reason == *reason));
                rows.retain(|&row| self.capacity[row as usize] > 0);
                let detail = |row| failures.get(row).as_ref().map(|own| own.detail.clone()).unwrap_or_default();
                self.report(&rows, reason, Cure::Never, detail);
                failed.push(rows);
            }
        }
        failed.iter().for_each(|rows| self.retire(rows));
    }

    /// Lowers each host's capacity to `copies(row, its capacity so far)`, and fails those that this leaves at 0.
    #[inline]
    pub fn limit(
        &mut self,
        reason: &str,
        mut copies: impl FnMut(usize, u32) -> u32,
        detail: impl FnMut(usize) -> String,
    ) {
        let mut failed = Vec::new();
        for (row, capacity) in self.capacity.iter_mut().enumerate().filter(|(_, capacity)| **capacity > 0) {
            *capacity = copies(row, *capacity).min(*capacity);
            if *capacity == 0 {
                failed.push(row as u32);
            }
        }
        self.left -= failed.len();
        self.report(&failed, reason, Cure::Preemption, detail);
    }

    /// Fails those of `rows` that have passed so far.
    pub fn fail(&mut self, mut rows: Vec<u32>, reason: &str, cure: Cure, detail: impl FnMut(usize) -> String) {
        rows.retain(|&row| self.capacity[row as usize] > 0);
        self.report(&rows, reason, cure, detail);
        self.retire(&rows);
    }

    /// Fails the hosts whose label or annotation did not parse.
    pub fn fail_malformed<T>(&mut self, key: &str, values: &Column<Parsed<T>>) {
        let fault = |row| values.get(row).as_ref().err().map(|fault| format!("{key}: {fault}")).unwrap_or_default();
        self.fail(values.rows_where(|value| value.is_err()), &format!("malformed {key}"), Cure::Never, fault);
    }

    /// Gives rows a reason, whatever others they have. They stay in the running until they are [retired](Self::retire).
    fn report(&self, rows: &[u32], reason: &str, cure: Cure, detail: impl FnMut(usize) -> String) {
        if rows.is_empty() {
            return;
        }
        let rejection = Rejection::new(format!("node(s) failed {}: {reason}", self.check));
        self.verdicts.reject(rows, &if cure == Cure::Preemption { rejection.preemption_may_help() } else { rejection });
        self.verdicts.details(rows, detail);
    }

    fn retire(&mut self, rows: &[u32]) {
        for &row in rows {
            self.left -= usize::from(std::mem::take(&mut self.capacity[row as usize]) > 0);
        }
    }
}

/// How many times `size`, which is positive, goes into `free`, up to `bound`.
#[inline]
pub fn times(free: i64, size: i64, bound: u32) -> u32 {
    (free / size).clamp(0, bound.into()) as u32
}

/// The rows, out of `count`, for which `test` holds.
pub fn rows_where(count: usize, test: impl Fn(usize) -> bool) -> Vec<u32> {
    support::rows::rows_where((0..count).map(test))
}
