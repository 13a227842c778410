//! Kubernetes quantities, read exactly: no step goes through floating point.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer};

/// An amount such as `250m` or `1.5Gi`.
///
/// As in Kubernetes, precision beyond a billionth rounds away from zero. Magnitudes are capped at 2^63 - 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity {
    nanos: i128,
}

/// The text is not a quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a quantity; write a number with an optional suffix, such as 250m, 1.5, 512Mi or 2G")]
pub struct NotAQuantity;

const NANO_DIGITS: u32 = 9;
const MAX_NANOS: i128 = i64::MAX as i128 * 10_i128.pow(NANO_DIGITS);

impl Quantity {
    pub(crate) fn nanos(self) -> i128 {
        self.nanos
    }

    /// The amount in whole units, rounded away from zero.
    pub fn value(self) -> i64 {
        self.scaled(0)
    }

    /// The amount times 10 to the power of `scale`, rounded away from zero and saturated.
    pub fn scaled(self, scale: u8) -> i64 {
        saturate(self.scaled_wide(scale.into()))
    }

    /// Whether the amount is below zero.
    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    /// Thousandths, which is the precision that the API server keeps in resource lists.
    pub(crate) fn millis(self) -> i128 {
        self.scaled_wide(3)
    }

    fn scaled_wide(self, scale: u32) -> i128 {
        match NANO_DIGITS.checked_sub(scale) {
            Some(dropped) => self.nanos.signum() * self.nanos.unsigned_abs().div_ceil(10_u128.pow(dropped)) as i128,
            None => self.nanos.saturating_mul(10_i128.saturating_pow(scale - NANO_DIGITS)),
        }
    }
}

pub(crate) fn saturate(wide: i128) -> i64 {
    wide.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl FromStr for Quantity {
    type Err = NotAQuantity;

    fn from_str(text: &str) -> Result<Self, NotAQuantity> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(NotAQuantity);
        }
        let (power_of_1024, power_of_ten) = powers(suffix)?;
        let mut digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0').collect();
        multiply(&mut digits, 1 << (10 * power_of_1024));
        let magnitude = shift(&digits, i64::from(power_of_ten) + i64::from(NANO_DIGITS) - fraction.len() as i64);
        Ok(Self { nanos: if text.starts_with('-') { -magnitude } else { magnitude } })
    }
}

fn powers(suffix: &str) -> Result<(usize, i32), NotAQuantity> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(power) = BINARY.iter().position(|known| *known == suffix) {
        return Ok((power, 0));
    }
    if let Some(step) = DECIMAL.iter().position(|known| *known == suffix) {
        return Ok((0, 3 * step as i32 - 9));
    }
    // Kubernetes, too, reads 64 bits of an exponent and keeps 32.
    let exponent = suffix.strip_prefix(['e', 'E']).and_then(|exponent| exponent.parse::<i64>().ok());
    exponent.map(|exponent| (0, exponent as i32)).ok_or(NotAQuantity)
}

/// Multiplies decimal digits, least significant first, by a factor of at most 2^60.
fn multiply(digits: &mut Vec<u8>, factor: u64) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        carry += u64::from(*digit) * factor;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
    while carry > 0 {
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
}

/// The digits times 10 to the power of `exponent`, rounded up and capped.
fn shift(digits: &[u8], exponent: i64) -> i128 {
    let dropped = usize::try_from(-exponent).unwrap_or(0).min(digits.len());
    let (fraction, whole) = digits.split_at(dropped);
    let whole = whole.iter().rev().fold(0, |sum: i128, &digit| (sum * 10 + i128::from(digit)).min(MAX_NANOS));
    let scale = 10_i128.saturating_pow(exponent.clamp(0, 40) as u32);
    let round_up = fraction.iter().any(|&digit| digit != 0);
    whole.saturating_mul(scale).saturating_add(round_up.into()).min(MAX_NANOS)
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber)
    }
}

struct TextOrNumber;

impl de::Visitor<'_> for TextOrNumber {
    type Value = Quantity;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a quantity")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    /// A float prints as the shortest text that parses back to it, which is what the manifest's author wrote.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str, scale: u8) -> i64 {
        text.parse::<Quantity>().unwrap().scaled(scale)
    }

    #[test]
    fn every_form_is_exact() {
        let cases = [
            ("0", 0, 0),
            ("+1", 0, 1),
            ("1.", 0, 1),
            (".5", 3, 500),
            ("0.0005", 3, 1),
            ("333333u", 3, 334),
            ("1n", 0, 1),
            ("100e-3", 3, 100),
            ("15E-1", 3, 1500),
            ("129e6", 0, 129_000_000),
            ("1E", 0, 1_000_000_000_000_000_000),
            ("0.3Gi", 3, 322_122_547_200),
            ("0.3Gi", 0, 322_122_548),
            ("7Ei", 0, 7 << 60),
            ("9007199254740993", 0, 9_007_199_254_740_993), // 2^53 + 1, which no f64 holds
            ("1.000000000000000000000000000000000000000000001", 0, 2),
            ("-1500m", 0, -2),
            ("1e-2000000000", 0, 1),
            ("0e2000000000", 0, 0),
            ("1e2000000000", 0, i64::MAX),
            ("1e-9223372036854775808", 0, 1),
            ("1e4294967295", 3, 100),
            ("8Ei", 0, i64::MAX),
            ("1", 200, i64::MAX),
        ];
        for (text, scale, expected) in cases {
            assert_eq!(read(text, scale), expected, "{text} at scale {scale}");
        }
    }

    #[test]
    fn near_misses_are_refused() {
        for text in
            ["", "Gi", ".", "-", "1K", "1gi", "1GB", "1 Gi", "1.2.3", "1e", "1e1.5", "1e3Mi", "0x10", "--1", "１"]
        {
            assert_eq!(text.parse::<Quantity>(), Err(NotAQuantity), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn binary_fractions_match_integer_arithmetic(thousandths in 0_u64..8_000_000, power in 1_usize..6) {
            let text = format!("{}.{:03}{}", thousandths / 1000, thousandths % 1000, ["Ki", "Mi", "Gi", "Ti", "Pi"][power - 1]);
            prop_assert_eq!(read(&text, 0) as u128, (u128::from(thousandths) << (10 * power)).div_ceil(1000));
        }

        #[test]
        fn any_text_is_refused_or_scales_in_order(text in "[-+]?[0-9.]{0,45}([eE][-+]?[0-9]{1,11}|[KMGEnum]i?|\\PC?)") {
            if let Ok(quantity) = text.parse::<Quantity>() {
                prop_assert!(quantity.scaled(3).unsigned_abs() >= quantity.value().unsigned_abs());
            }
        }
    }
}
