//! A scorer's answer.

use crate::parts::Decided;
use crate::{Node, Nodes, Result, scoring};

/// The best score that a node can get from one policy.
pub const MAX_SCORE: i64 = 100;

/// A score for each row of the batch. Scores may have any value at first, but must be from 0 to [`MAX_SCORE`] when
/// `score` returns: [`normalize`](Self::normalize) them if need be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scores(Rows);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Rows {
    Skipped,
    Wide(Vec<i64>),
    Bytes(Vec<u8>),
    /// One for each part.
    Parts(Vec<i64>, PartOfRow),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum PartOfRow {
    /// This many rows are all in one part.
    Same(usize),
    Index(Vec<u32>),
}

impl PartOfRow {
    /// Turns a score for each part into a score for each row.
    fn spread<T: Copy + PartialEq>(&self, scores: &[T]) -> Vec<T> {
        match self {
            Self::Same(rows) => vec![scores[0]; *rows],
            Self::Index(index) => match scores {
                [first, rest @ ..] if rest.iter().all(|score| score == first) => vec![*first; index.len()],
                _ => index.iter().map(|&part| scores[part as usize]).collect(),
            },
        }
    }
}

impl Nodes<'_> {
    /// Scores these nodes by a rule about one node.
    ///
    /// The rule runs once for each distinct set of the values that it reads of a node, so it must depend on nothing else
    /// that changes, such as how often it has run.
    pub fn scores(&self, rule: impl Fn(Node) -> i64) -> Scores {
        Scores(match self.decide(rule) {
            Decided::Same(score) => Rows::Parts(vec![score], PartOfRow::Same(self.len())),
            Decided::ByPart(scores) => {
                let (scores, index) = scores.into_parts();
                Rows::Parts(scores, PartOfRow::Index(index))
            }
        })
    }
}

impl Scores {
    /// Stays out of this pod's ranking, which is not the same as giving every node 0.
    pub fn skip() -> Self {
        Self(Rows::Skipped)
    }

    /// Takes one score from 0 to 100 for each row. The host takes bytes, so this saves a conversion.
    pub fn from_bytes(scores: Vec<u8>) -> Self {
        Self(Rows::Bytes(scores))
    }

    /// As [`Nodes::scores`], but the rule runs for every node, in order. That is quicker where few nodes are alike.
    pub fn each<'n>(nodes: &'n Nodes, rule: impl FnMut(Node<'n>) -> i64) -> Self {
        nodes.iter().map(rule).collect()
    }

    /// Whether no node scores anything but 0. Normalizing then gives each node the same score in any batch, so a scorer
    /// that normalizes may still promise [independent rows](crate::rows_are_independent).
    pub fn are_all_zero(&self) -> bool {
        match &self.0 {
            Rows::Skipped => true,
            Rows::Wide(scores) | Rows::Parts(scores, _) => scores.iter().all(|&score| score == 0),
            Rows::Bytes(scores) => scores.iter().all(|&score| score == 0),
        }
    }

    /// Rescales the scores with a function that sees them all. Do not promise independent rows with this.
    #[must_use]
    pub fn normalize_with(self, normalize: impl FnOnce(&mut [i64])) -> Self {
        let mut scores = match self.0 {
            Rows::Skipped => return self,
            Rows::Wide(scores) => scores,
            Rows::Bytes(scores) => scores.into_iter().map(i64::from).collect(),
            Rows::Parts(scores, parts) => parts.spread(&scores),
        };
        normalize(&mut scores);
        scores.into()
    }

    /// Scales the scores so that the greatest becomes 100. Do not promise independent rows with this.
    #[doc(alias = "DefaultNormalizeScore")]
    #[must_use]
    pub fn normalize(self) -> Self {
        self.rescale(scoring::normalize)
    }

    /// Scales the scores so that the greatest becomes 0, and 0 becomes 100. Do not promise independent rows with this.
    #[must_use]
    pub fn normalize_reversed(self) -> Self {
        self.rescale(scoring::normalize_reversed)
    }

    /// `rescale` goes by the greatest and the least score alone, so one score can stand for its whole part.
    fn rescale(mut self, rescale: impl FnOnce(&mut [i64])) -> Self {
        let Rows::Parts(scores, _) = &mut self.0 else { return self.normalize_with(rescale) };
        rescale(scores);
        self
    }

    pub(crate) fn finish(self) -> Result<Option<Vec<u8>>> {
        let (scores, parts) = match self.0 {
            Rows::Skipped => return Ok(None),
            // The host checks the range; only a wider score could wrap on the way.
            Rows::Bytes(scores) => return Ok(Some(scores)),
            Rows::Wide(scores) => (scores, None),
            Rows::Parts(scores, parts) => (scores, Some(parts)),
        };
        let out_of_range = |score: &i64| !(0..=MAX_SCORE).contains(score);
        // Unlike `any`, a fold has no early exit, so it is vectorized.
        if scores.iter().fold(false, |found, score| found | out_of_range(score)) {
            let by_row = parts.map_or_else(|| scores.clone(), |parts| parts.spread(&scores));
            let row = by_row.iter().position(out_of_range).unwrap_or(0);
            return Err(format!("score {} for row {row} is not from 0 to 100; normalize it", by_row[row]).into());
        }
        let scores: Vec<u8> = scores.iter().map(|&score| score as u8).collect();
        Ok(Some(match parts {
            Some(parts) => parts.spread(&scores),
            None => scores,
        }))
    }
}

impl From<Vec<i64>> for Scores {
    fn from(scores: Vec<i64>) -> Self {
        Self(Rows::Wide(scores))
    }
}

impl FromIterator<i64> for Scores {
    fn from_iter<I: IntoIterator<Item = i64>>(scores: I) -> Self {
        Self(Rows::Wide(scores.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_scores_are_not_all_zero_unless_they_are_zero() {
        assert!(Scores::from(vec![0, 0]).are_all_zero());
        assert!(!Scores::from(vec![1, 1]).are_all_zero());
        assert!(!Scores::from_bytes(vec![0, 1]).are_all_zero());
    }

    #[test]
    fn a_score_out_of_range_is_an_error_and_never_wraps() {
        assert_eq!(Scores::from(vec![0, 100]).finish().unwrap(), Some(vec![0, 100]));
        for score in [-1, 101, 256] {
            let error = Scores::from(vec![0, score]).finish().unwrap_err();
            assert!(error.to_string().starts_with(&format!("score {score} for row 1")));
        }
    }
}
