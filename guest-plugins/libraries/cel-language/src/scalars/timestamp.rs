//! Timestamps, from the year 1 to 9999. A time zone is `UTC` or an offset, since a plugin has no database of zones.

use std::fmt;

use super::duration::SECOND;
use crate::error::{Result, in_range};

const DAY: i64 = 86_400;
const LAST_SECOND: i64 = 253_402_300_799;

/// A moment, counted from the start of 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp {
    pub(crate) seconds: i64,
    /// Less than a second.
    pub(crate) nanos: u32,
}

/// A moment by the calendar. Months and days count from 1.
pub(crate) struct Local {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    pub days_into_year: i64,
    pub days_since_sunday: i64,
    pub seconds_into_day: i64,
}

impl Timestamp {
    pub(crate) const EARLIEST: Self = Self { seconds: -62_135_596_800, nanos: 0 };

    pub(crate) fn new(seconds: i64, nanos: i64) -> Result<Self> {
        let seconds = seconds.saturating_add(nanos.div_euclid(SECOND));
        let time = Self { seconds, nanos: nanos.rem_euclid(SECOND) as u32 };
        in_range((Self::EARLIEST.seconds..=LAST_SECOND).contains(&seconds).then_some(time))
    }

    pub(crate) fn shifted(&self, nanos: i64, sign: i64) -> Result<Self> {
        Self::new(self.seconds + sign * (nanos / SECOND), i64::from(self.nanos) + sign * (nanos % SECOND))
    }

    pub(crate) fn since(&self, earlier: &Self) -> Result<i64> {
        let nanos = i64::from(self.nanos) - i64::from(earlier.nanos);
        in_range((self.seconds - earlier.seconds).checked_mul(SECOND).and_then(|whole| whole.checked_add(nanos)))
    }

    /// `None` if the zone is neither `UTC` nor an offset.
    pub(crate) fn local(&self, zone: &str) -> Option<Local> {
        let offset = if matches!(zone, "UTC" | "") { Some(0) } else { parse_offset(zone) };
        Some(Local::at(self.seconds + offset?))
    }
}

impl Local {
    fn at(seconds: i64) -> Self {
        let days = seconds.div_euclid(DAY);
        // An estimate that is never too low, and at most a few years too high.
        let mut year = 1971 + days.div_euclid(365).max(days.div_euclid(366));
        while first_day(year, 1) > days {
            year -= 1;
        }
        let month = (1..=12).rfind(|&month| first_day(year, month) <= days).unwrap_or(1);
        Self {
            year,
            month,
            day: days - first_day(year, month) + 1,
            days_into_year: days - first_day(year, 1),
            // 1970 began on a Thursday.
            days_since_sunday: (days + 4).rem_euclid(7),
            seconds_into_day: seconds.rem_euclid(DAY),
        }
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Local { year, month, day, seconds_into_day: time, .. } = Local::at(self.seconds);
        let fraction = format!(".{:09}", self.nanos);
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        write!(formatter, "{year:04}-{month:02}-{day:02}T")?;
        write!(formatter, "{:02}:{:02}:{:02}{fraction}Z", time / 3600, time / 60 % 60, time % 60)
    }
}

/// The day on which a month begins, counted from the start of 1970. Month 13 is the next year's first.
#[inline(never)]
fn first_day(year: i64, month: i64) -> i64 {
    const DAYS_BEFORE: [i64; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let leap_days_through = |year: i64| year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    let leap_days = leap_days_through(if month > 2 { year } else { year - 1 }) - leap_days_through(1969);
    (year - 1970) * 365 + leap_days + DAYS_BEFORE[month as usize - 1]
}

/// A number of exactly `digits` digits, up to `most`.
fn number(text: &str, digits: usize, most: i64) -> Option<i64> {
    let is_plain = text.len() == digits && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|&number| is_plain && number <= most)
}

/// The day of `2030-01-31`, counted from the start of 1970.
pub(crate) fn parse_date(text: &str) -> Option<i64> {
    let (year, rest) = text.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let year = number(year, 4, 9999)?;
    let month = number(month, 2, 12).filter(|&month| month > 0)?;
    let first = first_day(year, month);
    number(day, 2, first_day(year, month + 1) - first).filter(|&day| day > 0).map(|day| first + day - 1)
}

/// The seconds of `+02:00`, `-02:30` or `02:00`.
fn parse_offset(text: &str) -> Option<i64> {
    let (hours, minutes) = text.strip_prefix(['+', '-']).unwrap_or(text).split_once(':')?;
    let seconds = number(hours, hours.len().min(2), 23)? * 3600 + number(minutes, 2, 59)? * 60;
    Some(if text.starts_with('-') { -seconds } else { seconds })
}

/// Reads RFC 3339.
pub(crate) fn parse(text: &str) -> Option<Timestamp> {
    let (date, rest) = text.split_once('T')?;
    let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let (hours, rest) = clock.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    if fraction.is_empty() || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let nanos = fraction.bytes().chain([b'0'; 9]).take(9).fold(0, |nanos, digit| nanos * 10 + i64::from(digit - b'0'));
    let offset = if zone == "Z" { 0 } else { parse_offset(zone).filter(|_| zone.len() == 6)? };
    let time = number(hours, 2, 23)? * 3600 + number(minutes, 2, 59)? * 60 + number(seconds, 2, 59)?;
    Timestamp::new(parse_date(date)? * DAY + time - offset, nanos).ok()
}
