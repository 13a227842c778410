//! Compiling an expression, and running it.

use crate::context::Context;
use crate::error::{Result, fail};
use crate::evaluate::Evaluator;
use crate::patterns::Patterns;
use crate::tree::Node;
use crate::{Arena, Environment, MAX_COST, MAX_SOURCE_BYTES, Type, Value, Variables, check, syntax};

/// An expression that is ready to run.
pub struct Program<'a> {
    pub(crate) root: Node<'a>,
    /// How many variables its macros declare.
    pub(crate) slots: u16,
    /// Whether the program was compiled in a strict environment.
    pub(crate) strict: bool,
    /// The expression's text. Only messages use it, so loading a program does not check that it is UTF-8.
    pub(crate) source: &'a [u8],
    pub(crate) patterns: Patterns,
}

impl<'a> Program<'a> {
    /// Parses and checks an expression. It is refused if its result cannot have one of the types in `results`, unless
    /// that is empty.
    pub fn compile(source: &'a str, environment: &Environment<'a>, results: &[Type], arena: &'a Arena) -> Result<Self> {
        if source.len() > MAX_SOURCE_BYTES {
            fail!("the expression has {} bytes, and the limit is {MAX_SOURCE_BYTES}", source.len());
        }
        let checked =
            syntax::parse(source, arena).and_then(|tree| check::check(tree, source, environment, results, arena));
        let (root, slots) = checked.map_err(|error| error.located_in(source))?;
        Ok(Self { root, slots, strict: environment.strict, source: source.as_bytes(), patterns: Patterns::default() })
    }

    /// Runs the expression. Each regular expression is compiled when it is first used, and kept with the program.
    pub fn evaluate<'e>(&self, variables: &mut dyn Variables<'e>, arena: &'e Arena) -> Result<Value<'e>>
    where
        'a: 'e,
    {
        let mut context = Context::new(arena, self.patterns.clone(), MAX_COST, self.strict);
        let result = Evaluator::new(&mut context, variables, self.slots).evaluate(&self.root);
        result.map_err(|error| error.located_in(str::from_utf8(self.source).unwrap_or_default()))
    }

    /// The paths within a variable that the expression spells out. Those with a computed key are not among them.
    pub fn constant_paths(&self, variable: usize) -> Vec<Vec<&'a str>> {
        let mut paths = Vec::new();
        self.root.collect_paths(variable, &mut paths);
        paths
    }
}
