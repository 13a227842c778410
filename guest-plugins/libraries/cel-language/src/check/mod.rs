//! Turns a syntax tree into a program's: resolves names, checks types, expands macros and folds constants.
//!
//! A type error is reported only where it is certain. Whatever involves `dyn` is left to the evaluation.

mod calls;
mod macros;
mod pitfalls;
mod select;
mod suggest;

pub use suggest::misspelled;

use crate::context::Context;
use crate::error::{Result, Span, fail_at};
use crate::evaluate::Evaluator;
use crate::patterns::Patterns;
use crate::syntax::{Form, Syntax, too_deep};
use crate::tree::{Access, Node, Operation, fits};
use crate::{Arena, Environment, Error, MAX_DEPTH, Type, Value, Variables};

/// The budget for folding constants in one expression. Operations beyond it are computed when the expression runs.
const FOLDING_BUDGET: usize = 200_000;

/// The most items and bytes in a folded value. It holds any literal, and keeps a short text from making a huge program.
const MAX_FOLDED_SIZE: usize = crate::MAX_SOURCE_BYTES;

/// Returns the root of the program, and how many slots it needs.
pub(crate) fn check<'a>(
    tree: &Syntax<'a>,
    source: &'a str,
    environment: &Environment<'a>,
    results: &[Type],
    arena: &'a Arena,
) -> Result<(Node<'a>, u16)> {
    for (name, value) in environment.constants {
        if !fits(*value, &mut { usize::MAX }, MAX_DEPTH - 1) {
            return Err(Error::new(format!("the value of `{name}` cannot be part of a program")));
        }
    }
    let folding = Context::new(arena, Patterns::default(), FOLDING_BUDGET, environment.strict);
    let mut checker =
        Checker { source, environment: *environment, arena, folding, scope: Vec::new(), slots: 0, live: true };
    let root = checker.check(tree)?;
    if !results.is_empty() && !results.iter().any(|wanted| root.ty.may_be(*wanted)) {
        let wanted: Vec<String> = results.iter().map(Type::to_string).collect();
        let hint = if root.ty.is(Type::Optional(&Type::Dyn)) { "; use orValue() or hasValue()" } else { "" };
        let span = Span { focus: tree.span.start, ..tree.span };
        fail_at!(span, "the result must be {}, and is {}{hint}", wanted.join(" or "), root.ty);
    }
    Ok((root.node, checker.slots))
}

/// A part of the program, with what the checker knows of it.
#[derive(Clone, Copy)]
struct Typed<'a> {
    node: Node<'a>,
    ty: Type<'a>,
    /// How deeply its evaluation recurses.
    height: usize,
    /// Whether it is one of the environment's constants, or a part of one.
    is_declared_constant: bool,
}

/// Parts are passed by reference, which keeps the frames of the recursion small.
type Checked<'a> = Result<&'a Typed<'a>>;

struct Checker<'a> {
    source: &'a str,
    environment: Environment<'a>,
    arena: &'a Arena,
    folding: Context<'a>,
    /// The variables of the enclosing macros, the innermost last, with what each stands for.
    scope: Vec<(&'a str, &'a Typed<'a>)>,
    slots: u16,
    /// False in a branch that a constant rules out, such as the second term of `has(params.a) && params.a > 1` when
    /// there is no `a`. Values are not looked at there, so nothing is refused for what they are.
    live: bool,
}

impl<'a> Checker<'a> {
    fn check(&mut self, tree: &Syntax<'a>) -> Checked<'a> {
        match tree.form {
            Form::Literal(value) => Ok(self.constant(value, value.outer_type(), tree.span)),
            Form::Name(name) => self.name(name, tree.span),
            Form::Field { name, optional } => self.field(tree, name, optional),
            Form::Index { optional } => self.index(tree, optional),
            Form::Call("has") => self.has(tree),
            Form::Call(name) => self.call(name, false, tree.children, tree.span),
            Form::Method(name) => self.method(name, tree),
            Form::And => self.logic(Operation::And, false, tree),
            Form::Or => self.logic(Operation::Or, true, tree),
            Form::Conditional => self.conditional(tree),
            Form::List | Form::Map => self.collection(tree),
            Form::IfPresent => {
                let optional = self.check(tree.children[0])?;
                self.build(Operation::IfPresent, &[optional], optional.optional_content()?, tree.span)
            }
        }
    }

    fn check_all(&mut self, trees: &[&Syntax<'a>]) -> Result<Vec<&'a Typed<'a>>> {
        let mut checked = Vec::with_capacity(trees.len());
        for tree in trees {
            checked.push(self.check(tree)?);
        }
        Ok(checked)
    }

    /// Checks a tree that is evaluated only if `reachable`.
    fn check_branch(&mut self, tree: &Syntax<'a>, reachable: bool) -> Checked<'a> {
        let was_live = self.live;
        self.live &= reachable;
        let checked = self.check(tree);
        self.live = was_live;
        checked
    }

    #[inline(never)]
    fn leaf(&self, operation: Operation<'a>, ty: Type<'a>, span: Span) -> &'a mut Typed<'a> {
        let node = Node { operation, operands: &[], span };
        self.arena.alloc(Typed { node, ty, height: 1, is_declared_constant: false })
    }

    fn constant(&self, value: Value<'a>, ty: Type<'a>, span: Span) -> &'a Typed<'a> {
        self.leaf(Operation::Constant(value), ty, span)
    }

    #[inline(never)]
    fn declared_constant(&self, value: Value<'a>, span: Span) -> &'a Typed<'a> {
        let constant = self.leaf(Operation::Constant(value), value.full_type(self.arena), span);
        constant.is_declared_constant = true;
        constant
    }

    #[inline(never)]
    fn build(&self, operation: Operation<'a>, operands: &[&Typed<'a>], ty: Type<'a>, span: Span) -> Checked<'a> {
        let built = self.leaf(operation, ty, span);
        built.node.operands = self.arena.alloc_slice_fill_iter(operands.iter().map(|operand| operand.node));
        built.height += operands.iter().map(|operand| operand.height).max().unwrap_or(0);
        if built.height > MAX_DEPTH { Err(too_deep(span)) } else { Ok(built) }
    }

    /// Evaluates an operation now, if all its operands are constants.
    fn evaluate_now(&mut self, typed: &Typed<'a>) -> Option<Result<Value<'a>>> {
        let is_constant = self.live && typed.node.operands.iter().all(|operand| operand.constant().is_some());
        let result = is_constant.then(|| Evaluator::new(&mut self.folding, &mut NoVariables, 0).evaluate(&typed.node));
        result.filter(|result| !result.as_ref().is_err_and(Error::is_over_budget))
    }

    /// Replaces an operation on constants by its value. One that fails stays, as `||` or `&&` may absorb the error.
    #[inline(never)]
    fn fold(&mut self, typed: &'a Typed<'a>) -> &'a Typed<'a> {
        match self.evaluate_now(typed) {
            Some(Ok(value)) if fits(value, &mut { MAX_FOLDED_SIZE }, MAX_DEPTH - 1) => {
                self.constant(value, typed.ty, typed.node.span)
            }
            _ => typed,
        }
    }

    fn is_defined(&self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }

    fn names(&self) -> impl Iterator<Item = &'a str> {
        let variables = self.environment.variables.iter().map(|variable| variable.0);
        let constants = self.environment.constants.iter().map(|constant| constant.0);
        self.scope.iter().map(|local| local.0).chain(variables).chain(constants)
    }

    #[inline(never)]
    fn name(&self, name: &str, span: Span) -> Checked<'a> {
        if let Some((_, local)) = self.scope.iter().rfind(|local| local.0 == name) {
            return Ok(self.arena.alloc(Typed { node: Node { span, ..local.node }, ..**local }));
        }
        if let Some(index) = self.environment.variables.iter().position(|variable| variable.0 == name) {
            let read = Operation::Read(index as u16, Access::Required);
            return Ok(self.leaf(read, self.environment.variables[index].1, span));
        }
        if let Some((_, value)) = self.environment.constants.iter().find(|constant| constant.0 == name) {
            let unknown = || self.constant(*value, Type::Dyn, span);
            return Ok(if self.live { self.declared_constant(*value, span) } else { unknown() });
        }
        if let Some(name) = Type::named(name) {
            return Ok(self.constant(Value::Type(name), Type::Type, span));
        }
        let known: Vec<&str> = self.names().collect();
        let hint = suggest::closest(name, &mut known.iter().copied().chain(["true", "false", "null"]));
        let hint = hint.unwrap_or_else(|| suggest::listing("variables", &known));
        fail_at!(span, "unknown variable {}{hint}", Value::String(name))
    }

    /// `&&` and `||`. A term whose value is `decisive` settles the result.
    #[inline(never)]
    fn logic(&mut self, operation: Operation<'a>, decisive: bool, tree: &Syntax<'a>) -> Checked<'a> {
        let mut terms = Vec::new();
        let mut settled = false;
        for child in tree.children {
            let term = self.check_branch(child, !settled)?;
            term.require(Type::Bool)?;
            settled |= matches!(term.node.constant(), Some(Value::Bool(value)) if value == decisive);
            terms.push(term);
        }
        if settled {
            return Ok(self.constant(Value::Bool(decisive), Type::Bool, tree.span));
        }
        Ok(self.fold(self.build(operation, &terms, Type::Bool, tree.span)?))
    }

    #[inline(never)]
    fn conditional(&mut self, tree: &Syntax<'a>) -> Checked<'a> {
        let condition = self.check(tree.children[0])?;
        condition.require(Type::Bool)?;
        let known = if let Some(Value::Bool(value)) = condition.node.constant() { Some(value) } else { None };
        let then = self.check_branch(tree.children[1], known != Some(false))?;
        let otherwise = self.check_branch(tree.children[2], known != Some(true))?;
        match known {
            Some(true) => Ok(then),
            Some(false) => Ok(otherwise),
            None => {
                let ty = then.ty.join(otherwise.ty, self.arena);
                self.build(Operation::Conditional, &[condition, then, otherwise], ty, tree.span)
            }
        }
    }

    #[inline(never)]
    fn collection(&mut self, tree: &Syntax<'a>) -> Checked<'a> {
        let parts = self.check_all(tree.children)?;
        let common = |first: usize, step: usize| {
            Type::common(&mut parts.iter().skip(first).step_by(step).map(|part| part.ty), self.arena).stored(self.arena)
        };
        let (operation, ty) = match tree.form {
            Form::List => (Operation::List, Type::List(common(0, 1))),
            _ => (Operation::Map, Type::Map(common(0, 2), common(1, 2))),
        };
        Ok(self.fold(self.build(operation, &parts, ty, tree.span)?))
    }
}

impl<'a> Typed<'a> {
    #[inline(never)]
    fn require(&self, wanted: Type) -> Result<()> {
        if !self.ty.may_be(wanted) {
            fail_at!(self.node.span, "expected {wanted}, found {}", self.ty);
        }
        Ok(())
    }

    /// Whether the part is an empty constant.
    fn is_empty(&self) -> bool {
        matches!(
            self.node.constant(),
            Some(Value::String("") | Value::List([]) | Value::Map([]) | Value::Optional(None))
        )
    }

    /// Requires an optional, and returns the type of its value.
    fn optional_content(&self) -> Result<Type<'a>> {
        self.require(Type::Optional(&Type::Dyn))?;
        Ok(if let Type::Optional(content) = self.ty { *content } else { Type::Dyn })
    }
}

/// The `Variables` for constant folding, which never reads a variable.
struct NoVariables;

impl<'a> Variables<'a> for NoVariables {
    fn read(&mut self, _: usize, _: &[&str]) -> std::result::Result<Option<Value<'a>>, String> {
        Err("variables have no values yet".into())
    }
}
