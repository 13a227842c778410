//! A predicate's answer, gathered and checked as the guest gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wasched_cluster::{Column, Publication};

use crate::text::line;

const MAX_REASON_BYTES: usize = 1 << 20;
/// The bytes that a reason counts for besides its text. This keeps the number of causes within a `u16`.
const REASON_OVERHEAD: usize = 32;
/// Details beyond this are dropped, since they change no decision.
const MAX_DETAIL_BYTES: usize = 16 << 20;
const MAX_PUBLICATIONS: usize = 16;

/// Why a node or a pod is rejected.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cause {
    /// The reasons: at least one, each a printable line.
    pub reasons: Vec<String>,
    /// Evicting pods might remove the cause.
    pub preemption_may_help: bool,
    /// The cause is an error that the plugin gave to `abort`.
    pub aborts: bool,
}

/// What one call to `filter` said.
#[derive(Clone, Debug, Default)]
pub struct Verdicts {
    /// The rejection of the whole pod.
    pub veto: Option<Arc<Cause>>,
    /// The names of the only nodes that may pass.
    pub only: Option<BTreeSet<String>>,
    /// The predicate need not be called again with nominated pods added to their nodes.
    pub ignores_nominees: bool,
    /// For each row of the batch, 0 if it passes, or else 1 more than an index into `causes`. Empty if all pass.
    pub codes: Vec<u16>,
    /// The causes that `codes` refer to.
    pub causes: Vec<Arc<Cause>>,
    /// For each row of the batch, how many such pods it could take. Empty if the predicate did not say.
    pub capacity: Vec<u32>,
    /// From `detail`: explanatory text, by row of the batch.
    pub details: BTreeMap<u32, String>,
    /// From `suggest-deallocation`: an index into the pod's ResourceClaims.
    pub deallocation: Option<u32>,
    /// From `publish`, if that was wanted.
    pub publications: Vec<Publication>,
}

impl Verdicts {
    /// Why `reject` rejected a row of the batch, if it did.
    pub fn cause(&self, row: usize) -> Option<&Arc<Cause>> {
        self.causes.get(usize::from(*self.codes.get(row)?).checked_sub(1)?)
    }

    /// Whether the row of the batch, whose node has this name, passes: neither `reject-pod`, `reject` nor `only` rules
    /// it out.
    pub fn passes(&self, row: usize, node: &str) -> bool {
        self.veto.is_none() && self.cause(row).is_none() && self.only.as_ref().is_none_or(|names| names.contains(node))
    }
}

#[derive(Default)]
pub(crate) struct Collector {
    pub verdicts: Verdicts,
    reason_bytes: usize,
    detail_bytes: usize,
}

impl Collector {
    pub fn reject(&mut self, batch: usize, rows: &[u32], reasons: &[String], may_help: bool) -> Result<(), String> {
        self.reject_for(batch, rows, new_cause(reasons, may_help)?)
    }

    pub fn abort(&mut self, batch: usize, rows: &[u32], error: String) -> Result<(), String> {
        self.reject_for(batch, rows, Cause { aborts: true, ..new_cause(&[error], false)? })
    }

    pub fn publish(
        &mut self,
        batch: usize,
        key: String,
        column: Column<Option<String>>,
        is_wanted: bool,
    ) -> Result<(), String> {
        if column.index.len() != batch || column.index.iter().any(|&value| value as usize >= column.values.len()) {
            return Err(format!("what it published is not a column with an entry for each of {batch} nodes"));
        }
        let publications = &mut self.verdicts.publications;
        publications.retain(|earlier| earlier.key != key);
        if publications.len() == MAX_PUBLICATIONS {
            return Err(format!("it published more than {MAX_PUBLICATIONS} keys"));
        }
        publications.extend(is_wanted.then_some(Publication { key, column: Some(column) }));
        Ok(())
    }

    fn reject_for(&mut self, batch: usize, rows: &[u32], cause: Cause) -> Result<(), String> {
        if !rows.is_empty() {
            self.verdicts.codes.resize(batch, 0);
        }
        // Rows that had the same code before get the same new code. Nearly all had code 0, so the last mapping is tried
        // first.
        let mut successors = BTreeMap::new();
        let mut last = None;
        for &row in rows {
            let before = self.verdicts.codes[check_row(row, batch)?];
            let repeated = last.filter(|(known, _)| *known == before).map(|(_, after)| after);
            let after = match repeated.or_else(|| successors.get(&before).copied()) {
                Some(after) => after,
                None => {
                    let earlier = self.verdicts.cause(row as usize);
                    let joined = earlier.map_or_else(|| cause.clone(), |earlier| join(earlier, &cause));
                    let after = self.add(joined)?;
                    successors.extend([(before, after), (after, after)]);
                    after
                }
            };
            last = Some((before, after));
            self.verdicts.codes[row as usize] = after;
        }
        Ok(())
    }

    pub fn reject_pod(&mut self, reasons: &[String], may_help: bool) -> Result<(), String> {
        let cause = new_cause(reasons, may_help)?;
        self.count(&cause)?;
        self.verdicts.veto.get_or_insert_with(|| Arc::new(cause));
        Ok(())
    }

    pub fn only(&mut self, names: Vec<String>) {
        let earlier = self.verdicts.only.take();
        let kept = names.into_iter().filter(|name| earlier.as_ref().is_none_or(|earlier| earlier.contains(name)));
        self.verdicts.only = Some(kept.collect());
    }

    pub fn detail(&mut self, batch: usize, row: u32, text: &str, wanted: bool) -> Result<(), String> {
        check_row(row, batch)?;
        if wanted && self.detail_bytes < MAX_DETAIL_BYTES {
            let text = line(text);
            let joined = self.verdicts.details.entry(row).or_default();
            self.detail_bytes += text.len() + REASON_OVERHEAD;
            *joined += if joined.is_empty() { "" } else { "; " };
            *joined += &text;
        }
        Ok(())
    }

    pub fn capacity(&mut self, batch: usize, rows: Vec<u32>) -> Result<(), String> {
        if rows.len() != batch {
            return Err(format!("it gave {} capacities for {batch} nodes", rows.len()));
        }
        self.verdicts.capacity = rows;
        Ok(())
    }

    fn add(&mut self, cause: Cause) -> Result<u16, String> {
        self.count(&cause)?;
        self.verdicts.causes.push(Arc::new(cause));
        Ok(self.verdicts.causes.len() as u16)
    }

    fn count(&mut self, cause: &Cause) -> Result<(), String> {
        self.reason_bytes += cause.reasons.iter().map(|reason| reason.len() + REASON_OVERHEAD).sum::<usize>();
        if self.reason_bytes > MAX_REASON_BYTES {
            return Err("it gave more than 1 MiB of reasons; keep names and numbers for `detail`".into());
        }
        Ok(())
    }
}

fn new_cause(reasons: &[String], preemption_may_help: bool) -> Result<Cause, String> {
    if reasons.is_empty() {
        return Err("it rejected without a reason".into());
    }
    Ok(Cause { reasons: reasons.iter().map(|reason| line(reason)).collect(), preemption_may_help, aborts: false })
}

fn join(earlier: &Cause, later: &Cause) -> Cause {
    let known: BTreeSet<&String> = earlier.reasons.iter().collect();
    let further = later.reasons.iter().filter(|reason| !known.contains(reason));
    Cause {
        reasons: earlier.reasons.iter().chain(further).cloned().collect(),
        preemption_may_help: earlier.preemption_may_help && later.preemption_may_help,
        aborts: earlier.aborts || later.aborts,
    }
}

fn check_row(row: u32, batch: usize) -> Result<usize, String> {
    Some(row as usize)
        .filter(|&row| row < batch)
        .ok_or_else(|| format!("it named row {row} of a batch of {batch} nodes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whatever a guest sends, each row ends up with exactly the reasons that were given for it, or the call fails.
    #[test]
    fn rows_gather_their_reasons_in_any_order_of_calls() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut collector = Collector::default();
            let mut expected = vec![(Vec::<String>::new(), true); 6];
            for _ in 0..rng.usize(0..6) {
                let rows: Vec<u32> = (0..rng.usize(0..8)).map(|_| rng.u32(0..6)).collect();
                let reason = rng.u8(0..3).to_string();
                let may_help = rng.bool();
                collector.reject(6, &rows, std::slice::from_ref(&reason), may_help).unwrap();
                for (reasons, helps) in
                    expected.iter_mut().zip(0..).filter(|(_, row)| rows.contains(row)).map(|pair| pair.0)
                {
                    *helps &= may_help;
                    if !reasons.contains(&reason) {
                        reasons.push(reason.clone());
                    }
                }
            }
            for (row, (reasons, preemption_may_help)) in expected.into_iter().enumerate() {
                let cause = (!reasons.is_empty()).then_some(Cause { reasons, preemption_may_help, aborts: false });
                assert_eq!(collector.verdicts.cause(row).map(Arc::as_ref), cause.as_ref());
            }
            assert!(collector.reject(6, &[6], &["x".into()], false).is_err());
        }
    }

    #[test]
    fn reasons_run_out_before_codes_do() {
        let mut collector = Collector::default();
        let accepted = (0..70_000).take_while(|&row| collector.reject(70_000, &[row], &[String::new()], false).is_ok());
        assert_eq!(accepted.count(), MAX_REASON_BYTES / REASON_OVERHEAD);
    }
}
