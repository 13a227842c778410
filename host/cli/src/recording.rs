//! The flag parsing and the reports of gaps that `explain --recording` and `compare --recording` share.

use serde::Serialize;
use wasched_recording::{Gap, Recording};

use crate::output::{self, time};

/// The flags that conflict with `--recording`, because the recording has its own values for them.
pub const RECORDED_FLAGS: [&str; 7] =
    ["config", "plugins", "policy_dirs", "now", "kubernetes_version", "seed", "no_reuse"];
/// Every restart of the scheduler leaves a gap, so there can be too many to warn of each.
const MOST_GAPS_SHOWN: usize = 5;

/// Parses an RFC 3339 time, or a duration before now, into seconds since 1970.
pub fn parse_time(text: &str) -> Result<i64, &'static str> {
    let ago = || jiff::Timestamp::now().checked_sub(text.parse::<jiff::SignedDuration>().ok()?.abs()).ok();
    let time = text.parse().ok().or_else(ago);
    time.map(jiff::Timestamp::as_second)
        .ok_or("must be a time such as 2026-01-31T12:00:00Z, or how long ago, such as 90m")
}

/// Returns `the recording, which runs from A to B,` as the start of an error message.
pub fn with_span(recording: &Recording) -> String {
    let (start, end) = recording.span();
    format!("the recording, which runs from {} to {},", time(start), time(end))
}

/// A gap, as JSON shows it.
#[derive(Serialize)]
pub struct ShownGap {
    from: Option<String>,
    to: Option<String>,
    why: String,
    damaged: bool,
    /// The gap as a sentence, for the HTML report.
    #[serde(skip)]
    pub text: String,
}

/// Warns of the gaps, damage first, and returns them for the result.
pub fn report_gaps<'a>(gaps: impl IntoIterator<Item = &'a Gap>) -> Vec<ShownGap> {
    let gaps = Vec::from_iter(gaps);
    let (damaged, others): (Vec<&Gap>, Vec<&Gap>) = gaps.iter().partition(|gap| gap.is_damage);
    damaged.iter().chain(&others).take(MOST_GAPS_SHOWN).for_each(output::warning);
    if gaps.len() > MOST_GAPS_SHOWN {
        output::warning(format_args!("and {} more gaps; -o json lists them", gaps.len() - MOST_GAPS_SHOWN));
    }
    let shown = |gap: &Gap| ShownGap {
        from: gap.from.map(time),
        to: gap.to.map(time),
        why: gap.why.clone(),
        damaged: gap.is_damage,
        text: gap.to_string(),
    };
    gaps.into_iter().map(shown).collect()
}

/// Whether any part of the gap lies between `since` and `until`.
pub fn overlaps(gap: &Gap, since: i64, until: i64) -> bool {
    gap.to.is_none_or(|to| to >= since) && gap.from.is_none_or(|from| from <= until)
}
