//! `'%s has %d'.format([a, b])`, as version 2 of CEL's strings extension has it. Later versions print lists, maps and
//! doubles differently, but Kubernetes has not taken them up.

use super::overload::{Overload, overloads};
use super::strings::quote;
use crate::context::Context;
use crate::error::{Result, fail};
use crate::scalars::{double_text, duration_text};
use crate::{MAX_DEPTH, Value};

/// More digits after the point than any double needs.
const MAX_PRECISION: usize = 1100;

pub const OVERLOADS: &[Overload] = overloads! { context;
    method "format"(template: Text, arguments: List<Dyn>) -> Text = interpolate(context, template, arguments)?;
};

fn interpolate<'a>(context: &mut Context<'a>, template: &str, arguments: &[Value]) -> Result<&'a str> {
    let mut result = String::new();
    let mut arguments = arguments.iter();
    let mut rest = template;
    while let Some((before, clause)) = rest.split_once('%') {
        result.push_str(before);
        if let Some(after) = clause.strip_prefix('%') {
            result.push('%');
            rest = after;
            continue;
        }
        let (precision, clause) = precision(clause)?;
        let mut characters = clause.chars();
        let Some(verb) = characters.next() else { fail!("the format ends within a clause") };
        let Some(argument) = arguments.next() else { fail!("the format has more clauses than there are arguments") };
        let text = clause_text(context, verb, precision, *argument)?;
        context.charge(1 + text.len() / 8)?;
        result.push_str(&text);
        rest = characters.as_str();
    }
    result.push_str(rest);
    context.text(&result)
}

/// Takes the `.3` off `.3f`.
fn precision(clause: &str) -> Result<(usize, &str)> {
    let Some(digits) = clause.strip_prefix('.') else { return Ok((6, clause)) };
    let (digits, rest) = digits.split_at(digits.bytes().take_while(u8::is_ascii_digit).count());
    match digits.parse() {
        Ok(precision) if precision <= MAX_PRECISION => Ok((precision, rest)),
        _ => fail!("a precision in a format must be from 0 to {MAX_PRECISION}"),
    }
}

fn clause_text(context: &mut Context, verb: char, precision: usize, argument: Value) -> Result<String> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let integer = match argument {
        Value::Int(number) => Some((if number < 0 { "-" } else { "" }, number.unsigned_abs())),
        Value::Uint(number) => Some(("", number)),
        _ => None,
    };
    Ok(match (verb, argument, integer) {
        ('s', Value::String(text), _) => text.to_owned(),
        ('s', Value::Bytes(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
        ('s', Value::Double(number), _) => double_text(number),
        ('s', Value::Duration(nanos), _) => duration_text(nanos),
        ('s', Value::Timestamp(time), _) => time.to_string(),
        ('s', ..) => {
            let mut text = String::new();
            write_nested(context, argument, &mut text, MAX_DEPTH)?;
            text
        }
        ('d', _, Some((sign, magnitude))) => format!("{sign}{magnitude}"),
        ('b', _, Some((sign, magnitude))) => format!("{sign}{magnitude:b}"),
        ('o', _, Some((sign, magnitude))) => format!("{sign}{magnitude:o}"),
        ('x', _, Some((sign, magnitude))) => format!("{sign}{magnitude:x}"),
        ('b', Value::Bool(value), _) => u8::from(value).to_string(),
        ('x', Value::String(text), _) => hex(text.as_bytes()),
        ('x', Value::Bytes(bytes), _) => hex(bytes),
        ('X', Value::String(_) | Value::Bytes(_) | Value::Int(_) | Value::Uint(_), _) => {
            clause_text(context, 'x', precision, argument)?.to_ascii_uppercase()
        }
        ('f', Value::Double(number), _) => {
            localized(number, &|number| with_thousands(&format!("{number:.precision$}")))
        }
        // In Kubernetes this clause's precision is its least width, and there are always six decimals.
        ('e', Value::Double(number), _) => format!("{:>precision$}", localized(number, &scientific)),
        _ => fail!("the clause %{} cannot format {argument}", verb.escape_default()),
    })
}

/// Kubernetes formats doubles for the locale en-US.
fn localized(number: f64, finite: &dyn Fn(f64) -> String) -> String {
    let sign = if number < 0.0 { "-" } else { "" };
    match number.abs() {
        f64::INFINITY => format!("{sign}∞"),
        magnitude if magnitude.is_nan() => "NaN".into(),
        magnitude => format!("{sign}{}", finite(magnitude)),
    }
}

fn with_thousands(number: &str) -> String {
    let mut end = number.find('.').unwrap_or(number.len());
    let mut grouped = number.to_owned();
    while end > 3 {
        end -= 3;
        grouped.insert(end, ',');
    }
    grouped
}

/// Such as `1.052033×10⁰³`.
fn scientific(number: f64) -> String {
    const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let plain = format!("{number:.6e}");
    let (digits, exponent) = plain.split_once('e').expect("a finite number has an exponent");
    let sign = if exponent.starts_with('-') { "⁻" } else { "" };
    let exponent = format!("{:0>2}", exponent.trim_start_matches('-'));
    let raised: String = exponent.bytes().map(|digit| SUPERSCRIPTS[usize::from(digit - b'0')]).collect();
    format!("{digits}×10{sign}{raised}")
}

/// Within a list or a map, values look like literals.
fn write_nested(context: &mut Context, value: Value, text: &mut String, depth: usize) -> Result<()> {
    context.charge(1)?;
    let Some(depth) = depth.checked_sub(1) else { fail!("a value is nested more than {MAX_DEPTH} deep") };
    match value {
        Value::List(items) => {
            text.push('[');
            for (index, item) in items.iter().enumerate() {
                text.push_str(if index > 0 { ", " } else { "" });
                write_nested(context, *item, text, depth)?;
            }
            text.push(']');
        }
        Value::Map(entries) => {
            text.push('{');
            for (index, (key, value)) in entries.iter().enumerate() {
                text.push_str(if index > 0 { ", " } else { "" });
                write_nested(context, *key, text, depth)?;
                text.push(':');
                write_nested(context, *value, text, depth)?;
            }
            text.push('}');
        }
        _ => write_literal(context, value, text)?,
    }
    Ok(())
}

#[inline(never)]
fn write_literal(context: &mut Context, value: Value, text: &mut String) -> Result<()> {
    let literal = match value {
        Value::String(value) => quote(value),
        Value::Bytes(bytes) => format!("b{}", quote(&String::from_utf8_lossy(bytes))),
        Value::Double(number) if number.is_finite() => format!("{number:.6}"),
        Value::Double(number) => quote(&double_text(number)),
        Value::Duration(nanos) => format!("duration(\"{}\")", duration_text(nanos)),
        Value::Timestamp(time) => format!("timestamp(\"{time}\")"),
        Value::Uint(number) => number.to_string(),
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::Type(_) => value.to_string(),
        _ => fail!("the clause %s cannot format {value}"),
    };
    text.push_str(&literal);
    context.charge_bytes(literal.len())
}
