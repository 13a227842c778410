//! Tracks which hosts have passed the predicates so far, and reports the rejections of the others.
//!
//! Each predicate also lowers a host's *capacity*, which is how many copies of the guest the host could take.

use wasched_sdk::prelude::*;
use wasched_sdk::{Column, wants_detail};

use crate::args::Check;
use crate::values::Parsed;

/// Capacities are capped here, which also stands for "no bound".
pub const MAX_CAPACITY: u32 = 256;

/// Whether evicting a host's residents could make it pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Preemption {
    NeverHelps,
    MayHelp,
}

/// A rule's verdict on one host.
pub type Outcome = std::result::Result<(), HostRejection>;

/// Why a host cannot take the guest. Evictions do not help.
pub struct HostRejection {
    reason: String,
    /// Empty unless the caller wants details, as `explain` does.
    detail: String,
}

impl HostRejection {
    pub fn new(reason: impl Into<String>, detail: impl FnOnce() -> String) -> Self {
        Self { reason: reason.into(), detail: if wants_detail() { detail() } else { String::new() } }
    }
}

/// Parses one of a host's labels. A malformed label rejects the host.
pub fn parsed_label<T>(
    host: Node,
    key: &str,
    parse: fn(&str) -> Parsed<T>,
) -> std::result::Result<Option<T>, HostRejection> {
    let malformed = |problem| HostRejection::new(format!("malformed {key}"), || format!("{key}: {problem}"));
    host.label(key).map(parse).transpose().map_err(malformed)
}

/// The hosts of one `filter` call, with the capacity that the predicates have left to each.
pub struct Hosts<'a> {
    nodes: &'a Nodes<'a>,
    verdicts: &'a Verdicts<'a>,
    /// 0 for a rejected host, which later predicates skip.
    capacity: Vec<u32>,
    /// How many hosts are not rejected.
    left: usize,
    /// The predicate that is running.
    check: Check,
}

impl<'a> Hosts<'a> {
    pub fn new(nodes: &'a Nodes<'a>, verdicts: &'a Verdicts<'a>) -> Self {
        Self { nodes, verdicts, capacity: vec![MAX_CAPACITY; nodes.len()], left: nodes.len(), check: Check::Status }
    }

    /// Sets the predicate that the next reasons will name. Returns false if every host is already rejected.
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

    /// As [`check`](Self::check), but a host gets a reason from each rule that rejects it.
    pub fn check_all(&mut self, rules: &[&dyn Fn(Node) -> Outcome]) {
        let mut rejected = Vec::new();
        for rule in rules {
            let rejections = self.nodes.map(|host| rule(host).err());
            let mut reasons = Vec::new();
            for HostRejection { reason, .. } in rejections.values().iter().flatten() {
                if !reasons.contains(&reason) {
                    reasons.push(reason);
                }
            }
            for reason in reasons {
                let mut rows =
                    rejections.rows_where(|rejection| rejection.as_ref().is_some_and(|own| own.reason == *reason));
                rows.retain(|&row| self.capacity[row as usize] > 0);
                let detail = |row| rejections.get(row).as_ref().map(|own| own.detail.clone()).unwrap_or_default();
                self.report(&rows, reason, Preemption::NeverHelps, detail);
                rejected.push(rows);
            }
        }
        rejected.iter().for_each(|rows| self.retire(rows));
    }

    /// Lowers each host's capacity to `copies(row, its capacity so far)`, and rejects the hosts that drop to 0.
    #[inline]
    pub fn limit(
        &mut self,
        reason: &str,
        mut copies: impl FnMut(usize, u32) -> u32,
        detail: impl FnMut(usize) -> String,
    ) {
        let mut rejected = Vec::new();
        for (row, capacity) in self.capacity.iter_mut().enumerate().filter(|(_, capacity)| **capacity > 0) {
            *capacity = copies(row, *capacity).min(*capacity);
            if *capacity == 0 {
                rejected.push(row as u32);
            }
        }
        self.left -= rejected.len();
        self.report(&rejected, reason, Preemption::MayHelp, detail);
    }

    /// Rejects those of `rows` that have passed so far.
    pub fn reject(
        &mut self,
        mut rows: Vec<u32>,
        reason: &str,
        preemption: Preemption,
        detail: impl FnMut(usize) -> String,
    ) {
        rows.retain(|&row| self.capacity[row as usize] > 0);
        self.report(&rows, reason, preemption, detail);
        self.retire(&rows);
    }

    /// Rejects the hosts whose label or annotation did not parse.
    pub fn reject_malformed<T>(&mut self, key: &str, values: &Column<Parsed<T>>) {
        let problem =
            |row| values.get(row).as_ref().err().map(|problem| format!("{key}: {problem}")).unwrap_or_default();
        self.reject(
            values.rows_where(|value| value.is_err()),
            &format!("malformed {key}"),
            Preemption::NeverHelps,
            problem,
        );
    }

    /// Reports a reason for the rows. Other rules still see them as passing until [`retire`](Self::retire) is called.
    fn report(&self, rows: &[u32], reason: &str, preemption: Preemption, detail: impl FnMut(usize) -> String) {
        if rows.is_empty() {
            return;
        }
        let rejection = Rejection::new(format!("node(s) failed {}: {reason}", self.check));
        self.verdicts
            .reject(rows, &if preemption == Preemption::MayHelp { rejection.preemption_may_help() } else { rejection });
        self.verdicts.details(rows, detail);
    }

    /// Marks rows as rejected, so that later predicates skip them.
    fn retire(&mut self, rows: &[u32]) {
        for &row in rows {
            self.left -= usize::from(std::mem::take(&mut self.capacity[row as usize]) > 0);
        }
    }
}

/// How many whole times `size` fits in `free`, up to `bound`. `size` must be positive.
#[inline]
pub fn times(free: i64, size: i64, bound: u32) -> u32 {
    (free / size).clamp(0, bound.into()) as u32
}

/// The rows, out of `count`, for which `test` holds.
pub fn rows_where(count: usize, test: impl Fn(usize) -> bool) -> Vec<u32> {
    support::rows::rows_where((0..count).map(test))
}
