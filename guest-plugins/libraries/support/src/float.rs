//! Exact integer arithmetic in floats, in forms that compile to wasm SIMD.
//!
//! Wasm has no vector division of integers, no vector conversion of 64-bit integers, and `f64::max` is a call.

/// 2^52. Floats from here up have no fraction, so adding it to a smaller whole number puts that number in the low bits.
const WHOLE: f64 = (1u64 << 52) as f64;

/// Whether `extra` and all of both columns are from 0 to 2^45, which is 32 TiB.
///
/// Then a hundred times the sum of two such numbers is exact as a float, and no quotient up to 100 is close enough to a
/// whole number to be rounded to it.
#[inline]
pub fn all_small(left: &[i64], right: &[i64], extra: i64) -> bool {
    left.iter().zip(right).fold(extra, |bits, (left, right)| bits | left | right) as u64 >> 45 == 0
}

/// Converts a number from 0 to 2^52.
#[inline]
pub fn from_small(number: i64) -> f64 {
    f64::from_bits(number as u64 | WHOLE.to_bits()) - WHOLE
}

/// Rounds down a number from 0 to 255.
#[inline]
pub fn to_byte(number: f64) -> u8 {
    (number.floor() + WHOLE).to_bits() as u8
}

/// The lesser of two numbers.
#[inline]
pub fn min(left: f64, right: f64) -> f64 {
    if right < left { right } else { left }
}

/// The greater of two numbers.
#[inline]
pub fn max(left: f64, right: f64) -> f64 {
    if left < right { right } else { left }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_means_from_zero_to_below_two_to_the_45th() {
        assert!(all_small(&[0, (1 << 45) - 1], &[1, 2], 3));
        for outlier in [1 << 45, -1, i64::MAX, i64::MIN] {
            assert!(!all_small(&[0, outlier], &[0, 0], 0));
            assert!(!all_small(&[0, 0], &[outlier, 0], 0));
            assert!(!all_small(&[0], &[0], outlier));
        }
    }

    #[test]
    fn conversions_agree_with_casts() {
        for number in [0, 1, 255, (1 << 45) + 1, (1 << 52) - 1] {
            assert_eq!(from_small(number), number as f64);
        }
        for number in [0.0, 0.999, 1.0, 99.999_999_999_999_99, 100.0, 255.5] {
            assert_eq!(to_byte(number), number as u8);
        }
    }
}
