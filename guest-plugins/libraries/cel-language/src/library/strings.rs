//! Functions of strings: CEL's own, and version 2 of its strings extension. Positions count characters, not bytes.

use super::overload::{Overload, overloads};
use crate::Value;
use crate::context::Context;
use crate::error::{Result, fail};

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "size"(text: Text) -> Int = length(text);
    method "size"(text: Text) -> Int = length(text);
    fn "size"(bytes: Bytes) -> Int = bytes.len() as i64;
    method "size"(bytes: Bytes) -> Int = bytes.len() as i64;

    method "contains"(text: Text, part: Text) -> Bool = text.find(part).is_some();
    method "startsWith"(text: Text, prefix: Text) -> Bool = text.starts_with(prefix);
    method "endsWith"(text: Text, suffix: Text) -> Bool = text.ends_with(suffix);
    method "indexOf"(text: Text, part: Text) -> Int = index_of(text, part, 0)?;
    method "indexOf"(text: Text, part: Text, start: Int) -> Int = index_of(text, part, start)?;
    method "lastIndexOf"(text: Text, part: Text) -> Int = last_match(text, part);
    method "lastIndexOf"(text: Text, part: Text, start: Int) -> Int = last_index_of(text, part, start)?;

    method "charAt"(text: Text, index: Int) -> Text = {
        let rest = &text[offset(text, index)?..];
        &rest[..rest.ceil_char_boundary(1)]
    };
    method "substring"(text: Text, start: Int) -> Text = &text[offset(text, start)?..];
    method "substring"(text: Text, start: Int, end: Int) -> Text = substring(text, start, end)?;
    method "trim"(text: Text) -> Text = text.trim();
    method "lowerAscii"(text: Text) -> Text = context.text(&text.to_ascii_lowercase())?;
    method "upperAscii"(text: Text) -> Text = context.text(&text.to_ascii_uppercase())?;
    method "replace"(text: Text, old: Text, new: Text) -> Text = replace(context, text, old, new, -1)?;
    method "replace"(text: Text, old: Text, new: Text, most: Int) -> Text = replace(context, text, old, new, most)?;
    method "split"(text: Text, separator: Text) -> List<Text> = split(context, text, separator, -1)?;
    method "split"(text: Text, separator: Text, most: Int) -> List<Text> = split(context, text, separator, most)?;
    method "join"(items: List<Text>) -> Text = join(context, items, "")?;
    method "join"(items: List<Text>, separator: Text) -> Text = join(context, items, separator)?;
    fn "strings.quote"(text: Text) -> Text = context.text(&quote(text))?;
};

/// Converts a limit on the number of results. A negative number means no limit.
pub fn limit(most: i64) -> usize {
    usize::try_from(most).unwrap_or(usize::MAX)
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The byte at which a character starts. The position after the last character counts too.
fn offset(text: &str, index: i64) -> Result<usize> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    match usize::try_from(index).ok().and_then(|index| offsets.nth(index)) {
        Some(offset) => Ok(offset),
        None => fail!("index {index} is out of range for {}", Value::String(text)),
    }
}

fn substring(text: &str, start: i64, end: i64) -> Result<&str> {
    match text.get(offset(text, start)?..offset(text, end)?) {
        Some(part) => Ok(part),
        None => fail!("the substring starts at {start}, after its end at {end}"),
    }
}

fn index_of(text: &str, part: &str, start: i64) -> Result<i64> {
    if let Some(result) = search_from_end(text, part, start) {
        return Ok(result);
    }
    let rest = &text[offset(text, start)?..];
    Ok(rest.find(part).map_or(-1, |found| start + length(&rest[..found])))
}

/// The last match that begins at `start` or before it.
fn last_index_of(text: &str, part: &str, start: i64) -> Result<i64> {
    if let Some(result) = search_from_end(text, part, start) {
        return Ok(result);
    }
    Ok(last_match(&text[..text.floor_char_boundary(offset(text, start)? + part.len())], part))
}

fn last_match(text: &str, part: &str) -> i64 {
    text.rfind(part).map_or(-1, |found| length(&text[..found]))
}

/// In Kubernetes, a search in either direction that starts at the end or beyond it finds only the empty string.
fn search_from_end(text: &str, part: &str, start: i64) -> Option<i64> {
    let end = length(text);
    (start >= end).then_some(if part.is_empty() { start } else { -1 })
}

fn replace<'a>(context: &mut Context<'a>, text: &str, old: &str, new: &str, most: i64) -> Result<&'a str> {
    let mut result = String::new();
    let mut copied = 0;
    for (found, _) in text.match_indices(old).take(limit(most)) {
        context.charge(1 + new.len() / 8)?;
        result.push_str(&text[copied..found]);
        result.push_str(new);
        copied = found + old.len();
    }
    result.push_str(&text[copied..]);
    context.text(&result)
}

fn split<'a>(context: &mut Context<'a>, text: &'a str, separator: &str, most: i64) -> Result<&'a [Value<'a>]> {
    let most = limit(most);
    if !separator.is_empty() {
        return context.strings(&mut text.splitn(most, separator));
    }
    let mut characters = text.char_indices().take(most).enumerate().map(|(index, (start, character))| {
        if index + 1 == most { &text[start..] } else { &text[start..start + character.len_utf8()] }
    });
    context.strings(&mut characters)
}

fn join<'a>(context: &mut Context<'a>, items: &[Value], separator: &str) -> Result<&'a str> {
    let mut result = String::new();
    for (index, item) in items.iter().enumerate() {
        let Value::String(text) = item else { fail!("join() takes strings, and found {item}") };
        context.charge(1 + (text.len() + separator.len()) / 8)?;
        result.push_str(if index > 0 { separator } else { "" });
        result.push_str(text);
    }
    context.text(&result)
}

pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '\x07'..='\r' => quoted.extend(['\\', char::from(b"abtnvfr"[character as usize - 7])]),
            '"' | '\\' => quoted.extend(['\\', character]),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
