//! Functions, methods and operators: which overloads a call may mean, and what it returns.

use super::{Checked, Checker, Typed, macros, suggest};
use crate::equality::OPTIONAL_HINT;
use crate::error::{Result, Span};
use crate::library::{self, Overload, signature_text};
use crate::patterns::compile_pattern;
use crate::syntax::{Form, Syntax};
use crate::tree::{Access, Operation};
use crate::{Arena, Error, Function, Type, Value};

/// Functions that parse a string. A constant argument that does not parse is refused at compile time.
const PARSERS: [&str; 7] = ["quantity", "semver", "duration", "timestamp", "url", "ip", "cidr"];

/// Functions whose second argument is a regular expression.
const MATCHERS: [&str; 3] = ["matches", "find", "findAll"];

impl<'a> Checker<'a> {
    #[inline(never)]
    pub(super) fn method(&mut self, name: &'a str, tree: &Syntax<'a>) -> Checked<'a> {
        if let Form::Name(prefix) = tree.children[0].form
            && !self.is_defined(prefix)
        {
            if (prefix, name) == ("cel", "bind") {
                return self.bind(tree);
            }
            if let Some(qualified) = self.qualified_function(prefix, name) {
                return self.call(qualified, false, &tree.children[1..], tree.span);
            }
        }
        if let Some(expanded) = self.method_macro(name, tree) {
            return expanded;
        }
        self.call(name, true, tree.children, tree.span)
    }

    /// The whole name, if `prefix` is a namespace of functions, such as `sets`.
    #[inline(never)]
    fn qualified_function(&self, prefix: &str, name: &str) -> Option<&'a str> {
        let in_namespace = |known: &str| known.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('.'));
        let is_namespace = library::overloads().any(|(_, overload)| in_namespace(overload.name));
        is_namespace.then(|| &*self.arena.alloc_str(&format!("{prefix}.{name}")))
    }

    /// The receiver of a method is its first argument.
    #[inline(never)]
    pub(super) fn call(&mut self, name: &str, is_method: bool, arguments: &[&Syntax<'a>], span: Span) -> Checked<'a> {
        let arguments = self.check_all(arguments)?;
        self.resolve(name, is_method, &arguments, span)
    }

    #[inline(never)]
    pub(super) fn resolve(&mut self, name: &str, is_method: bool, arguments: &[&Typed<'a>], span: Span) -> Checked<'a> {
        if let ("in", [key, map]) = (name, arguments)
            && matches!((map.node.operation, map.ty), (Operation::Read(..), Type::Map(..)) | (_, Type::Object(_)))
        {
            return self.select(map, key, Access::Presence, span);
        }
        self.refuse_pitfalls(name, arguments, span)?;
        // A constant's type comes from its present value, and with other arguments the constant may be null.
        if let ("==" | "!=", [left, right]) = (name, arguments)
            && [(left, right), (right, left)].iter().any(|(a, b)| a.is_declared_constant && b.ty.is(Type::Null))
            && let (Some(left), Some(right)) = (left.node.constant(), right.node.constant())
        {
            let are_both_null = matches!((left, right), (Value::Null, Value::Null));
            return Ok(self.constant(Value::Bool(are_both_null == (name == "==")), Type::Bool, span));
        }
        if let Some(call) = self.declared_call(name, is_method, arguments, span) {
            return call;
        }

        let mut candidates = Vec::new();
        let mut results = Vec::new();
        for (id, overload) in library::overloads().filter(|(_, overload)| overload.name == name) {
            if overload.is_method == is_method
                && let Some(result) = result_type(overload.parameters, overload.result, arguments, self.arena)
            {
                candidates.push(id);
                results.push(result);
            }
        }
        if candidates.is_empty() {
            return Err(self.no_overload(name, is_method, arguments).at(span));
        }
        let result = Type::common(&mut results.into_iter(), self.arena);
        let call = self.build(Operation::Call(self.arena.alloc_slice_copy(&candidates)), arguments, result, span)?;
        self.check_constant_arguments(name, call)?;
        Ok(self.fold(call))
    }

    fn check_constant_arguments(&mut self, name: &str, call: &Typed<'a>) -> Result<()> {
        if PARSERS.contains(&name) {
            self.evaluate_now(call).transpose()?;
        }
        if self.live
            && MATCHERS.contains(&name)
            && let Some(Value::String(pattern)) = call.node.operands[1].constant()
        {
            compile_pattern(pattern).map_err(|error| error.at(call.node.operands[1].span))?;
        }
        Ok(())
    }

    /// Checks a call of one of the environment's functions. Returns `None` if none of them fits.
    fn declared_call(&self, name: &str, is_method: bool, arguments: &[&Typed<'a>], span: Span) -> Option<Checked<'a>> {
        let (receiver, arguments) = match arguments {
            [first, rest @ ..] if is_method => match (first.node.operation, first.node.operands) {
                (Operation::Read(variable, _), []) => (Some(usize::from(variable)), rest),
                _ => return None,
            },
            all => (None, all),
        };
        let mut functions = self.environment.functions.iter().enumerate();
        functions.find_map(|(index, function)| {
            let is_meant = function.name == name && function.receiver == receiver;
            let result =
                result_type(function.parameters, function.result, arguments, self.arena).filter(|_| is_meant)?;
            let mut pairs = function.parameters.iter().zip(arguments);
            let names = pairs.try_for_each(|(parameter, argument)| self.check_resource_name(*parameter, argument));
            Some(names.and_then(|()| self.build(Operation::CallDeclared(index as u16), arguments, result, span)))
        })
    }

    #[cold]
    fn no_overload(&self, name: &str, is_method: bool, arguments: &[&Typed<'a>]) -> Error {
        let declared = self.environment.functions.iter();
        let standard = || library::overloads().map(|(_, overload)| overload);
        let mut forms: Vec<String> = standard().filter(|known| known.name == name).map(Overload::text).collect();
        forms.extend(declared.clone().filter(|known| known.name == name).map(|known| self.declared_text(known)));
        if forms.is_empty() {
            let names = standard().map(|known| known.name).chain(declared.map(|known| known.name));
            let hint = suggest::closest(name, &mut names.chain(macros::names())).unwrap_or_default();
            return Error::new(format!("unknown function {}{hint}", Value::String(name)));
        }

        let types: Vec<Type> = arguments.iter().map(|argument| argument.ty).collect();
        let has = |wanted: Type| types.iter().any(|given| given.is(wanted));
        let is_operator = library::is_operator(name);
        let hint = if has(Type::Optional(&Type::Dyn)) {
            OPTIONAL_HINT.to_owned()
        } else if !is_operator {
            format!("; there is {}", forms.join(", "))
        } else if has(Type::Null) {
            "; test for a field with has(a.b), and for a key with 'key' in a".to_owned()
        } else if has(Type::Quantity) || has(Type::Semver) {
            "; give both sides the same type, and use compareTo(), isLessThan() or isGreaterThan()".to_owned()
        } else if types.len() == 2 && types.iter().all(|given| given.is_number() || given.is(Type::String)) {
            "; convert with int(), double() or string()".to_owned()
        } else {
            String::new()
        };
        Error::new(format!("{} is not defined{hint}", signature_text(name, is_method, &types)))
    }

    fn declared_text(&self, function: &Function) -> String {
        let call = signature_text(function.name, false, function.parameters);
        match function.receiver.and_then(|index| self.environment.variables.get(index)) {
            Some((variable, _)) => format!("{variable}.{call}"),
            None => call,
        }
    }
}

/// What a function returns for these arguments, or `None` if it certainly does not take them.
fn result_type<'a>(parameters: &[Type], result: Type<'a>, given: &[&Typed<'a>], arena: &'a Arena) -> Option<Type<'a>> {
    let mut binding = Binding { bound: None, arena };
    let fits = parameters.len() == given.len()
        && parameters.iter().zip(given).all(|(parameter, argument)| binding.accepts(*parameter, argument.ty));
    fits.then(|| binding.substitute(result))
}

/// What `Type::Any` and `Type::Ordered` stand for in one call.
struct Binding<'a> {
    bound: Option<Type<'a>>,
    arena: &'a Arena,
}

impl<'a> Binding<'a> {
    fn accepts(&mut self, parameter: Type, given: Type<'a>) -> bool {
        match (parameter, given) {
            (Type::Dyn, _) => true,
            (Type::Ordered, _) if !given.may_be_ordered() => false,
            (Type::Any | Type::Ordered, _) => {
                let earlier = self.bound.unwrap_or(given);
                self.bound = Some(earlier.join(given, self.arena));
                earlier.is_comparable_to(given)
            }
            (Type::List(inner), Type::List(given)) | (Type::Optional(inner), Type::Optional(given)) => {
                self.accepts(*inner, *given)
            }
            (Type::List(inner) | Type::Optional(inner), Type::Dyn) => self.accepts(*inner, Type::Dyn),
            (Type::Map(key, _), Type::Map(given, _)) => self.accepts(*key, *given),
            (Type::Map(key, _), Type::Object(_)) => self.accepts(*key, Type::String),
            _ => given.may_be(parameter),
        }
    }

    fn substitute(&self, result: Type<'a>) -> Type<'a> {
        match result {
            Type::Any | Type::Ordered => self.bound.unwrap_or(Type::Dyn),
            Type::List(item) => Type::List(self.substitute(*item).stored(self.arena)),
            Type::Optional(content) => Type::Optional(self.substitute(*content).stored(self.arena)),
            _ => result,
        }
    }
}
