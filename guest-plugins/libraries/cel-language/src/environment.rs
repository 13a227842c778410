//! What the caller gives to expressions: declarations when one is compiled, and values when it runs.

use crate::{Type, Value};

/// The names that an expression may use, besides the standard functions.
#[derive(Clone, Copy, Default)]
pub struct Environment<'a> {
    /// The variables. [`Variables::read`] identifies each by its index here.
    pub variables: &'a [(&'a str, Type<'a>)],
    /// Values that are known already, and become part of the program. A key that one lacks is refused at once.
    pub constants: &'a [(&'a str, Value<'a>)],
    /// The caller's functions. [`Variables::call`] identifies each by its index here.
    pub functions: &'a [Function<'a>],
    /// Whether to reject likely mistakes that Kubernetes lets pass. Comparing an optional with null is then refused,
    /// and so is a near miss of a field in an open shape. Comparing an optional with a plain value, or using it as a
    /// key, fails the evaluation.
    pub strict: bool,
}

/// A function that the caller implements.
pub struct Function<'a> {
    /// The position of the variable whose method it is, as in `node.allocatable('cpu')`. The call does not read it.
    pub receiver: Option<usize>,
    pub name: &'a str,
    pub parameters: &'a [Type<'a>],
    pub result: Type<'a>,
}

/// The values of an environment's variables and functions. An error is the message of a failed evaluation.
pub trait Variables<'a> {
    /// The value that the keys of `path` lead to within a variable, or `None` if any of them is missing.
    ///
    /// The path is as long as the expression allows: `node.metadata.labels[key]` asks for that one label. A step into
    /// a list is never part of it.
    fn read(&mut self, variable: usize, path: &'a [&'a str]) -> Result<Option<Value<'a>>, String>;

    /// Answers `has()` and `in`. Implement it where `read` gives a default for what is not there.
    fn contains(&mut self, variable: usize, path: &'a [&'a str]) -> Result<bool, String> {
        Ok(self.read(variable, path)?.is_some())
    }

    /// Calls a function of the environment. An argument of type `dyn` may have any type by now.
    fn call(&mut self, function: usize, _arguments: &[Value<'a>]) -> Result<Value<'a>, String> {
        Err(format!("function {function} is declared and not implemented"))
    }
}
