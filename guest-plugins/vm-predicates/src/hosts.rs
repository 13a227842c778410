//! The running verdict: how many such guests each host could take, by the predicates so far.

use wasched_sdk::Column;
use wasched_sdk::prelude::*;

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

pub struct Hosts<'a> {
    verdicts: &'a Verdicts<'a>,
    /// 0 for a host that has failed, which later predicates pass over.
    capacity: Vec<u32>,
    left: usize,
    check: Check,
}

impl<'a> Hosts<'a> {
    pub fn new(count: usize, verdicts: &'a Verdicts<'a>) -> Self {
        Self { verdicts, capacity: vec![MAX_CAPACITY; count], left: count, check: Check::Status }
    }

    /// Names the predicate that the next reasons come from. False if no host is left to judge.
    pub fn begin(&mut self, check: Check) -> bool {
        self.check = check;
        self.left > 0
    }

    pub fn report_capacity(self) {
        self.verdicts.capacity(&self.capacity);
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
    pub fn report(&self, rows: &[u32], reason: &str, cure: Cure, detail: impl FnMut(usize) -> String) {
        if rows.is_empty() {
            return;
        }
        let rejection = Rejection::new(format!("node(s) failed {}: {reason}", self.check));
        self.verdicts.reject(rows, &if cure == Cure::Preemption { rejection.preemption_may_help() } else { rejection });
        self.verdicts.details(rows, detail);
    }

    pub fn retire(&mut self, rows: &[u32]) {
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
