//! The operators for arithmetic, comparison and membership. Those for times are in `duration` and `timestamp`.

use super::overload::{Overload, overloads};
use crate::Value;
use crate::error::{Result, fail, in_range};
use crate::order::order;

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "!"(value: Bool) -> Bool = !value;
    fn "=="(left: Any, right: Any) -> Bool = context.equal(left, right)?;
    fn "!="(left: Any, right: Any) -> Bool = !context.equal(left, right)?;
    fn "<"(left: Ordered, right: Ordered) -> Bool = order(left, right)?.is_lt();
    fn "<="(left: Ordered, right: Ordered) -> Bool = order(left, right)?.is_le();
    fn ">"(left: Ordered, right: Ordered) -> Bool = order(left, right)?.is_gt();
    fn ">="(left: Ordered, right: Ordered) -> Bool = order(left, right)?.is_ge();
    fn "in"(item: Any, items: List<Any>) -> Bool = context.position(items, item)?.is_some();
    fn "in"(key: Any, entries: Map<Any, Dyn>) -> Bool = context.entry(Value::Map(entries), key)?.is_some();

    fn "-"(number: Int) -> Int = in_range(number.checked_neg())?;
    fn "+"(left: Int, right: Int) -> Int = in_range(left.checked_add(right))?;
    fn "-"(left: Int, right: Int) -> Int = in_range(left.checked_sub(right))?;
    fn "*"(left: Int, right: Int) -> Int = in_range(left.checked_mul(right))?;
    fn "/"(left: Int, right: Int) -> Int = in_range(left.checked_div(divisor(right)?))?;
    fn "%"(left: Int, right: Int) -> Int = in_range(left.checked_rem(divisor(right)?))?;

    fn "+"(left: Uint, right: Uint) -> Uint = in_range(left.checked_add(right))?;
    fn "-"(left: Uint, right: Uint) -> Uint = in_range(left.checked_sub(right))?;
    fn "*"(left: Uint, right: Uint) -> Uint = in_range(left.checked_mul(right))?;
    fn "/"(left: Uint, right: Uint) -> Uint = left / divisor(right)?;
    fn "%"(left: Uint, right: Uint) -> Uint = left % divisor(right)?;

    fn "-"(number: Double) -> Double = -number;
    fn "+"(left: Double, right: Double) -> Double = left + right;
    fn "-"(left: Double, right: Double) -> Double = left - right;
    fn "*"(left: Double, right: Double) -> Double = left * right;
    fn "/"(left: Double, right: Double) -> Double = left / right;

    fn "+"(left: Text, right: Text) -> Text = context.text(&[left, right].concat())?;
    fn "+"(left: Bytes, right: Bytes) -> Bytes = context.arena.alloc_slice_copy(&[left, right].concat());
    fn "+"(left: List<Any>, right: List<Any>) -> List<Any> = context.list(&[left, right].concat())?;
};

fn divisor<T: Default + PartialEq>(number: T) -> Result<T> {
    if number == T::default() {
        fail!("division by zero");
    }
    Ok(number)
}
