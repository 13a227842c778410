//! Conversions between the basic types.

use super::overload::{Overload, overloads};
use crate::error::{Result, in_range};
use crate::scalars::double_text;
use crate::{Error, Value};

const TWO_TO_THE_63: f64 = (1u64 << 63) as f64;

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "dyn"(value: Dyn) -> Dyn = value;
    fn "type"(value: Dyn) -> TypeName = value.outer_type().name();

    fn "int"(text: Text) -> Int = parsed(text.parse().ok(), text, "an int")?;
    fn "int"(number: Int) -> Int = number;
    fn "int"(number: Uint) -> Int = in_range(number.try_into().ok())?;
    fn "int"(number: Double) -> Int = in_range((number.abs() < TWO_TO_THE_63).then_some(number as i64))?;

    fn "uint"(text: Text) -> Uint = parsed(text.parse().ok().filter(|_| !text.starts_with('+')), text, "a uint")?;
    fn "uint"(number: Uint) -> Uint = number;
    fn "uint"(number: Int) -> Uint = in_range(number.try_into().ok())?;
    fn "uint"(number: Double) -> Uint =
        in_range((0.0..2.0 * TWO_TO_THE_63).contains(&number).then_some(number as u64))?;

    fn "double"(text: Text) -> Double = parsed(parse_double(text), text, "a double")?;
    fn "double"(number: Double) -> Double = number;
    fn "double"(number: Int) -> Double = number as f64;
    fn "double"(number: Uint) -> Double = number as f64;

    fn "bool"(text: Text) -> Bool = parsed(parse_bool(text), text, "a bool")?;
    fn "bool"(value: Bool) -> Bool = value;

    fn "bytes"(text: Text) -> Bytes = text.as_bytes();
    fn "bytes"(bytes: Bytes) -> Bytes = bytes;

    fn "string"(text: Text) -> Text = text;
    fn "string"(value: Bool) -> Text = if value { "true" } else { "false" };
    fn "string"(number: Int) -> Text = context.text(&number.to_string())?;
    fn "string"(number: Uint) -> Text = context.text(&number.to_string())?;
    fn "string"(number: Double) -> Text = context.text(&double_text(number))?;
    fn "string"(bytes: Bytes) -> Text = str::from_utf8(bytes).map_err(|_| Error::new("the bytes are not UTF-8"))?;
};

/// Turns the outcome of parsing `text` into an error that says what it should have been.
pub fn parsed<T>(result: Option<T>, text: &str, wanted: &str) -> Result<T> {
    result.ok_or_else(|| not_parsed(text, wanted))
}

#[cold]
#[inline(never)]
fn not_parsed(text: &str, wanted: &str) -> Error {
    Error::new(format!("{} is not {wanted}", Value::String(text)))
}

fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Parses a double. A number that overflows is an error, though "Inf" is not.
fn parse_double(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() || !text.bytes().any(|byte| byte.is_ascii_digit()))
}
