//! What Kubernetes lets pass, and only a strict environment does not.

use cel_language::{Arena, Environment, Program, Value};

use crate::{Device, assert_true, environment};

fn compile_strictly<'a>(source: &'a str, arena: &'a Arena) -> Result<Vec<u8>, String> {
    let strict = Environment { strict: true, ..environment(arena) };
    Program::compile(source, &strict, &[], arena).map(|program| program.to_bytes()).map_err(|error| error.to_string())
}

#[track_caller]
fn holds_strictly(source: &str) -> Result<bool, String> {
    let arena = Arena::new();
    let bytes = compile_strictly(source, &arena).unwrap();
    let result = Program::from_bytes(&bytes, &arena).unwrap().evaluate(&mut Device::new(&arena), &arena);
    result.map(|value| matches!(value, Value::Bool(true))).map_err(|error| error.to_string())
}

#[test]
fn a_comparison_with_null_or_a_near_miss_is_refused() {
    let cases = [
        ("device.labels[?'a'] != null", "test it with .hasValue()"),
        ("!(null == device.?driver)", "test it with .hasValue()"),
        ("params.?absent != null", "test it with .hasValue()"),
        ("device.labels[?'a'] != params.unset", "test it with .hasValue()"),
        ("!(device.labels[?'a'] in [null])", "test it with .hasValue()"),
        ("quantity(device.extra.text) != null", "a Quantity is never null"),
        ("!has(device.parts[0].prots)", "Part has no field 'prots'; did you mean 'ports'?"),
    ];
    for (source, part) in cases {
        assert_true(&[source]);
        let message = compile_strictly(source, &Arena::new()).expect_err(source);
        assert!(message.contains(part), "{source}: {message}");
    }
}

#[test]
fn an_optional_that_meets_a_plain_value_fails_the_evaluation() {
    let sources = [
        "device.?driver != device.extra.text",
        "device.extra.text != device.labels[?'a']",
        "device.labels[?'a'] != dyn(null)",
        "!(device.?driver in ['gpu.example.com', 1])",
        "[device.?driver] != [device.extra.text]",
        "!sets.intersects([device.?driver], device.extra.list)",
        "!(device.?driver in device.extra)",
        "!device.extra[?device.?driver].hasValue()",
        "optional.of(1) != dyn(1)",
    ];
    for source in sources {
        assert_true(&[source]);
        let message = holds_strictly(source).expect_err(source);
        assert!(message.contains("take the value of an optional with orValue()"), "{source}: {message}");
    }
}

#[test]
fn what_is_sound_stays() {
    let sources = [
        "device.?driver != device.labels[?'a'] && device.labels[?'a'] == optional.none()",
        "params.unset == null && params.key != null && device.extra.one != null",
        "!has(device.parts[0].later)",
    ];
    for source in sources {
        assert_eq!(holds_strictly(source), Ok(true), "{source}");
    }
}
