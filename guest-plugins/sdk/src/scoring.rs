//! Arithmetic that kube-scheduler's scorers share, with the same rounding.

use crate::{MAX_SCORE, Result};

/// Scales scores so that the greatest becomes 100, rounding towards 0. If none is positive they stay as they are.
///
/// ```
/// let mut scores = [0, 1, 3];
/// wasched_sdk::scoring::normalize(&mut scores);
/// assert_eq!(scores, [0, 33, 100]);
/// ```
#[doc(alias = "DefaultNormalizeScore")]
pub fn normalize(scores: &mut [i64]) {
    /// With scores below 2^20, a reciprocal of this many bits is off by less than any quotient's distance to the next
    /// whole number, and no product overflows.
    const SHIFT: u32 = 48;

    let (greatest, bits) = scores.iter().fold((0, 0), |(greatest, bits), &score| (score.max(greatest), bits | score));
    if greatest == 0 {
        return;
    }
    if (0..1 << 20).contains(&bits) {
        let factor = MAX_SCORE * ((1 << SHIFT) / greatest + 1);
        scores.iter_mut().for_each(|score| *score = ((*score * factor) as u64 >> SHIFT) as i64);
    } else {
        let scale = |score: i64| i128::from(score) * i128::from(MAX_SCORE) / i128::from(greatest);
        scores.iter_mut().for_each(|score| *score = scale(*score).try_into().unwrap_or(i64::MIN));
    }
}

/// As [`normalize`], for scores of which less is better: the greatest becomes 0, and 0 becomes 100.
#[doc(alias = "DefaultNormalizeScore")]
pub fn normalize_reversed(scores: &mut [i64]) {
    if scores.iter().all(|&score| score <= 0) {
        return scores.fill(MAX_SCORE);
    }
    normalize(scores);
    scores.iter_mut().for_each(|score| *score = MAX_SCORE.saturating_sub(*score));
}

/// A function made of straight lines between points, and level before the first and after the last.
///
/// ```
/// let function = wasched_sdk::scoring::BrokenLinear::new([(20, 0), (80, 100)])?;
/// assert_eq!([0, 50, 90].map(|utilization| function.at(utilization)), [0, 50, 100]);
/// # Ok::<(), wasched_sdk::Error>(())
/// ```
#[doc(alias = "BuildBrokenLinearFunction", alias = "FunctionShape")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokenLinear(Vec<(i32, i32)>);

impl BrokenLinear {
    /// Takes a shape of `(utilization, score)` points. Fails if there are none, or if utilizations do not rise.
    pub fn new(shape: impl IntoIterator<Item = (i32, i32)>) -> Result<Self> {
        let points: Vec<_> = shape.into_iter().collect();
        if points.is_empty() {
            return Err("needs at least one point".into());
        }
        match points.windows(2).find(|pair| pair[0].0 >= pair[1].0) {
            Some(pair) => Err(format!("utilization must rise, but {} follows {}", pair[1].0, pair[0].0).into()),
            None => Ok(Self(points)),
        }
    }

    /// The score at a utilization. Between two points it is rounded towards the score of the earlier.
    pub fn at(&self, utilization: i64) -> i64 {
        let next = self.0.partition_point(|&(x, _)| i64::from(x) < utilization);
        let (x0, y0) = self.0[next.saturating_sub(1)];
        let Some(&(x1, y1)) = self.0.get(next).filter(|_| next > 0) else { return y0.into() };
        let [x0, y0, x1, y1] = [x0, y0, x1, y1].map(i128::from);
        (y0 + (y1 - y0) * (i128::from(utilization) - x0) / (x1 - x0)) as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalized(mut scores: Vec<i64>, how: fn(&mut [i64])) -> Vec<i64> {
        how(&mut scores);
        scores
    }

    #[test]
    fn normalizing_equals_integer_division_on_both_sides_of_every_step() {
        for greatest in (1..3000).chain((1 << 20) - 3000..(1 << 20) + 3).chain([i64::MAX / 100]) {
            let steps = (0..=100).map(|percent| greatest * percent / 100);
            let scores: Vec<i64> = steps.flat_map(|step| [step, (step + 1).min(greatest)]).collect();
            let expected: Vec<i64> = scores.iter().map(|score| score * 100 / greatest).collect();
            assert_eq!(normalized(scores, normalize), expected, "greatest {greatest}");
        }
    }

    #[test]
    fn normalizing_does_not_overflow() {
        assert_eq!(normalized(vec![i64::MAX, i64::MAX / 2], normalize), [100, 49]);
        assert_eq!(normalized(vec![1, i64::MIN], normalize_reversed), [0, i64::MAX]);
    }

    #[test]
    fn all_zeros_stay_zero_or_in_reverse_become_the_best() {
        assert_eq!(normalized(vec![0, 0], normalize), [0, 0]);
        assert_eq!(normalized(vec![0, 0], normalize_reversed), [100, 100]);
        // 100 - 1 * 100 / 3 = 67
        assert_eq!(normalized(vec![0, 1, 3], normalize_reversed), [100, 67, 0]);
    }

    #[test]
    fn a_broken_line_rounds_towards_its_earlier_point() {
        let function = BrokenLinear::new([(20, 10), (50, 80), (80, 30)]).unwrap();
        // At 21: 10 + 70 / 30 = 12. At 51: 80 - 50 / 30 = 79.
        let scores = [i64::MIN, 20, 21, 50, 51, 80, i64::MAX].map(|utilization| function.at(utilization));
        assert_eq!(scores, [10, 10, 12, 80, 79, 30, 30]);
    }

    #[test]
    fn a_shape_needs_points_that_rise() {
        assert!(BrokenLinear::new([]).is_err());
        assert!(BrokenLinear::new([(5, 1), (5, 2)]).is_err());
        assert_eq!(BrokenLinear::new([(5, 7)]).unwrap().at(99), 7);
    }
}
