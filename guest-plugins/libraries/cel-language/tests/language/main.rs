//! Expressions, from their text through bytes to their values, over a variable that is shaped like a device.

mod limits;
mod loading;
mod reading;
mod semantics;
mod strictness;

use cel_language::{Absence, Arena, Environment, Error, Field, Function, Program, Shape, Type, Value, Variables};

const DEVICE: &str = r#"{
    "driver": "gpu.example.com",
    "attributes": {"gpu": {"model": "a100", "cores": 108, "shared": false}},
    "parts": [{"name": "p0", "ports": [80], "limits": {"tags": {"a": "b"}}}, {"name": "p1"}],
    "extra": {"list": [10, 20], "grid": [{"a": 1}], "one": 1, "text": "1", "pattern": "("}
}"#;

const PARAMS: &str = r#"{"key": "gpu", "count": 8, "whole": 2.0, "half": 0.5, "bad": "(", "unset": null,
    "prices": {"a100": 3}}"#;

const fn field(name: &'static str, ty: Type<'static>) -> Field<'static> {
    let absence = if matches!(ty, Type::List(_) | Type::Map(..)) { Absence::Zero } else { Absence::Missing };
    Field { name, ty, absence }
}

const STRING_MAP: Type = Type::Map(&Type::String, &Type::String);
const LIMITS: Type = Type::Object(&Shape { name: "Limits", closed: false, fields: &[field("tags", STRING_MAP)] });
const PART: Type = Type::Object(&Shape {
    name: "Part",
    closed: false,
    fields: &[field("name", Type::String), field("ports", Type::List(&Type::Int)), field("limits", LIMITS)],
});
const DEVICE_TYPE: Type = Type::Object(&Shape {
    name: "device",
    closed: true,
    fields: &[
        field("driver", Type::String),
        field("attributes", Type::Map(&Type::String, &Type::Map(&Type::String, &Type::Dyn))),
        field("labels", STRING_MAP),
        field("parts", Type::List(&PART)),
        field("extra", Type::Dyn),
    ],
});

/// Serves `DEVICE`, and notes each path that it is asked for.
struct Device<'a> {
    value: Value<'a>,
    reads: Vec<String>,
}

impl<'a> Device<'a> {
    fn new(arena: &'a Arena) -> Self {
        Self { value: Value::from_json(DEVICE, arena).unwrap(), reads: Vec::new() }
    }
}

impl<'a> Variables<'a> for Device<'a> {
    fn read(&mut self, _: usize, path: &[&str]) -> Result<Option<Value<'a>>, String> {
        self.reads.push(path.join("/"));
        Ok(path.iter().try_fold(self.value, |value, key| value.get(Value::String(key))))
    }

    fn call(&mut self, _: usize, arguments: &[Value<'a>]) -> Result<Value<'a>, String> {
        match arguments {
            [Value::String("memory")] => Ok(Value::Int(80)),
            _ => Err("no such capacity".into()),
        }
    }
}

fn environment(arena: &Arena) -> Environment<'_> {
    Environment {
        variables: &[("device", DEVICE_TYPE)],
        constants: arena.alloc([("params", Value::from_json(PARAMS, arena).unwrap())]),
        functions: &[Function { receiver: Some(0), name: "free", parameters: &[Type::String], result: Type::Int }],
        strict: false,
    }
}

fn compile<'a>(source: &'a str, results: &[Type], arena: &'a Arena) -> Result<Program<'a>, Error> {
    Program::compile(source, &environment(arena), results, arena)
}

/// The value or the error of an expression that compiles, and the paths that it read.
#[track_caller]
fn run(source: &str) -> (Result<String, String>, Vec<String>) {
    let arena = Arena::new();
    let bytes = compile(source, &[], &arena).unwrap_or_else(|error| panic!("{source}: {error}")).to_bytes();
    let mut device = Device::new(&arena);
    let result = Program::from_bytes(&bytes, &arena).unwrap().evaluate(&mut device, &arena);
    (result.map(|value| value.to_string()).map_err(|error| error.to_string()), device.reads)
}

#[track_caller]
fn refusal(source: &str) -> String {
    compile(source, &[], &Arena::new()).err().unwrap_or_else(|| panic!("{source} compiles")).to_string()
}

/// Each case is an expression, and its value as it displays.
#[track_caller]
fn assert_values(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(run(source).0.as_deref(), Ok(*expected), "{source}");
    }
}

#[track_caller]
fn assert_true(sources: &[&str]) {
    sources.iter().for_each(|source| assert_values(&[(source, "true")]));
}

/// Each case is an expression that compiles, and a part of the error that it ends in.
#[track_caller]
fn assert_failures(cases: &[(&str, &str)]) {
    for (source, part) in cases {
        let error = run(source).0.expect_err(source);
        assert!(error.contains(part), "{source}: {error}");
    }
}
