//! An expression as it was written, as a tree.

use crate::Value;
use crate::error::Span;

pub(crate) struct Syntax<'a> {
    pub form: Form<'a>,
    pub children: &'a [&'a Syntax<'a>],
    pub span: Span,
    /// The height of the tree, which is 1 for a leaf.
    pub(super) height: usize,
}

/// Each variant's comment gives its children.
#[derive(Clone, Copy)]
pub(crate) enum Form<'a> {
    Literal(Value<'a>),
    Name(&'a str),
    /// The `a` of `a.field`, or of `a.?field`.
    Field {
        name: &'a str,
        optional: bool,
    },
    /// The two parts of `a[b]`, or of `a[?b]`.
    Index {
        optional: bool,
    },
    /// The arguments of a function, or the operands of an operator, whose name is its symbol.
    Call(&'a str),
    /// The receiver, then the arguments.
    Method(&'a str),
    /// Two or more terms.
    And,
    Or,
    /// The three parts of `a ? b : c`.
    Conditional,
    List,
    /// Keys and values in turn.
    Map,
    /// The `a` of `[?a]` or of `{?key: a}`.
    IfPresent,
}

impl Syntax<'_> {
    /// The text of a name with dots, such as `google.protobuf.Duration`.
    pub fn dotted_name(&self) -> Option<String> {
        match self.form {
            Form::Name(name) => Some(name.to_owned()),
            Form::Field { name, optional: false } => Some(self.children[0].dotted_name()? + "." + name),
            _ => None,
        }
    }
}
