//! String and bytes literals: `'a'`, `"a"`, `'''a'''`, raw `r'a'`, and `b'a'`.

use crate::error::{Result, fail};
use crate::{Arena, Value};

/// The literal that `text` starts with, if it starts with one, and its length.
pub fn literal<'a>(text: &'a str, arena: &'a Arena) -> Result<Option<(Value<'a>, usize)>> {
    let after_bytes = text.strip_prefix(['b', 'B']);
    let after_raw = after_bytes.unwrap_or(text).strip_prefix(['r', 'R']);
    let opened = after_raw.or(after_bytes).unwrap_or(text);
    let Some(quote) = ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| opened.starts_with(quote)) else {
        return Ok(None);
    };

    let mut content = Vec::new();
    let mut rest = &opened.as_bytes()[quote.len()..];
    while !rest.starts_with(quote.as_bytes()) {
        let length = match *rest {
            [] => fail!("the string has no closing {quote}"),
            [b'\n' | b'\r', ..] if quote.len() == 1 => fail!("the string has no closing {quote} on its line"),
            [b'\\', ..] if after_raw.is_none() => 1 + unescape(&rest[1..], after_bytes.is_some(), &mut content)?,
            [b'\r', b'\n', ..] => 1,
            [byte, ..] => {
                content.push(if byte == b'\r' { b'\n' } else { byte });
                1
            }
        };
        rest = &rest[length..];
    }

    let content = arena.alloc_slice_copy(&content);
    let value = match after_bytes {
        Some(_) => Value::Bytes(content),
        None => Value::String(str::from_utf8(content).expect("a string's escapes give whole characters")),
    };
    Ok(Some((value, text.len() - rest.len() + quote.len())))
}

/// Appends what the escape after a backslash stands for, and returns its length.
fn unescape(escape: &[u8], in_bytes: bool, content: &mut Vec<u8>) -> Result<usize> {
    let number = |start: usize, end: usize, radix: u32| {
        let mut digits = escape.get(start..end)?.iter();
        let code = digits.try_fold(0, |code, &digit| Some(code * radix + char::from(digit).to_digit(radix)?))?;
        Some((code, end))
    };
    let decoded = match escape.first() {
        Some(b'a') => Some((0x07, 1)),
        Some(b'b') => Some((0x08, 1)),
        Some(b't') => Some((0x09, 1)),
        Some(b'n') => Some((0x0a, 1)),
        Some(b'v') => Some((0x0b, 1)),
        Some(b'f') => Some((0x0c, 1)),
        Some(b'r') => Some((0x0d, 1)),
        Some(&itself @ (b'\\' | b'\'' | b'"' | b'`' | b'?')) => Some((itself.into(), 1)),
        Some(b'0'..=b'3') => number(0, 3, 8),
        Some(b'x' | b'X') => number(1, 3, 16),
        Some(b'u') if !in_bytes => number(1, 5, 16),
        Some(b'U') if !in_bytes => number(1, 9, 16),
        _ => None,
    };
    let Some((character, length)) = decoded.and_then(|(code, length)| Some((char::from_u32(code)?, length))) else {
        fail!(r"the string has an invalid escape; for a backslash write \\, or use a raw string such as r'\d+'");
    };
    if in_bytes {
        content.push(character as u8);
    } else {
        content.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
    Ok(length)
}
