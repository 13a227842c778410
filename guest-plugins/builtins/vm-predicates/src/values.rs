//! Parsers for the values of labels and annotations: words, flags, counts, quantities, lists and ratios.

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use wasched_sdk::parse_quantity;

/// The error says what is wrong with the value. The caller adds the key.
pub type Parsed<T> = Result<T, String>;

pub fn word(text: &str) -> Parsed<String> {
    if text.is_empty() || text.contains(char::is_whitespace) {
        return Err(format!("{text:?} is not one word"));
    }
    Ok(text.to_owned())
}

pub fn flag(text: &str) -> Parsed<bool> {
    text.parse().map_err(|_| format!("{text:?} is neither \"true\" nor \"false\""))
}

pub fn count(text: &str) -> Parsed<i64> {
    text.parse().ok().filter(|&count| count >= 0).ok_or_else(|| format!("{text:?} is not an integer of 0 or more"))
}

pub fn bytes(text: &str) -> Parsed<i64> {
    parse_quantity(text).filter(|&bytes| bytes >= 0).ok_or_else(|| format!("{text:?} is not a quantity of 0 or more"))
}

/// The items of a comma-separated list.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A JSON list of at most `limit` entries.
pub fn list<T: DeserializeOwned>(text: &str, limit: usize) -> Parsed<Vec<T>> {
    at_most(limit, serde_json::from_str(text).map_err(|error| error.to_string())?)
}

pub fn at_most<T>(limit: usize, entries: Vec<T>) -> Parsed<Vec<T>> {
    if entries.len() > limit {
        return Err(format!("it has {} entries, and the limit is {limit}", entries.len()));
    }
    Ok(entries)
}

/// A quantity in JSON: a string or a number, and not negative.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(with = "String", extend("type" = ["string", "number"]))]
pub struct Bytes(pub i64);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => bytes(&text),
            other => bytes(&other.to_string()),
        }
        .map(Self)
        .map_err(D::Error::custom)
    }
}

pub fn show_bytes(bytes: i64) -> String {
    support::resources::amount("memory", bytes)
}

/// An overcommit ratio, kept in thousandths so that products are exact.
#[derive(Clone, Copy)]
pub struct Ratio(i64);

impl Ratio {
    pub const fn whole(times: i64) -> Self {
        Self(times * 1000)
    }

    pub fn parse(text: &str) -> Parsed<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = format!("{whole}{fraction:0<3}");
        let well_formed = fraction.len() <= 3 && digits.bytes().all(|digit| digit.is_ascii_digit());
        let thousandths = digits.parse().ok().filter(|&thousandths| well_formed && thousandths > 0);
        thousandths.map(Self).ok_or_else(|| format!("{text:?} is not a positive decimal with at most 3 places"))
    }

    /// `amount`, which is not negative, times this ratio, rounded down.
    #[inline]
    pub fn of(self, amount: i64) -> i64 {
        // Both 128-bit and checked multiplication are slow library calls in wasm, so most products avoid them.
        if amount.leading_zeros() + self.0.leading_zeros() > i64::BITS {
            return amount * self.0 / 1000;
        }
        (i128::from(amount) * i128::from(self.0) / 1000).try_into().unwrap_or(i64::MAX)
    }
}

impl<'de> Deserialize<'de> for Ratio {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&serde_json::Number::deserialize(deserializer)?.to_string()).map_err(D::Error::custom)
    }
}
