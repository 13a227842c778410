//! Tracks the fuel that a call's reads cost and, if details are wanted, each read's arguments and answer.

use std::fmt;

use serde::Serialize;

use crate::text::{MAX_BRIEF_BYTES, brief};

/// How many of the guest's innermost functions a message names.
pub const MAX_RUNNING: usize = 3;
/// A rule that makes more reads than this is making them in a loop, and the first ones are enough to show what it does.
const MAX_TRACED_READS: usize = 200;
/// How many of the costliest imported functions a message names.
const MAX_COSTLIEST: usize = 3;
/// A function whose reads cost less than this in total is not reported, so its arguments need not be copied.
const NOTABLE_FUEL: u64 = 10_000;

/// One read and its answer. Long values are cut.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TracedRead {
    /// Such as `nodes.label("zone")`.
    pub read: String,
    /// Such as `"a" (2 rows), absent`.
    pub answer: String,
    /// The fuel that the read cost.
    pub fuel: u64,
}

impl fmt::Display for TracedRead {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} -> {}", self.read, self.answer)
    }
}

/// The totals of one call's reads through one function.
struct Cost {
    function: &'static str,
    count: u64,
    fuel: u64,
    /// The fuel and the first string argument of the read that cost most.
    costliest: (u64, String),
}

#[derive(Default)]
pub struct Trace {
    costs: Vec<Cost>,
    /// The first text argument of the read in progress.
    subject: String,
    reads: Vec<TracedRead>,
    /// The number of reads beyond [`MAX_TRACED_READS`], and their total fuel.
    untraced: (u64, u64),
}

impl Trace {
    pub fn begin_read(&mut self, subject: &str) {
        self.subject.clear();
        self.subject.push_str(&subject[..subject.floor_char_boundary(MAX_BRIEF_BYTES + 4)]);
    }

    /// `function` is as in [`Function::name`](crate::imports::Function::name).
    pub fn end_read(&mut self, function: &'static str, fuel: u64) {
        let known = self.costs.iter().position(|cost| cost.function == function);
        let index = known.unwrap_or_else(|| {
            self.costs.push(Cost { function, count: 0, fuel: 0, costliest: (0, String::new()) });
            self.costs.len() - 1
        });
        let cost = &mut self.costs[index];
        cost.count += 1;
        cost.fuel += fuel;
        if cost.fuel >= NOTABLE_FUEL && fuel > cost.costliest.0 {
            cost.costliest = (fuel, self.subject.clone());
        }
    }

    pub fn has_room(&self) -> bool {
        self.reads.len() < MAX_TRACED_READS
    }

    pub fn record(&mut self, function: &str, arguments: &str, answer: String, fuel: u64) {
        let name = contract_name(function);
        let answer = match name.split_once('.') {
            Some(("partition", method)) if method.starts_with("split-") => format!("{answer} part(s)"),
            // An SDK's bookkeeping would hide the reads that the rule makes.
            Some(("partition" | "verdicts", _)) => return,
            _ => answer,
        };
        self.reads.push(TracedRead { read: format!("{name}({arguments})"), answer, fuel });
    }

    pub fn count_untraced(&mut self, fuel: u64) {
        self.untraced.0 += 1;
        self.untraced.1 += fuel;
    }

    pub fn take_reads(&mut self) -> Vec<TracedRead> {
        let mut reads = std::mem::take(&mut self.reads);
        if let (count @ 1.., fuel) = self.untraced {
            reads.push(TracedRead { read: format!("{count} more reads"), answer: "not shown".into(), fuel });
        }
        reads
    }

    /// Describes which functions a call was in when its budget ran out, and which reads had cost most.
    pub fn spending(&mut self, running: &[String], was_deriving: bool) -> Box<str> {
        let running: Vec<String> = running.iter().take(MAX_RUNNING).map(|name| brief(name)).collect();
        self.costs.sort_by_key(|cost| std::cmp::Reverse(cost.fuel));
        let notable = self.costs.iter().filter(|cost| cost.fuel >= NOTABLE_FUEL);
        let costliest: Vec<String> = notable.take(MAX_COSTLIEST).map(Cost::to_string).collect();
        let mut parts = Vec::new();
        if was_deriving {
            parts.push("the values that it derives took more than their own budget, which is of that size".to_owned());
        }
        if !running.is_empty() {
            parts.push(format!("it was in {}", running.join(", called by ")));
        }
        if !costliest.is_empty() {
            parts.push(format!("the reads that cost most: {}", costliest.join(", ")));
        } else if !was_deriving {
            parts.push("its own code took the fuel, and its reads next to none".to_owned());
        }
        parts.join("; ").into()
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let subject =
            if self.costliest.1.is_empty() { String::new() } else { format!("\"{}\"", brief(&self.costliest.1)) };
        write!(formatter, "{} units for {}({subject})", self.fuel, contract_name(self.function))?;
        if self.count > 1 { write!(formatter, " and {} more of its kind", self.count - 1) } else { Ok(()) }
    }
}

/// `nodes.count-pods` for `HostNodesWithStore::count_pods`.
fn contract_name(function: &str) -> String {
    let (interface, name) = function.split_once("WithStore::").unwrap_or_default();
    let resource = match interface.trim_start_matches("Host") {
        "" => "context".to_owned(),
        "PodQuery" => "pod-query".to_owned(),
        one_word => one_word.to_ascii_lowercase(),
    };
    format!("{resource}.{}", name.replace('_', "-"))
}
