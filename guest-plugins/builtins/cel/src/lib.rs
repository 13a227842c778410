//! `builtin://cel`: a filter, a score or both, written as CEL expressions in the policy's arguments.
//!
//! `derive` compiles an expression, with `params` as a constant in it, and the host keeps the program. A call loads
//! that, and runs it once for each set of nodes that agree in all that it reads.

mod arguments;
mod environment;
mod pointer;
mod reads;
mod rule;
mod shapes;

use cel_language::{Arena, Program, Type, Value};
use serde::Deserialize;
use wasched_sdk::prelude::*;
use wasched_sdk::{Deriver, Describer, Description, MAX_SCORE};

use crate::arguments::{Arguments, FILTER, SCORE};
use crate::rule::Rule;

/// The largest derived value that the contract allows in a cluster of any size.
const MAX_PROGRAM_BYTES: usize = 1 << 20;

/// A description may have 256 entries in all. Fields beyond these are still checked when they are read.
const MAX_DESCRIBED_FIELDS: usize = 200;

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Cel {
    arguments: Arguments,
}

impl Cel {
    fn compile<'a>(&'a self, hook: &str, arena: &'a Arena) -> Result<Program<'a>> {
        let source = arena.alloc_str(&self.arguments.expression(hook)?);
        let params = Value::from_json(self.arguments.params(), arena).map_err(|error| format!("params: {error}"))?;
        let results: &[Type] = if hook == FILTER { &[Type::Bool] } else { &[Type::Int, Type::Uint, Type::Double] };
        let program = Program::compile(source, &environment::with_params(params, arena), results, arena);
        Ok(program.map_err(|error| format!("{hook}: {error}"))?)
    }
}

impl Describer for Cel {
    fn describe(&self, description: &Description) {
        description.arguments(include_str!("arguments.schema.json"));
        if !self.arguments.may_filter() {
            description.omit_hook(FILTER);
        }
        if self.arguments.has(FILTER) && !self.arguments.has(SCORE) {
            description.omit_hook(SCORE);
        }

        let arena = Arena::new();
        let mut pointers = Vec::new();
        // `validate` reports an expression that does not compile.
        for program in self.arguments.hooks().filter_map(|hook| self.compile(hook, &arena).ok()) {
            for pointer in program.constant_paths(environment::NODE).iter().flat_map(|path| pointer::of_node(path)) {
                // Every policy may read labels, and a rule may name more of them than a description can hold.
                if !pointer.starts_with("/metadata/labels") && !pointers.contains(&pointer) {
                    pointers.push(pointer);
                }
            }
        }
        pointers.iter().take(MAX_DESCRIBED_FIELDS).for_each(|pointer| description.needs_node_field(pointer));
    }
}

impl Validator for Cel {
    fn validate(&self) -> Result {
        self.arguments.check()?;
        self.arguments.hooks().try_for_each(|hook| self.derive(hook).map(drop))
    }
}

impl Deriver for Cel {
    fn derive(&self, hook: &str) -> Result<Vec<u8>> {
        let program = self.compile(hook, &Arena::new())?.to_bytes();
        if program.len() > MAX_PROGRAM_BYTES {
            return Err(format!("{hook}: with the params that it uses, it compiles to more than 1 MiB").into());
        }
        Ok(program)
    }
}

impl Predicate for Cel {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let arena = Arena::new();
        let rule = Rule::load(FILTER, pod, &arena)?;
        // A rejection that borrows its reason is not copied or compared for each node.
        let reason = self.arguments.reason()?;
        verdicts.check(nodes, |node| {
            rule.decide(node, Ok(()), |value, reads| match value {
                Value::Bool(true) => Ok(Ok(())),
                Value::Bool(false) => {
                    let rejection = Rejection::new(reason).detail(|| reads.to_string());
                    Ok(Err(if reads.include_requested() { rejection.preemption_may_help() } else { rejection }))
                }
                other => Err(format!("the result must be a bool, and is {other}")),
            })
        });
        rule.finish()
    }
}

impl Scorer for Cel {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        rows_are_independent();
        let arena = Arena::new();
        let rule = Rule::load(SCORE, pod, &arena)?;
        let scores = nodes.scores(|node| rule.decide(node, 0, |value, _| to_score(value)));
        rule.finish().map(|()| scores)
    }
}

/// A double is rounded before its range is checked, so that 100.00000000000001 is not a failure.
fn to_score(value: Value) -> std::result::Result<i64, String> {
    let score = match value {
        Value::Int(score) => Some(score),
        Value::Uint(score) => score.try_into().ok(),
        Value::Double(score) => score.is_finite().then(|| score.round() as i64),
        _ => None,
    };
    let score = score.filter(|score| (0..=MAX_SCORE).contains(score));
    score.ok_or_else(|| format!("the result must be a number from 0 to {MAX_SCORE}, and is {value}"))
}

export!(Cel: Predicate, Scorer, Validator, Describer, Deriver);
