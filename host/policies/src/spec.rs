//! Parses a policy's spec. Parsing goes on after an invalid field, so that one message can list every problem.

use serde::Deserialize;
use wasched_cluster::quantity::Quantity;
use wasched_cluster::{Key, Selector};
use wasched_engine::{FailurePolicy, MAX_WEIGHT};
use wasched_manifests::Problem;
use wasched_sandbox::Budget;

use crate::field::Field;
use crate::object::{Declared, Spec};
use crate::oci::is_digest;
use crate::pod_selector;
use crate::problems::Problems;
use crate::source::{Source, object_key};

/// The greatest budget of a cluster policy. It allows a call about a minute, during which nothing else is scheduled.
pub const MAX_FUEL: u64 = 100_000_000_000;
/// A name is part of the prefix of a tenant's annotations, which must stay a valid key.
const MAX_NAME_BYTES: usize = 63;
/// Arguments are copied into every call.
const MAX_ARGS_BYTES: usize = 256 << 10;
const FIELDS: [&str; 10] =
    ["source", "digest", "pullSecret", "args", "podSelector", "weight", "mode", "failurePolicy", "kinds", "budget"];

/// The well-formed fields of a spec. They are checked against the settings even if other fields are invalid.
pub struct PartialSpec<'a> {
    pub source: Option<Source>,
    pub pull_secret: Option<Key>,
    pub weight: Option<u32>,
    pub kinds: Vec<(Field<'a>, String)>,
    pub fuel: Option<u64>,
    pub memory: Option<usize>,
    digest: Option<String>,
    args: String,
    selector: Option<Selector>,
    mode: Option<Mode>,
    on_failure: Option<OnFailure>,
}

#[derive(Deserialize, PartialEq)]
enum Mode {
    Enforce,
    Shadow,
}

#[derive(Deserialize)]
enum OnFailure {
    Fail,
    Ignore,
}

/// Parses the spec. The error lists every invalid field.
pub fn read_spec(declared: &Declared) -> Result<Spec, Problem> {
    let mut problems = Problems::default();
    PartialSpec::read(declared, &mut problems).finish(problems)
}

impl<'a> PartialSpec<'a> {
    pub fn read(declared: &'a Declared, problems: &mut Problems) -> Self {
        check_name_and_keys(declared, problems);
        let spec = Field::root(&declared.body).get("spec");
        let source = spec.get("source").optional::<String>(problems).and_then(|_| problems.ok(declared.source()));
        let digest = read_digest(&spec.get("digest"), source.as_ref(), problems);
        let namespace = declared.id.namespace.as_deref();
        let pull_secret = read_pull_secret(&spec.get("pullSecret"), source.as_ref(), namespace, problems);
        let args = read_args(&spec.get("args"), problems);
        let selector = pod_selector::read(&spec.get("podSelector"), problems);
        let weight = spec.get("weight").number(1, MAX_WEIGHT, problems);
        let mode = spec.get("mode").optional(problems);
        let on_failure = spec.get("failurePolicy").optional(problems);
        let kinds = spec.get("kinds").kinds(problems);
        let (fuel, memory) = read_budget(&spec.get("budget"), problems);
        Self { source, pull_secret, weight, kinds, fuel, memory, digest, args, selector, mode, on_failure }
    }

    /// Returns the spec if `problems` is empty. Pass the list that [`Self::read`] filled, with any additions.
    pub fn finish(self, problems: Problems) -> Result<Spec, Problem> {
        problems.finish()?;
        Ok(Spec {
            source: self.source.expect("a source that is missing or wrong is a problem"),
            digest: self.digest,
            pull_secret: self.pull_secret,
            args: self.args,
            selector: self.selector.expect("a selector that cannot be read is a problem"),
            weight: self.weight.unwrap_or(1),
            shadow: self.mode == Some(Mode::Shadow),
            on_failure: self.on_failure.map(|written| match written {
                OnFailure::Fail => FailurePolicy::Fail,
                OnFailure::Ignore => FailurePolicy::Ignore,
            }),
            kinds: self.kinds.into_iter().map(|(_, kind)| kind).collect(),
            fuel: self.fuel,
            memory: self.memory,
        })
    }
}

/// Checks the name's length, and reports unknown and missing fields. A misspelt field is not also reported as missing.
fn check_name_and_keys(declared: &Declared, problems: &mut Problems) {
    if declared.id.name.len() > MAX_NAME_BYTES {
        problems.add(Problem::at("metadata.name", format!("must be at most {MAX_NAME_BYTES} characters")));
    }
    let body = Field::root(&declared.body);
    let spec = body.get("spec");
    let misspelt = body.check_keys(&["apiVersion", "kind", "spec"], problems);
    if spec.is_given() {
        let misspelt = spec.check_keys(&FIELDS, problems);
        let source = spec.get("source");
        if spec.value.is_object() && !source.is_given() && !misspelt.contains(&"source") {
            problems.add(source.problem("is required"));
        }
    } else if !misspelt.contains(&"spec") {
        problems.add(spec.problem("is required"));
    }
}

fn read_digest(field: &Field<'_>, source: Option<&Source>, problems: &mut Problems) -> Option<String> {
    if !field.is_given() && matches!(source, Some(Source::Https(_))) {
        problems.add(field.problem("is required for an https source; `sha256sum` prints it"));
    }
    let digest: String = field.optional(problems)?;
    problems.ok(match source {
        _ if !is_digest(&digest) => Err(field.invalid("must be sha256: and 64 hexadecimal digits")),
        Some(Source::Builtin(_)) => {
            Err(field.problem("must be left out for a built-in plugin, which changes with wasched"))
        }
        _ => Ok(digest),
    })
}

fn read_pull_secret(
    field: &Field<'_>,
    source: Option<&Source>,
    namespace: Option<&str>,
    problems: &mut Problems,
) -> Option<Key> {
    let text: String = field.optional(problems)?;
    let form = if namespace.is_some() { "a Secret's name" } else { "written as NAMESPACE/NAME" };
    problems.ok(match source {
        None | Some(Source::Oci(_)) => {
            object_key(&text, namespace).ok_or_else(|| field.invalid(format!("must be {form}")))
        }
        Some(_) => Err(field.problem("is only for an oci:// source")),
    })
}

fn read_args(field: &Field<'_>, problems: &mut Problems) -> String {
    let args = if field.is_given() { field.value.to_string() } else { "{}".to_owned() };
    if field.is_given() && !field.value.is_object() {
        problems.add(field.invalid("must be a map"));
    } else if args.len() > MAX_ARGS_BYTES {
        problems.add(field.problem(format!("must be at most {} KiB of JSON", MAX_ARGS_BYTES >> 10)));
    }
    args
}

/// Reads a budget, and returns its fuel and its memory.
pub fn read_budget(budget: &Field<'_>, problems: &mut Problems) -> (Option<u64>, Option<usize>) {
    if budget.is_given() {
        budget.check_keys(&["fuel", "memory"], problems);
    }
    let mut amount = |name: &str, max: u64, max_text: &str| {
        let field = budget.get(name);
        let written = field.optional::<Quantity>(problems)?.value();
        let in_range = u64::try_from(written).ok().filter(|amount| (1..=max).contains(amount));
        let rule = format!("must be more than 0 and at most {max_text}");
        problems.ok(in_range.ok_or_else(|| Problem::invalid(field.path, written, rule)))
    };
    let fuel = amount("fuel", MAX_FUEL, "100G");
    let memory = amount("memory", Budget::MAX_MEMORY as u64, &format!("{}Mi", Budget::MAX_MEMORY >> 20));
    (fuel, memory.map(|bytes| bytes as usize))
}
