//! Regular expressions, in RE2's syntax. Matching takes time in proportion to the text, whatever the pattern.
//!
//! `regex-lite` has no Unicode tables, which keeps a plugin small: `\p{..}` is refused, and `(?i)` folds only ASCII.

use std::cell::RefCell;
use std::rc::Rc;

use regex_lite::{Regex, RegexBuilder};

use crate::error::Result;
use crate::{Error, Value};

/// Compiling recurses for each level, on top of an evaluation's own frames.
const MAX_NESTING: u32 = 24;

/// Room for some thousands of states, as in `[a-z]{1,1000}`.
const MAX_COMPILED_BYTES: usize = 256 * 1024;

/// The patterns that one program has used, sorted by their text. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Patterns(Rc<RefCell<Vec<Compiled>>>);

struct Compiled {
    pattern: String,
    regex: Rc<Regex>,
}

impl Patterns {
    /// Compiles the pattern on its first use.
    pub fn compiled(&self, pattern: &str) -> Result<Rc<Regex>> {
        let mut known = self.0.borrow_mut();
        match known.binary_search_by(|known| known.pattern.as_str().cmp(pattern)) {
            Ok(index) => Ok(known[index].regex.clone()),
            Err(index) => {
                let regex = Rc::new(compile_pattern(pattern)?);
                known.insert(index, Compiled { pattern: pattern.to_owned(), regex: regex.clone() });
                Ok(regex)
            }
        }
    }
}

pub(crate) fn compile_pattern(pattern: &str) -> Result<Regex> {
    let compiled =
        RegexBuilder::new(&translate(pattern)).nest_limit(MAX_NESTING).size_limit(MAX_COMPILED_BYTES).build();
    compiled.map_err(|error| Error::new(format!("{} is not a regular expression: {error}", Value::String(pattern))))
}

/// Escapes what is a plain character to RE2, and has a meaning or is an error to `regex-lite`.
fn translate(pattern: &str) -> String {
    let mut result = String::new();
    let mut rest = pattern;
    let mut in_class = false;
    while let Some(first) = rest.chars().next() {
        let through = |closing: &str| rest.find(closing).map_or(rest.len(), |end| end + closing.len());
        let mut length = first.len_utf8();
        match rest.as_bytes() {
            [b'\\', b'Q', ..] => {
                let (literal, after) = rest[2..].split_once(r"\E").unwrap_or((&rest[2..], ""));
                result.push_str(&regex_lite::escape(literal));
                rest = after;
                continue;
            }
            [b'\\', b'<' | b'>', ..] => rest = &rest[1..],
            [b'\\', b'x' | b'p' | b'P', b'{', ..] => length = through("}"),
            // A class such as `\w` cannot start a range, so the dash in `[\w-.]` stands for itself.
            [b'\\', b'd' | b'D' | b's' | b'S' | b'w' | b'W', b'-', ..] if in_class => {
                result.extend([&rest[..2], "\\"]);
                rest = &rest[2..];
            }
            [b'-', b'-', ..] if in_class => {
                result.push_str("-\\");
                rest = &rest[1..];
            }
            [b'\\', ..] => length = rest.ceil_char_boundary(2),
            [b'[', b':', ..] if in_class && rest.contains(":]") => length = through(":]"),
            [b'[' | b'&' | b'~', ..] if in_class => result.push('\\'),
            [b'[', ..] => {
                in_class = true;
                // A bracket that comes first in a class does not close it.
                length = ["[^]", "[]"].iter().find(|start| rest.starts_with(**start)).map_or(1, |start| start.len());
            }
            [b']', ..] => in_class = false,
            [b'{', ..] if !starts_with_repetition(rest) => result.push('\\'),
            _ => {}
        }
        result.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    result
}

/// Whether the text starts with `{2}`, `{2,}` or `{2,5}`.
fn starts_with_repetition(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let after_least = text[1..].trim_start_matches(is_digit);
    let after_most = after_least.strip_prefix(',').map_or(after_least, |most| most.trim_start_matches(is_digit));
    text[1..].starts_with(is_digit) && after_most.starts_with('}')
}
