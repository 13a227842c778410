//! Functions of lists and maps: Kubernetes' own, version 3 of CEL's lists extension, and its sets extension.

use std::cmp::Ordering;

use super::overload::{Overload, overloads};
use crate::Value;
use crate::context::Context;
use crate::error::{Result, fail, in_range};
use crate::order::order;

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "size"(items: List<Dyn>) -> Int = items.len() as i64;
    method "size"(items: List<Dyn>) -> Int = items.len() as i64;
    fn "size"(entries: Map<Dyn, Dyn>) -> Int = entries.len() as i64;
    method "size"(entries: Map<Dyn, Dyn>) -> Int = entries.len() as i64;

    method "indexOf"(items: List<Any>, item: Any) -> Int = context.position(items, item)?.map_or(-1, |at| at as i64);
    method "lastIndexOf"(items: List<Any>, item: Any) -> Int = last_index_of(context, items, item)?;
    method "isSorted"(items: List<Ordered>) -> Bool = is_sorted(context, items)?;
    method "min"(items: List<Ordered>) -> Ordered = extreme(context, items, Ordering::Less)?;
    method "max"(items: List<Ordered>) -> Ordered = extreme(context, items, Ordering::Greater)?;
    method "sum"(items: List<Int>) -> Int = sum::<Int>(context, items, 0, i64::checked_add)?;
    method "sum"(items: List<Uint>) -> Uint = sum::<Uint>(context, items, 0, u64::checked_add)?;
    method "sum"(items: List<Double>) -> Double = sum::<Double>(context, items, 0.0, |sum, item| Some(sum + item))?;
    method "sum"(items: List<Duration>) -> Duration = sum::<Duration>(context, items, 0, i64::checked_add)?;

    method "slice"(items: List<Any>, start: Int, end: Int) -> List<Any> = slice(items, start, end)?;
    method "reverse"(items: List<Any>) -> List<Any> = context.list(&items.iter().rev().copied().collect::<Vec<_>>())?;
    method "distinct"(items: List<Any>) -> List<Any> = distinct(context, items)?;
    method "sort"(items: List<Ordered>) -> List<Ordered> =
        context.sorted(&mut items.iter().map(|item| (*item, *item)).collect::<Vec<_>>())?;
    method "flatten"(items: List<Dyn>) -> List<Dyn> = flatten(context, items, 1)?;
    method "flatten"(items: List<Dyn>, levels: Int) -> List<Dyn> = flatten(context, items, levels)?;
    fn "lists.range"(count: Int) -> List<Int> = range(context, count)?;

    fn "sets.contains"(all: List<Any>, some: List<Any>) -> Bool = !any_is(context, some, false, all)?;
    fn "sets.intersects"(left: List<Any>, right: List<Any>) -> Bool = any_is(context, left, true, right)?;
    fn "sets.equivalent"(left: List<Any>, right: List<Any>) -> Bool =
        !any_is(context, left, false, right)? && !any_is(context, right, false, left)?;
};

fn last_index_of(context: &mut Context, items: &[Value], wanted: Value) -> Result<i64> {
    for (index, item) in items.iter().enumerate().rev() {
        if context.equal(*item, wanted)? {
            return Ok(index as i64);
        }
    }
    Ok(-1)
}

fn is_sorted(context: &mut Context, items: &[Value]) -> Result<bool> {
    context.charge(items.len())?;
    items.windows(2).try_fold(true, |sorted, pair| Ok(sorted && order(pair[0], pair[1])?.is_le()))
}

/// The least item if `beyond` is `Less`, or else the greatest. Of equal items it returns the first.
fn extreme<'a>(context: &mut Context, items: &[Value<'a>], beyond: Ordering) -> Result<Value<'a>> {
    context.charge(items.len())?;
    let Some((first, rest)) = items.split_first() else { fail!("an empty list has no least or greatest item") };
    rest.iter().try_fold(*first, |best, item| Ok(if order(*item, best)? == beyond { *item } else { best }))
}

fn sum<'a, Item: super::kinds::Kind>(
    context: &mut Context,
    items: &[Value<'a>],
    zero: Item::Rust<'a>,
    add: impl Fn(Item::Rust<'a>, Item::Rust<'a>) -> Option<Item::Rust<'a>>,
) -> Result<Item::Rust<'a>> {
    context.charge(items.len())?;
    items.iter().try_fold(zero, |sum, item| match Item::from_value(*item) {
        Some(item) => in_range(add(sum, item)),
        None => fail!("{item} cannot be added to a sum of type {}", Item::TYPE),
    })
}

fn slice<'a>(items: &'a [Value<'a>], start: i64, end: i64) -> Result<&'a [Value<'a>]> {
    let bounds = usize::try_from(start).ok().zip(usize::try_from(end).ok());
    match bounds.and_then(|(start, end)| items.get(start..end)) {
        Some(part) => Ok(part),
        None => fail!("a list of {} has no slice from {start} to {end}", items.len()),
    }
}

fn distinct<'a>(context: &mut Context<'a>, items: &[Value<'a>]) -> Result<&'a [Value<'a>]> {
    let mut kept = Vec::new();
    for item in items {
        if context.position(&kept, *item)?.is_none() {
            kept.push(*item);
        }
    }
    context.list(&kept)
}

fn flatten<'a>(context: &mut Context<'a>, items: &'a [Value<'a>], levels: i64) -> Result<&'a [Value<'a>]> {
    if levels < 0 {
        fail!("flatten() cannot take {levels} levels");
    }
    let mut flat = Vec::new();
    let mut open = vec![items.iter()];
    while let Some(innermost) = open.last_mut() {
        context.charge(1)?;
        match innermost.next() {
            Some(Value::List(inner)) if open.len() as i64 <= levels => open.push(inner.iter()),
            Some(item) => flat.push(*item),
            None => drop(open.pop()),
        }
    }
    context.list(&flat)
}

fn range<'a>(context: &mut Context<'a>, count: i64) -> Result<&'a [Value<'a>]> {
    let count = usize::try_from(count.max(0)).unwrap_or(usize::MAX);
    context.charge(count)?;
    Ok(context.arena.alloc_slice_fill_with(count, |index| Value::Int(index as i64)))
}

/// Whether any of `items` is in `set`, or with `member` false whether any is not.
fn any_is(context: &mut Context, items: &[Value], member: bool, set: &[Value]) -> Result<bool> {
    context.charge(items.len())?;
    for item in items {
        if context.position(set, *item)?.is_some() == member {
            return Ok(true);
        }
    }
    Ok(false)
}
