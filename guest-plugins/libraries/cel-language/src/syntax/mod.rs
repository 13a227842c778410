//! From the text of an expression to a tree. Nothing here knows which names exist.

mod lexer;
mod parser;
mod quoted;
mod tree;

pub(crate) use parser::{parse, too_deep};
pub(crate) use tree::{Form, Syntax};
