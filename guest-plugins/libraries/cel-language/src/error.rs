//! Errors, and the places in an expression that they point at.

use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// The most characters of an expression that a message quotes.
const MAX_QUOTED: usize = 100;

/// A piece of an expression, as byte offsets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub start: u16,
    pub end: u16,
    /// The spot within the piece whose line and column a message gives, such as an operator or a field's name.
    pub focus: u16,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u16, end: end as u16, focus: start as u16 }
    }
}

/// Why an expression was refused, or why an evaluation failed. It displays as one line, with the position.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    message: String,
    cause: Cause,
    span: Option<Span>,
    /// The key that is missing, if it is a string.
    key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    MissingKey,
    OverBudget,
    Other,
}

impl Error {
    #[cold]
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), cause: Cause::Other, span: None, key: None }))
    }

    /// `name` is the key itself, if that is a string.
    pub(crate) fn missing_key(key: impl fmt::Display, name: Option<&str>) -> Self {
        let mut error = Self::new(format!("no such key {key}")).caused_by(Cause::MissingKey);
        error.0.key = name.map(str::to_owned);
        error
    }

    pub(crate) fn over_budget() -> Self {
        Self::new(format!("the evaluation costs more than {} steps", crate::MAX_COST)).caused_by(Cause::OverBudget)
    }

    fn caused_by(mut self, cause: Cause) -> Self {
        self.0.cause = cause;
        self
    }

    /// Whether the expression asked for a key or a field that is not there.
    pub fn is_missing_key(&self) -> bool {
        self.0.cause == Cause::MissingKey
    }

    /// The key or field that is not there, if it is a string.
    pub fn missing_key_name(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// Whether the evaluation was stopped at [`MAX_COST`](crate::MAX_COST).
    pub fn is_over_budget(&self) -> bool {
        self.0.cause == Cause::OverBudget
    }

    /// Points the error at a piece of the expression, unless it already points at a smaller one.
    pub(crate) fn at(mut self, span: Span) -> Self {
        self.0.span.get_or_insert(span);
        self
    }

    pub(crate) fn followed_by(mut self, text: &str) -> Self {
        self.0.message.push_str(text);
        self
    }

    /// Puts the line, the column and the piece of `source` in front of the message.
    pub(crate) fn located_in(mut self, source: &str) -> Self {
        let Some(span) = self.0.span.take() else { return self };
        let before = source.get(..span.focus.into()).unwrap_or_default();
        let line = before.bytes().filter(|&byte| byte == b'\n').count() + 1;
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        let message = &self.0.message;
        self.0.message = match excerpt(source, span).as_str() {
            "" => format!("line {line}, column {column}: {message}"),
            piece => format!("line {line}, column {column}, in `{piece}`: {message}"),
        };
        self
    }
}

/// Turns the outcome of checked arithmetic into CEL's error.
pub(crate) fn in_range<T>(result: Option<T>) -> Result<T> {
    result.ok_or_else(overflow)
}

#[cold]
fn overflow() -> Error {
    Error::new("overflow: the result is out of range")
}

/// The text of a span on one line. Of a long one, the part around its focus.
fn excerpt(source: &str, span: Span) -> String {
    let earliest = source.floor_char_boundary(usize::from(span.focus).saturating_sub(MAX_QUOTED * 2 / 3));
    let start = earliest.max(span.start.into());
    let mut piece = String::from(if start > span.start.into() { "..." } else { "" });
    for word in source.get(start..span.end.into()).unwrap_or_default().split_ascii_whitespace() {
        piece.push_str(word);
        piece.push(' ');
    }
    piece.pop();
    shortened(piece, MAX_QUOTED)
}

/// Cuts a text that is longer than `limit` bytes, and marks the cut.
pub(crate) fn shortened(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit));
        text.push_str("...");
    }
    text
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// Returns from the function with an error whose message is formatted from the arguments.
macro_rules! fail {
    ($($message:tt)+) => {
        return Err($crate::Error::new(format!($($message)+)))
    };
}

/// As `fail!`, for an error that points at a span.
macro_rules! fail_at {
    ($span:expr, $($message:tt)+) => {
        return Err($crate::Error::new(format!($($message)+)).at($span))
    };
}

pub(crate) use {fail, fail_at};
