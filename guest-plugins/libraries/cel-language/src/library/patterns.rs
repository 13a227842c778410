//! Functions that search strings with regular expressions.

use std::rc::Rc;

use regex_lite::Regex;

use super::overload::{Overload, overloads};
use super::strings::limit;
use crate::Value;
use crate::context::Context;
use crate::error::Result;

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "matches"(text: Text, pattern: Text) -> Bool = regex(context, pattern, text)?.is_match(text);
    method "matches"(text: Text, pattern: Text) -> Bool = regex(context, pattern, text)?.is_match(text);
    method "find"(text: Text, pattern: Text) -> Text =
        regex(context, pattern, text)?.find(text).map_or("", |found| found.as_str());
    method "findAll"(text: Text, pattern: Text) -> List<Text> = find_all(context, text, pattern, -1)?;
    method "findAll"(text: Text, pattern: Text, most: Int) -> List<Text> = find_all(context, text, pattern, most)?;
};

/// The compiled pattern. The charge is for searching `text`, and does not depend on whether it was compiled before.
fn regex(context: &mut Context, pattern: &str, text: &str) -> Result<Rc<Regex>> {
    context.charge((1 + text.len() / 8).saturating_mul(1 + pattern.len() / 4))?;
    context.patterns.compiled(pattern)
}

fn find_all<'a>(context: &mut Context<'a>, text: &'a str, pattern: &str, most: i64) -> Result<&'a [Value<'a>]> {
    let regex = regex(context, pattern, text)?;
    context.strings(&mut regex.find_iter(text).take(limit(most)).map(|found| found.as_str()))
}
