//! Lists of rows from masks, and topology domains.

/// The rows for which `mask` is true.
#[inline]
pub fn rows_where(mask: impl ExactSizeIterator<Item = bool>) -> Vec<u32> {
    // Writing every row and advancing past the wanted ones has no branch to mispredict.
    let mut rows = vec![0; mask.len()];
    let mut count = 0;
    for (row, wanted) in (0..).zip(mask) {
        rows[count] = row;
        count += usize::from(wanted);
    }
    rows.truncate(count);
    rows
}

/// Applies tests in turn, so that each row is rejected only by the first that it fails.
#[derive(Default)]
pub struct Sieve {
    failed: Vec<bool>,
    /// The last test's rows, which are marked in `failed` only if there is another test. Mostly there is not.
    latest: Vec<u32>,
}

impl Sieve {
    /// The rows that fail this test and have failed no earlier one.
    #[inline]
    pub fn newly_failing(&mut self, fails: impl ExactSizeIterator<Item = bool>) -> Vec<u32> {
        self.newly_among(rows_where(fails))
    }

    /// As [`newly_failing`](Self::newly_failing), given the rows that fail, in ascending order.
    pub fn newly_among(&mut self, mut rows: Vec<u32>) -> Vec<u32> {
        if let Some(&last) = self.latest.last() {
            self.failed.resize(self.failed.len().max(last as usize + 1), false);
            self.latest.iter().for_each(|&row| self.failed[row as usize] = true);
        }
        if !self.failed.is_empty() {
            rows.retain(|&row| self.failed.get(row as usize) != Some(&true));
        }
        self.latest.clone_from(&rows);
        rows
    }
}

/// Calls `visit` with each row whose count is not 0, and that count.
#[inline]
pub fn for_each_occupied(counts: &[u32], mut visit: impl FnMut(usize, u32)) {
    /// Most nodes hold no matching pod, and a run of this many is skipped with one test.
    const RUN: usize = 16;

    let mut scan = |start: usize, run: &[u32]| {
        (start..).zip(run).filter(|(_, count)| **count != 0).for_each(|(row, &count)| visit(row, count));
    };
    let (runs, rest) = counts.as_chunks::<RUN>();
    for (index, run) in runs.iter().enumerate() {
        if run.iter().fold(0, |bits, count| bits | count) != 0 {
            scan(index * RUN, run);
        }
    }
    scan(runs.len() * RUN, rest);
}

/// The length of a table that any of these domains can index, that of nodes without the label included.
pub fn table_len(domains: &[u32]) -> usize {
    domains.iter().fold(0, |greatest, &domain| domain.max(greatest)) as usize + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn occupied_rows_are_found_in_whole_runs_and_in_the_rest() {
        let mut counts = [0; 50];
        (counts[0], counts[47], counts[49]) = (1, 2, 3);
        let mut found = Vec::new();
        for_each_occupied(&counts, |row, count| found.push((row, count)));
        assert_eq!(found, [(0, 1), (47, 2), (49, 3)]);
    }

    #[test]
    fn a_row_is_reported_by_its_first_failure_only() {
        let mut sieve = Sieve::default();
        assert!(sieve.newly_failing([false; 3].into_iter()).is_empty());
        assert_eq!(sieve.newly_failing([false, true, false].into_iter()), [1]);
        assert_eq!(sieve.newly_failing([true; 3].into_iter()), [0, 2]);
        assert_eq!(sieve.newly_among(vec![1, 2, 3]), [3]);
    }
}
