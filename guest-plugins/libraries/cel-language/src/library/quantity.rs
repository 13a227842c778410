//! Functions of quantities.

use super::conversions::parsed;
use super::overload::{Overload, overloads};
use crate::Error;
use crate::error::Result;
use crate::scalars::quantity::{Quantity, whole};

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "quantity"(text: Text) -> Quantity = context.arena.alloc(parse(text)?);
    fn "isQuantity"(text: Text) -> Bool = self::Quantity::parse(text).is_some();
    fn "sign"(amount: Quantity) -> Int = amount.digits.signum() as i64;
    method "sign"(amount: Quantity) -> Int = amount.digits.signum() as i64;
    method "isInteger"(amount: Quantity) -> Bool = amount.to_integer().is_some();
    method "asInteger"(amount: Quantity) -> Int = amount.to_integer().ok_or_else(|| not_an_integer(amount))?;
    method "asApproximateFloat"(amount: Quantity) -> Double = amount.to_string().parse().unwrap_or(f64::NAN);
    method "compareTo"(left: Quantity, right: Quantity) -> Int = left.compare(right) as i64;
    method "isLessThan"(left: Quantity, right: Quantity) -> Bool = left.compare(right).is_lt();
    method "isGreaterThan"(left: Quantity, right: Quantity) -> Bool = left.compare(right).is_gt();
    method "add"(left: Quantity, right: Quantity) -> Quantity = context.arena.alloc(left.plus(right, 1));
    method "add"(left: Quantity, right: Int) -> Quantity = context.arena.alloc(left.plus(&whole(right), 1));
    method "sub"(left: Quantity, right: Quantity) -> Quantity = context.arena.alloc(left.plus(right, -1));
    method "sub"(left: Quantity, right: Int) -> Quantity = context.arena.alloc(left.plus(&whole(right), -1));
};

fn parse(text: &str) -> Result<Quantity> {
    parsed(Quantity::parse(text), text, "a quantity such as '1.5Gi' or '250m'")
}

fn not_an_integer(amount: &Quantity) -> Error {
    Error::new(format!("the quantity {amount} is not an int; use asApproximateFloat()"))
}
