//! What the commands that read a recording share.

use serde::Serialize;
use wasched_recording::{Gap, Recording};

use crate::output::{self, time};

/// The flags that a recording has its own values for.
pub const RECORDED_FLAGS: [&str; 7] =
    ["config", "plugins", "policy_dirs", "now", "kubernetes_version", "seed", "no_reuse"];
/// A scheduler that was restarted again and again has left as many gaps.
const MOST_GAPS_SHOWN: usize = 5;

/// Reads a time, or how long ago it was, as seconds since 1970.
pub fn moment(text: &str) -> Result<i64, &'static str> {
    let ago = || jiff::Timestamp::now().checked_sub(text.parse::<jiff::SignedDuration>().ok()?.abs()).ok();
    let time = text.parse().ok().or_else(ago);
    time.map(jiff::Timestamp::as_second)
        .ok_or("must be a time such as 2026-01-31T12:00:00Z, or how long ago, such as 90m")
}

/// The subject of a sentence about what a recording lacks.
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
    /// All of that as a sentence.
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

/// Whether any of a gap lies from `since` to `until`.
pub fn overlaps(gap: &Gap, since: i64, until: i64) -> bool {
    gap.to.is_none_or(|to| to >= since) && gap.from.is_none_or(|from| from <= until)
}
