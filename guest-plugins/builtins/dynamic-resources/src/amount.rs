//! Amounts of a device's capacities and counters.

use std::fmt;

use cel_language::Quantity;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const UNIT: i128 = 1_000_000_000;

/// A quantity in billionths, which is as fine as Kubernetes goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(pub i128);

impl Amount {
    /// Whole units, rounded down.
    pub fn units(self) -> i64 {
        (self.0 / UNIT) as i64
    }

    /// How many hundredths of `whole` this is, from 0 to 100.
    pub fn percent_of(self, whole: Self) -> i64 {
        (100 * self.0).checked_div(whole.0).map_or(100, |percent| percent.clamp(0, 100) as i64)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A manifest may have a number where the API server has a string.
        let text = <&serde_json::value::RawValue>::deserialize(deserializer)?.get().trim_matches('"');
        let quantity =
            Quantity::parse(text).ok_or_else(|| D::Error::custom(format_args!("{text} is not a quantity")))?;
        Ok(Self(quantity.billionths()))
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Writes the exact amount, with the largest suffix that leaves a whole number.
impl fmt::Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let binary = [("Ti", UNIT << 40), ("Gi", UNIT << 30), ("Mi", UNIT << 20)];
        let decimal = [("G", UNIT * UNIT), ("M", UNIT * 1_000_000), ("Ki", UNIT << 10), ("", UNIT), ("m", 1_000_000)];
        let mut suffixes = binary.into_iter().chain(decimal).filter(|(_, size)| self.0 != 0 || *size == UNIT);
        let (suffix, size) = suffixes.find(|(_, size)| self.0 % size == 0).unwrap_or(("n", 1));
        write!(formatter, "{}{suffix}", self.0 / size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_written_as_it_was_read() {
        for text in ["0", "7", "250m", "1500001n", "3Ki", "24564Mi", "80Gi", "2500M", "10G"] {
            let amount: Amount = serde_json::from_str(&format!("\"{text}\"")).unwrap();
            assert_eq!(amount.to_string(), text);
        }
    }
}
