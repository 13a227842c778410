//! Functions and operators of timestamps.

use super::conversions::parsed;
use super::overload::{Overload, overloads};
use crate::error::Result;
use crate::scalars::timestamp::{Local, Timestamp, parse};

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "timestamp"(text: Text) -> Timestamp =
        context.arena.alloc(parsed(parse(text), text, "a timestamp such as '2030-01-31T12:00:00Z'")?);
    fn "timestamp"(seconds: Int) -> Timestamp = context.arena.alloc(self::Timestamp::new(seconds, 0)?);
    fn "timestamp"(time: Timestamp) -> Timestamp = time;
    fn "string"(time: Timestamp) -> Text = context.text(&time.to_string())?;
    fn "int"(time: Timestamp) -> Int = time.seconds;
    fn "+"(time: Timestamp, nanos: Duration) -> Timestamp = context.arena.alloc(time.shifted(nanos, 1)?);
    fn "+"(nanos: Duration, time: Timestamp) -> Timestamp = context.arena.alloc(time.shifted(nanos, 1)?);
    fn "-"(time: Timestamp, nanos: Duration) -> Timestamp = context.arena.alloc(time.shifted(nanos, -1)?);
    fn "-"(later: Timestamp, earlier: Timestamp) -> Duration = later.since(earlier)?;

    method "getFullYear"(time: Timestamp) -> Int = local(time, "UTC")?.year;
    method "getFullYear"(time: Timestamp, zone: Text) -> Int = local(time, zone)?.year;
    method "getMonth"(time: Timestamp) -> Int = local(time, "UTC")?.month - 1;
    method "getMonth"(time: Timestamp, zone: Text) -> Int = local(time, zone)?.month - 1;
    method "getDate"(time: Timestamp) -> Int = local(time, "UTC")?.day;
    method "getDate"(time: Timestamp, zone: Text) -> Int = local(time, zone)?.day;
    method "getDayOfMonth"(time: Timestamp) -> Int = local(time, "UTC")?.day - 1;
    method "getDayOfMonth"(time: Timestamp, zone: Text) -> Int = local(time, zone)?.day - 1;
    method "getDayOfYear"(time: Timestamp) -> Int = local(time, "UTC")?.days_into_year;
    method "getDayOfYear"(time: Timestamp, zone: Text) -> Int = local(time, zone)?.days_into_year;
    method "getDayOfWeek"(time: Timestamp) -> Int = local(time, "UTC")?.days_since_sunday;
    method "getDayOfWeek"(time: Timestamp, zone: Text) -> Int = local(time, zone)?.days_since_sunday;
    method "getHours"(time: Timestamp) -> Int = local(time, "UTC")?.seconds_into_day / 3600;
    method "getHours"(time: Timestamp, zone: Text) -> Int = local(time, zone)?.seconds_into_day / 3600;
    method "getMinutes"(time: Timestamp) -> Int = local(time, "UTC")?.seconds_into_day / 60 % 60;
    method "getMinutes"(time: Timestamp, zone: Text) -> Int = local(time, zone)?.seconds_into_day / 60 % 60;
    method "getSeconds"(time: Timestamp) -> Int = local(time, "UTC")?.seconds_into_day % 60;
    method "getSeconds"(time: Timestamp, zone: Text) -> Int = local(time, zone)?.seconds_into_day % 60;
    method "getMilliseconds"(time: Timestamp) -> Int = (time.nanos / 1_000_000).into();
    method "getMilliseconds"(time: Timestamp, zone: Text) -> Int =
        local(time, zone).map(|_| time.nanos / 1_000_000)?.into();
};

#[inline(never)]
fn local(time: &Timestamp, zone: &str) -> Result<Local> {
    parsed(time.local(zone), zone, "'UTC' or an offset such as '+02:00'")
}
