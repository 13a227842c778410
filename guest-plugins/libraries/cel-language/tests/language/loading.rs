//! What is refused when an expression is compiled, and how the message points at it.

use cel_language::{Arena, Program, Type};

use crate::{assert_true, assert_values, compile, refusal, run};

#[test]
fn a_message_gives_the_line_the_column_and_the_piece() {
    assert_eq!(
        refusal("true &&\n  'é' == device.drivre"),
        "line 2, column 17, in `device.drivre`: device has no field 'drivre'; did you mean 'driver'?"
    );
    assert_eq!(refusal("size([1]"), "line 1, column 9, in `([1]`: expected `)`, but the expression ends");
    assert_eq!(
        run("1 +\n device.attributes.gpu['memory']").0.unwrap_err(),
        "line 2, column 23, in `device.attributes.gpu['memory']`: no such key 'memory'"
    );
}

#[test]
fn a_message_stays_short_and_on_one_line() {
    let long = "é".repeat(1500);
    for source in [format!("'''{long}\n''' +\n 1 + '{long}'"), format!("quantity('{long}\\n')"), "x".repeat(9000)] {
        let message = refusal(&source);
        assert!(message.len() < 500 && !message.contains('\n'), "{message}");
    }
}

#[test]
fn mistakes_are_named() {
    let cases = [
        (" // nothing", "the expression is empty"),
        ("device.driver = 'a'", "did you mean `==`?"),
        ("true and false", "did you mean `&&`?"),
        ("'abc", "no closing '"),
        (r"'a'.matches('\d')", "use a raw string"),
        ("device.free('memory') > 4Gi", "in `4Gi`: a number cannot have a unit"),
        ("9223372036854775808", "out of range"),
        ("devise.driver", "unknown variable 'devise'; did you mean 'device'?"),
        ("[1].all(x, true) && x", "unknown variable 'x'; the variables are device, params"),
        ("'a'.startswith('b')", "unknown function 'startswith'; did you mean 'startsWith'?"),
        ("sets.contain([], [])", "did you mean 'sets.contains'?"),
        ("'a'.startsWith()", "string.startsWith() is not defined; there is string.startsWith(string)"),
        ("device.free(1)", "there is device.free(string)"),
        ("device.labels.free('a')", "there is device.free(string)"),
        ("[1].all(true)", "write all(x, condition) or all(x, y, condition)"),
        ("[1].map(1, 2)", "expected the name of a new variable"),
        ("[1].all(x, x)", "expected bool, found int"),
        ("'a'.all(x, true)", "expected a list or a map, found string"),
        ("has(device.labels['a'])", "write 'key' in a"),
        ("1 + 'a'", "int + string is not defined"),
        ("device.free('memory') * 0.5", "int * double is not defined; convert with"),
        ("device.labels['a'] == params.count", "string == int is not defined"),
        ("device.labels['a'] != null", "test for a field with has(a.b)"),
        ("device.labels[?'a'] == 'b'", "take the value of an optional with orValue()"),
        ("device.labels[?'a'].orValue(0)", "the optional holds string, but its default is int"),
        ("quantity('1') < quantity('2')", "use compareTo()"),
        ("device.parts.name", "list(Part) has no field 'name'"),
        ("device.labels[0]", "cannot be indexed by int"),
        ("device.driver.matches('[a')", "column 23, in `'[a'`: '[a' is not a regular expression"),
        ("device.driver.matches(params.bad)", "'(' is not a regular expression"),
        ("quantity('4GB')", "'4GB' is not a quantity"),
        ("quantity(8)", "quantity(int) is not defined; there is quantity(string)"),
        ("device.labels.example.com/zone == 'a'", "write labels['example.com/zone']"),
        ("device.labels.node-role.kubernetes.io/gpu.size()", "write labels['node-role.kubernetes.io/gpu']"),
        ("device.labels.?my-key.orValue('')", "write labels[?'my-key']"),
        ("has(device.labels.app.name)", "write labels['app.name']"),
        ("semver('v1.2')", "semver(text, true) takes it"),
        ("duration('1d')", "is not a duration"),
        ("params.cuont", "no such key 'cuont'; did you mean 'count'?"),
    ];
    for (source, part) in cases {
        let message = refusal(source);
        assert!(message.contains(part), "{source}: {message}");
    }
}

#[test]
fn what_may_be_right_is_accepted() {
    assert_true(&[
        "!has(device.parts[0].later)",
        "{'a': 'b'}.a.size() == 1 && {'a': 'b'}.a. size () == 1 && {'a': 4}.a/2 == 2 && {'a': 'b'}.a//c.d\n == 'b'",
        "params.key != null && !(null == params.count) && (params.unset == null || params.unset > 1)",
        "!has(params.absent) || params.absent > 1",
        "(has(params.absent) ? params.absent.x : 1) == 1",
        "!(isQuantity(params.bad) && sign(quantity(params.bad)) > 0)",
        "type(params.count) == string ? params.count.startsWith('8') : params.count == 8",
        "device.extra.one == 1 || 1 / 0 == 1",
    ]);
}

#[test]
fn a_result_is_refused_only_if_it_cannot_have_the_wanted_type() {
    let arena = Arena::new();
    let message = |source| compile(source, &[Type::Int, Type::Double], &arena).err().map(|error| error.to_string());
    assert_eq!(message("device.extra.text"), None);
    assert_eq!(message("device.driver == '' ? 1 : 0.5"), None);
    assert_eq!(
        message("device.driver").unwrap(),
        "line 1, column 1, in `device.driver`: the result must be int or double, and is string"
    );
}

#[test]
fn every_kind_of_constant_survives_the_bytes() {
    assert_values(&[
        (
            "[null, true, -1, 1u, 0.5, 'a', b'b', int, optional.of({1: []})]",
            "[null, true, -1, 1u, 0.5, 'a', b'b', int, optional.of({1: []})]",
        ),
        (
            "[duration('1s'), timestamp(1), quantity('1m')]",
            "[duration('1s'), timestamp('1970-01-01T00:00:01Z'), quantity('1e-3')]",
        ),
        (
            "[semver('1.2.3-a'), ip('::1'), url('/a'), format.uri()]",
            "[semver('1.2.3-a'), ip('::1'), url('/a'), format.uri()]",
        ),
        ("cel.bind(m, device.attributes.gpu.model, m in params.prices ? params.prices[m] : 0)", "3"),
    ]);
}

#[test]
fn a_program_holds_folded_values_and_only_the_params_that_it_uses() {
    let arena = Arena::new();
    let code = |source: &'static str| compile(source, &[], &arena).unwrap().to_bytes().len() - source.len();
    assert_eq!(code("quantity('1Ki').asInteger() * params.count + size([1, 2])"), code("1"));
    assert_eq!(code("has(params.absent) && device.driver == params.absent"), code("false"));
}

#[test]
fn bytes_that_are_cut_short_are_refused() {
    let arena = Arena::new();
    let bytes = compile("device.parts.all(p, p.name in ['a', 'b'])", &[], &arena).unwrap().to_bytes();
    for length in 0..bytes.len() {
        assert!(Program::from_bytes(&bytes[..length], &arena).is_err(), "{length}");
    }
}
