//! The argument `shape`, which turns a utilization into a score.

use schemars::JsonSchema;
use serde::Deserialize;
use wasched_sdk::Result;
use wasched_sdk::scoring::BrokenLinear;

use crate::args::Problems;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a utilization and a score")]
#[allow(missing_docs, reason = "a comment here would become part of each schema")]
pub struct Point {
    /// The percentage in use, from 0 to 100.
    pub utilization: i32,
    /// From 0 to 10.
    pub score: i32,
}

/// Builds the function that the points describe, with scores scaled to 0 to 100. An error names `field`.
pub fn function(field: &str, points: &[Point]) -> Result<BrokenLinear> {
    let points = points.iter().map(|point| (point.utilization, point.score.saturating_mul(10)));
    BrokenLinear::new(points).map_err(|error| format!("{field}: {error}").into())
}

/// Adds to `problems` everything that is wrong with the points in `field`.
pub fn check(field: &str, points: &[Point], problems: &mut Problems) {
    for (index, point) in points.iter().enumerate() {
        for (name, value, most) in [("utilization", point.utilization, 100), ("score", point.score, 10)] {
            let in_range = (0..=most).contains(&value);
            problems.check(in_range, || format!("{field}[{index}].{name}: {value} is not from 0 to {most}"));
        }
    }
    if let Err(error) = function(field, points) {
        problems.check(false, || error.to_string());
    }
}
