//! Finds the rows of a column that meet a condition, with as few branches as possible.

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn occupied_rows_are_found_in_whole_runs_and_in_the_rest() {
        let mut counts = [0; 50];
        counts[0] = 1;
        counts[47] = 2;
        counts[49] = 3;
        let mut found = Vec::new();
        for_each_occupied(&counts, |row, count| found.push((row, count)));
        assert_eq!(found, [(0, 1), (47, 2), (49, 3)]);
    }
}
