//! Functions and operators of durations.

use super::conversions::parsed;
use super::overload::{Overload, overloads};
use crate::error::in_range;
use crate::scalars::duration::{SECOND, duration_text, parse};

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "duration"(text: Text) -> Duration = parsed(parse(text), text, "a duration such as '1h30m'")?;
    fn "duration"(nanos: Duration) -> Duration = nanos;
    fn "string"(nanos: Duration) -> Text = context.text(&duration_text(nanos))?;
    fn "int"(nanos: Duration) -> Int = nanos;
    fn "+"(left: Duration, right: Duration) -> Duration = in_range(left.checked_add(right))?;
    fn "-"(left: Duration, right: Duration) -> Duration = in_range(left.checked_sub(right))?;
    method "getHours"(nanos: Duration) -> Int = nanos / (3600 * SECOND);
    method "getMinutes"(nanos: Duration) -> Int = nanos / (60 * SECOND);
    method "getSeconds"(nanos: Duration) -> Int = nanos / SECOND;
    method "getMilliseconds"(nanos: Duration) -> Int = nanos / 1_000_000;
};
