//! Splits an expression into tokens.

use super::quoted;
use crate::error::{Result, Span, fail, fail_at};
use crate::{Arena, Value};

/// Longer symbols come before those that they start with.
const SYMBOLS: [&str; 24] = [
    "&&", "||", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

#[derive(Clone, Copy)]
pub enum Token<'a> {
    /// An `int` without its sign, which decides whether it is in range.
    Magnitude(u64),
    Literal(Value<'a>),
    Word(&'a str),
    /// A field's name in backticks.
    QuotedWord(&'a str),
    Symbol(&'static str),
    End,
}

/// The last token is `End`.
pub fn tokens<'a>(source: &'a str, arena: &'a Arena) -> Result<Vec<(Token<'a>, Span)>> {
    let mut tokens = Vec::new();
    let mut rest = skip_blanks(source);
    while !rest.is_empty() {
        let start = source.len() - rest.len();
        let (token, length) = token(rest, arena).map_err(|error| {
            let line = rest.bytes().take_while(|&byte| byte != b'\n').count();
            error.at(Span::new(start, start + line))
        })?;
        if matches!(token, Token::Magnitude(_) | Token::Literal(Value::Double(_))) {
            let unit = word_length(&rest[length..]);
            if unit > 0 && &rest[length..length + unit] != "in" {
                let span = Span::new(start, start + length + unit);
                fail_at!(span, "a number cannot have a unit; write quantity('4Gi') or duration('5m')");
            }
        }
        tokens.push((token, Span::new(start, start + length)));
        rest = skip_blanks(&rest[length..]);
    }
    let end = source.trim_ascii_end().len();
    tokens.push((Token::End, Span::new(end, end)));
    Ok(tokens)
}

fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_ascii_start();
        if !text.starts_with("//") {
            return text;
        }
        text = text.split_once('\n').map_or("", |(_, rest)| rest);
    }
}

fn word_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

/// The token that `text` starts with, and its length.
fn token<'a>(text: &'a str, arena: &'a Arena) -> Result<(Token<'a>, usize)> {
    if let [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] = text.as_bytes() {
        return number(text);
    }
    if let Some((value, length)) = quoted::literal(text, arena)? {
        return Ok((Token::Literal(value), length));
    }
    if let length @ 1.. = word_length(text) {
        return Ok((Token::Word(&text[..length]), length));
    }
    if let Some(symbol) = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
        return Ok((Token::Symbol(symbol), symbol.len()));
    }
    if let Some((name, _)) = text.strip_prefix('`').and_then(|rest| rest.split_once('`')) {
        return Ok((Token::QuotedWord(name), name.len() + 2));
    }
    match &text[..text.ceil_char_boundary(1)] {
        single @ ("=" | "&" | "|") => fail!("`{single}` is not an operator; did you mean `{single}{single}`?"),
        "#" => fail!("unexpected character '#'; a comment starts with //"),
        "‘" | "’" | "“" | "”" => fail!("a string needs straight quotes, ' or \""),
        other => fail!("unexpected character {}", Value::String(other)),
    }
}

fn number(text: &str) -> Result<(Token<'static>, usize)> {
    let bytes = text.as_bytes();
    let digits_end = |start: usize, radix: u32| {
        start + bytes.iter().skip(start).take_while(|&&byte| char::from(byte).is_digit(radix)).count()
    };
    let is_hex = matches!(bytes, [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit());
    let (start, radix) = if is_hex { (2, 16) } else { (0, 10) };
    let whole_end = digits_end(start, radix);

    let mut end = whole_end;
    if !is_hex {
        if let [b'.', b'0'..=b'9', ..] = bytes[end..] {
            end = digits_end(end + 1, 10);
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = bytes[end..] {
            end = digits_end(end + 2, 10);
        }
    }
    if end > whole_end {
        return match text[..end].parse::<f64>() {
            Ok(number) if number.is_finite() => Ok((Token::Literal(Value::Double(number)), end)),
            _ => fail!("the number is out of range"),
        };
    }
    let Ok(magnitude) = u64::from_str_radix(&text[start..end], radix) else { fail!("the number is out of range") };
    Ok(match bytes.get(end) {
        Some(b'u' | b'U') => (Token::Literal(Value::Uint(magnitude)), end + 1),
        _ => (Token::Magnitude(magnitude), end),
    })
}
