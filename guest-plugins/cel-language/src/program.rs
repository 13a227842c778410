//! A checked expression, as a tree of operations.

use crate::error::{Result, Span, fail};
use crate::evaluate::Evaluator;
use crate::library::{Context, OverloadId, Patterns};
use crate::{Arena, Environment, MAX_COST, MAX_SOURCE_BYTES, Type, Value, Variables, check, syntax};

/// An expression that is ready to run.
pub struct Program<'a> {
    pub(crate) root: Node<'a>,
    /// How many variables its macros declare.
    pub(crate) slots: u16,
    /// As its environment was.
    pub(crate) strict: bool,
    /// Only for messages, so a program that is loaded does not check that it is UTF-8.
    pub(crate) source: &'a [u8],
    pub(crate) patterns: Patterns,
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub operation: Operation<'a>,
    pub operands: &'a [Node<'a>],
    pub span: Span,
}

/// Each variant's comment starts with its operands.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Constant(Value<'a>),
    /// A variable of a macro, by its slot.
    Local(u16),
    /// Keys: the path within a variable of the environment.
    Read(u16, Access),
    /// A map, a list or an optional, and a key or an index.
    Select(Access),
    /// Arguments: calls the first of these overloads that takes them.
    Call(&'a [OverloadId]),
    /// Arguments: calls a function of the environment.
    CallDeclared(u16),
    /// Any number of terms.
    And,
    Or,
    /// A condition and two results.
    Conditional,
    /// Items.
    List,
    /// Keys and values in turn.
    Map,
    /// An optional: an item or a map's value that is left out if there is none.
    IfPresent,
    /// A value for the slot, evaluated on first use, and the result.
    Bind(u16),
    /// An optional, and the optional to use if it is empty.
    OrOptional,
    /// An optional, and the value to use if it is empty.
    OrValue,
    /// An optional whose value goes into the slot, and an optional result.
    FlatMapOptional(u16),
    /// A list or a map, perhaps a condition, and a body. The variable is in `slot`, and a second one in the next.
    Loop {
        kind: Loop,
        slot: u16,
        two_variables: bool,
    },
}

/// What a selection gives, above all when the key is missing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Required,
    OrEmptyList,
    OrEmptyMap,
    OrEmptyString,
    OrZero,
    OrFalse,
    Optional,
    /// Whether the key is there.
    Presence,
}

/// What a comprehension makes of its body's values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loop {
    All,
    Exists,
    ExistsOne,
    /// The items for which the body is true.
    Filter,
    List,
    /// A map from each key or index to the body's value.
    Map,
    /// The maps that the body gives, merged.
    MergedMap,
    SortBy,
}

impl<'a> Node<'a> {
    pub fn constant(&self) -> Option<Value<'a>> {
        if let Operation::Constant(value) = self.operation { Some(value) } else { None }
    }

    fn constant_text(&self) -> Option<&'a str> {
        if let Some(Value::String(text)) = self.constant() { Some(text) } else { None }
    }

    fn collect_paths(&self, wanted: usize, paths: &mut Vec<Vec<&'a str>>) {
        if let Operation::Read(variable, _) = self.operation
            && usize::from(variable) == wanted
            && let Some(path) = self.operands.iter().map(Self::constant_text).collect()
            && !paths.contains(&path)
        {
            paths.push(path);
        }
        self.operands.iter().for_each(|operand| operand.collect_paths(wanted, paths));
    }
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
