//! Kubernetes' quantities, such as `1.5Gi` and `250m`.

use std::cmp::Ordering;
use std::fmt;

/// Two numbers of this many digits add up within an `i128`.
const DIGITS_LIMIT: i128 = 10i128.pow(37);

/// Kubernetes rounds every quantity away from zero to a whole number of billionths.
const FINEST_SCALE: i16 = -9;

/// Far beyond a double, and far enough within an `i16` that no sum overflows the scale.
const MAX_EXPONENT: i16 = 9_999;

/// `digits` times ten to the power of `scale`. It is exact to 37 digits, which cover every billionth up to 10^28.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub(crate) digits: i128,
    pub(crate) scale: i16,
}

impl Quantity {
    pub(crate) fn new(digits: i128, scale: i16) -> Self {
        let mut amount = Self { digits, scale: if digits == 0 { 0 } else { scale } };
        while amount.digits.unsigned_abs() >= DIGITS_LIMIT as u128 {
            amount.drop_digit();
        }
        amount
    }

    /// Reads a quantity as Kubernetes does.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (integer, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (doublings, exponent) = parse_suffix(suffix).filter(|_| !text.is_empty())?;

        let mut digits: i128 = 0;
        let mut scale = i64::from(exponent) - fraction.len() as i64;
        let mut has_remainder = false;
        // A binary suffix multiplies by up to 2^60, for which there must be room.
        let limit = (DIGITS_LIMIT / 10) >> doublings;
        for digit in integer.bytes().chain(fraction.bytes()) {
            if digits < limit {
                digits = digits * 10 + i128::from(digit - b'0');
            } else {
                scale += 1;
                has_remainder |= digit != b'0';
            }
        }
        digits <<= doublings;
        while scale < FINEST_SCALE.into() {
            has_remainder |= digits % 10 != 0;
            digits /= 10;
            scale = if digits == 0 { FINEST_SCALE.into() } else { scale + 1 };
        }
        let scale = i16::try_from(scale).ok().filter(|&scale| scale <= MAX_EXPONENT)?;
        let mut amount = Self::new(digits + i128::from(has_remainder), scale);
        if doublings > 0 && amount.compare(&whole(i64::MAX)).is_gt() {
            amount = whole(i64::MAX);
        }
        Some(if text.starts_with('-') { Self { digits: -amount.digits, ..amount } } else { amount })
    }

    /// The quantity that has this many billionths.
    pub fn from_billionths(billionths: i128) -> Self {
        Self::new(billionths, FINEST_SCALE)
    }

    /// As in Kubernetes, a magnitude beyond 2^63 - 1 is capped.
    pub fn billionths(self) -> i128 {
        const MOST: i128 = i64::MAX as i128 * 1_000_000_000;
        let power = 10i128.checked_pow((self.scale - FINEST_SCALE).max(0).unsigned_abs().into());
        self.digits.saturating_mul(power.unwrap_or(i128::MAX)).clamp(-MOST, MOST)
    }

    /// Compares by value, so `1Ki` equals `1024`.
    pub fn compare(&self, other: &Self) -> Ordering {
        self.plus(other, -1).digits.cmp(&0)
    }

    fn drop_digit(&mut self) {
        self.digits /= 10;
        self.scale = self.scale.saturating_add(1);
    }

    /// Adds `other`, or with a `sign` of -1 subtracts it.
    #[inline(never)]
    pub(crate) fn plus(&self, other: &Self, sign: i128) -> Self {
        let other = Self { digits: sign * other.digits, ..*other };
        let (mut coarse, mut fine) = if self.scale >= other.scale { (*self, other) } else { (other, *self) };
        while coarse.scale > fine.scale {
            if coarse.digits.abs() < DIGITS_LIMIT {
                coarse.digits *= 10;
                coarse.scale -= 1;
            } else if fine.digits == 0 {
                fine.scale = coarse.scale;
            } else {
                fine.drop_digit();
            }
        }
        Self::new(coarse.digits + fine.digits, coarse.scale)
    }

    /// Kubernetes goes by how the quantity was written, and has no integer for `1.5Gi` or `1000m`. This goes by value.
    pub(crate) fn to_integer(self) -> Option<i64> {
        let power = 10i128.checked_pow(self.scale.unsigned_abs().into())?;
        let value = match self.scale {
            0.. => self.digits.checked_mul(power)?,
            _ => (self.digits % power == 0).then_some(self.digits / power)?,
        };
        value.try_into().ok()
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.to_integer() {
            Some(number) => write!(formatter, "{number}"),
            None => write!(formatter, "{}e{}", self.digits, self.scale),
        }
    }
}

pub(crate) fn whole(number: i64) -> Quantity {
    Quantity::new(number.into(), 0)
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The powers of two and of ten that a suffix stands for.
fn parse_suffix(suffix: &str) -> Option<(u32, i16)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        return Some((10 * (index as u32 + 1), 0));
    }
    if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((0, 3 * index as i16 - 9));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}
