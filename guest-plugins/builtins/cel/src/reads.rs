//! Gives an evaluation the values of `pod` and `node`, and keeps a list of what it has read.

use std::cell::RefCell;
use std::fmt;

use cel_language::{Arena, Type, Value, Variables};
use wasched_sdk::{Node, Pod};

use crate::environment::{Amount, NODE, POD, type_of_member, type_of_variable};
use crate::pointer::{Pointer, TOP_LEVEL};

/// A value, or `None` where it is absent.
type Found<'a> = Result<Option<Value<'a>>, String>;

#[derive(Clone, Copy, PartialEq)]
enum Question<'a> {
    /// A variable, and a path within it.
    Field(usize, &'a [&'a str]),
    /// A method that gives an amount, and the name of a resource.
    Amount(Amount, &'a str),
}

impl Question<'_> {
    fn is_about_the_pod(self) -> bool {
        matches!(self, Self::Field(POD, _) | Self::Amount(Amount::PodRequest, _))
    }

    fn copied_into(self, arena: &Arena) -> Question<'_> {
        match self {
            Self::Field(variable, path) => {
                Question::Field(variable, arena.alloc_slice_fill_iter(path.iter().map(|key| &*arena.alloc_str(key))))
            }
            Self::Amount(amount, resource) => Question::Amount(amount, arena.alloc_str(resource)),
        }
    }
}

/// The distinct questions of an evaluation with their answers, in the order asked. It displays as a rejection's detail.
#[derive(Default)]
pub struct Reads<'a>(Vec<(Question<'a>, Option<Value<'a>>)>);

impl<'a> Reads<'a> {
    fn answer_to(&self, question: Question) -> Option<Option<Value<'a>>> {
        self.0.iter().find(|read| read.0 == question).map(|read| read.1)
    }

    /// Whether `node.requested` was read. Evicting a pod can change nothing else that an expression reads.
    pub fn include_requested(&self) -> bool {
        self.0.iter().any(|read| matches!(read.0, Question::Amount(Amount::NodeRequested, _)))
    }
}

/// Reads each fact about the pod once in a call, however many nodes the expression runs for.
pub struct PodReader<'a> {
    pod: &'a Pod,
    arena: &'a Arena,
    reads: RefCell<Reads<'a>>,
}

impl<'a> PodReader<'a> {
    pub fn new(pod: &'a Pod, arena: &'a Arena) -> Self {
        Self { pod, arena, reads: RefCell::default() }
    }

    fn answer(&self, question: Question) -> Found<'a> {
        if let Some(known) = self.reads.borrow().answer_to(question) {
            return Ok(known);
        }
        let json = |pointer: &str| self.pod.field_json(pointer).map(|text| &*text.leak());
        let answer = match question {
            Question::Field(_, path) => field(POD, path, &json, self.arena)?,
            Question::Amount(_, resource) => Some(Value::Int(self.pod.request(resource))),
        };
        self.reads.borrow_mut().0.push((question.copied_into(self.arena), answer));
        Ok(answer)
    }
}

/// The variables of one evaluation. The pod's values outlive it, with the lifetime `'p`.
pub struct Reader<'a, 'p> {
    pod: &'a PodReader<'p>,
    node: Node<'a>,
    arena: &'a Arena,
    pub reads: Reads<'a>,
}

impl<'a, 'p> Reader<'a, 'p> {
    pub fn new(pod: &'a PodReader<'p>, node: Node<'a>, arena: &'a Arena) -> Self {
        Self { pod, node, arena, reads: Reads::default() }
    }

    fn answer(&mut self, question: Question<'a>) -> Found<'a> {
        if let Some(known) = self.reads.answer_to(question) {
            return Ok(known);
        }
        let node = self.node;
        let answer = match question {
            Question::Field(NODE, path) => field(NODE, path, &|pointer| node.field_json(pointer), self.arena)?,
            Question::Amount(Amount::NodeAllocatable, resource) => Some(Value::Int(node.allocatable(resource))),
            Question::Amount(Amount::NodeRequested, resource) => Some(Value::Int(node.requested(resource))),
            Question::Field(..) | Question::Amount(Amount::PodRequest, _) => self.pod.answer(question)?,
        };
        self.reads.0.push((question, answer));
        Ok(answer)
    }
}

impl<'a> Variables<'a> for Reader<'a, '_> {
    fn read(&mut self, variable: usize, path: &'a [&'a str]) -> Found<'a> {
        self.answer(Question::Field(variable, path))
    }

    fn call(&mut self, function: usize, arguments: &[Value<'a>]) -> Result<Value<'a>, String> {
        let [Value::String(resource)] = arguments else { return Err("the name of a resource must be a string".into()) };
        Ok(self.answer(Question::Amount(Amount::ALL[function], resource))?.unwrap_or(Value::Int(0)))
    }
}

/// The value at a path. `json` asks the host for a pointer.
fn field<'a>(variable: usize, path: &[&str], json: &dyn Fn(&str) -> Option<&'a str>, arena: &'a Arena) -> Found<'a> {
    let pointer = Pointer::new(variable, path);
    let value = if pointer.text.is_empty() {
        let mut entries = Vec::new();
        for name in TOP_LEVEL {
            entries.extend(field(variable, &[name], json, arena)?.map(|value| (Value::String(name), value)));
        }
        Value::map(&entries, arena)
    } else {
        let Some(text) = json(&pointer.text) else { return Ok(None) };
        let value = Value::from_json(text, arena).map_err(|error| format!("{}: {error}", pointer.text))?;
        if matches!(value, Value::Null) {
            return Ok(None);
        }
        as_served(value, pointer.declared, arena)
    };
    Ok(pointer.rest.iter().try_fold(value, |value, key| value.get(Value::String(key))))
}

/// Makes a value from a manifest look as an API server would serve it, so that a rule means the same offline. The
/// quantity in `cpu: 2` becomes a string, and null fields are dropped.
fn as_served<'a>(value: Value<'a>, declared: Type<'static>, arena: &'a Arena) -> Value<'a> {
    match (value, declared) {
        (Value::Int(_) | Value::Double(_), Type::String | Type::QuantityText) => {
            Value::String(arena.alloc_str(&value.to_string()))
        }
        (Value::List(items), Type::List(item)) => {
            Value::List(arena.alloc_slice_fill_iter(items.iter().map(|value| as_served(*value, *item, arena))))
        }
        (Value::Map(entries), Type::Map(..) | Type::Object(_)) => {
            let served = |&(key, value): &(Value<'a>, Value<'a>)| match (key, value) {
                (_, Value::Null) => None,
                (Value::String(name), _) => Some((key, as_served(value, type_of_member(declared, name), arena))),
                _ => Some((key, value)),
            };
            Value::Map(arena.alloc_slice_copy(&entries.iter().filter_map(served).collect::<Vec<_>>()))
        }
        _ => value,
    }
}

impl fmt::Display for Reads<'_> {
    /// The node's values come first, since the host cuts a long detail.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let of_node = self.0.iter().filter(|read| !read.0.is_about_the_pod());
        let of_pod = self.0.iter().filter(|read| read.0.is_about_the_pod());
        for (index, (question, answer)) in of_node.chain(of_pod).enumerate() {
            let separator = if index > 0 { ", " } else { "" };
            match answer {
                Some(value) => write!(formatter, "{separator}{question} is {value}")?,
                None => write!(formatter, "{separator}{question} is absent")?,
            }
        }
        if self.0.is_empty() { formatter.write_str("the filter is false for every pod and node") } else { Ok(()) }
    }
}

impl fmt::Display for Question<'_> {
    /// Writes the question in the syntax of an expression.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (variable, path) = match *self {
            Self::Amount(amount, resource) => return write!(formatter, "{amount}({})", Value::String(resource)),
            Self::Field(variable, path) => (variable, path),
        };
        let mut parent = type_of_variable(variable);
        write!(formatter, "{parent}")?;
        for key in path {
            let is_word = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphabetic());
            if is_word && !matches!(parent, Type::Map(..)) {
                write!(formatter, ".{key}")?;
            } else {
                write!(formatter, "[{}]", Value::String(key))?;
            }
            parent = type_of_member(parent, key);
        }
        Ok(())
    }
}
