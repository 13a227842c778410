//! No expression takes unbounded stack, time or memory, and none panics.

use cel_language::{Arena, MAX_DEPTH, MAX_SOURCE_BYTES, Program, Value};

use crate::{Device, assert_failures, assert_true, compile, refusal, run};

#[test]
fn an_expression_may_have_ten_kibibytes() {
    let longest = format!("'{}' != ''", "a".repeat(MAX_SOURCE_BYTES - 8));
    assert_true(&[&longest]);
    assert_eq!(refusal(&format!("{longest} ")), "the expression has 10241 bytes, and the limit is 10240");
}

#[test]
fn nesting_is_limited_and_chains_of_logic_are_not() {
    let shapes = [("(", ")"), ("[", "]"), ("dyn(", ")"), ("", " + 1"), ("false ? 0 : ", ""), ("[1].map(x, ", ")")];
    for (before, after) in shapes {
        let nested = |depth| format!("{}1{}", before.repeat(depth), after.repeat(depth));
        assert!(run(&nested(MAX_DEPTH - 2)).0.is_ok(), "{before}{after}");
        for depth in [MAX_DEPTH, 800] {
            assert!(refusal(&nested(depth)).ends_with("nested more than 48 deep"), "{before}{after}");
        }
    }
    assert_true(&[&format!("{}device.extra.one == 1", "device.extra.one == 0 || ".repeat(400))]);
}

#[test]
fn a_bound_value_counts_towards_the_nesting_where_it_is_used() {
    let chain = " + 1".repeat(30);
    let source = format!("cel.bind(a, device.extra.one{chain}, a{chain})");
    assert!(refusal(&source).ends_with("nested more than 48 deep"));
}

#[test]
fn values_that_nest_without_bound_are_errors() {
    let deep = format!("[1]{}", ".map(x, [[[[[[[[x]]]]]]]])".repeat(30));
    assert_failures(&[(&format!("{deep} == {deep}"), "nested more than"), (&format!("'%s'.format({deep})"), "nested")]);
    assert!(run(&deep).0.unwrap().ends_with("[[[..."));
    let json = format!("{}{}", "[".repeat(33), "]".repeat(33));
    assert!(Value::from_json(&json, &Arena::new()).unwrap_err().to_string().contains("nested more than 32 deep"));
}

#[test]
fn runaway_work_is_stopped_and_no_operator_absorbs_that() {
    let doubled = |start: &str, step: &str| format!("[{start}]{}", format!(".map(x, {step})").repeat(40));
    let sources = [
        "lists.range(9223372036854775807)".to_owned(),
        "lists.range(2000).all(a, lists.range(2000).all(b, true)) || device.driver != ''".to_owned(),
        "lists.range(5000).distinct()".to_owned(),
        doubled("'ab'", "x + x"),
        doubled("b'ab'", "x + x"),
        doubled("[1]", "x + x"),
        doubled("'ab'", "x.replace('', x)"),
        doubled("'ab'", "'%s%s'.format([x, x])"),
        doubled("1", "[x, x]") + ".flatten(99)",
        doubled("1", "[x, x]") + ".all(x, x == x)",
    ];
    sources.iter().for_each(|source| assert_failures(&[(source, "costs more than 1000000 steps")]));
    assert_true(&["lists.range(300).all(a, lists.range(300).all(b, a + b >= 0))"]);
}

/// Joins pieces of expressions at random, from a fixed seed.
#[test]
fn arbitrary_expressions_end_in_a_value_or_a_one_line_error() {
    #[rustfmt::skip]
    const OPERANDS: &[&str] = &[
        "0", "-1", "3", "9223372036854775807", "-9223372036854775808", "2u", "1e308", "''", "'é%.2fé'", r"'[\\é{'",
        "'1.5e-9'", "'1h'", "'//é:/%4'", "'é-'", "b'a'", "null", "true", "[]", "[1, 'a']", "{'a': [2]}", "device",
        "device.extra", "params", "x", "quantity('1e99')", "timestamp(1)", "duration('-2562047h')", "optional.none()",
        "format.dns1123LabelPrefix()", "format.uuid()",
    ];
    #[rustfmt::skip]
    const FORMS: &[&str] = &[
        "@ + @", "@ - @", "@ * @", "@ % @", "-@", "@ < @", "@ == @", "@ in @", "@ || @", "@ ? @ : @", "@[@]", "@[?@]",
        "@.a", "has(@.a)", "[?@, @]", "{@: @}", "@.map(x, @)", "@.sortBy(x, @)", "@.transformMapEntry(x, y, @)",
        "cel.bind(x, @, @)", "@.orValue(@)", "@.optMap(x, @)", "@.substring(@, @)", "@.lastIndexOf(@, @)",
        "@.charAt(@)", "@.split(@, @)", "@.format([@])", "@.findAll(@)", "@.slice(@, @)", "@.flatten(@)", "@.sum()",
        "@.add(@)", "@.getDate(@)", "@.validate(@)", "quantity(@)", "duration(@)", "timestamp(@)", "semver(@, true)",
        "url(@)", "cidr(@)", "string(@)", "int(@)", "@ @", "(@", "@.",
    ];
    fn generate(depth: usize, pick: &mut impl FnMut(usize) -> usize) -> String {
        if depth == 0 || pick(4) == 0 {
            return OPERANDS[pick(OPERANDS.len())].to_owned();
        }
        let mut pieces = FORMS[pick(FORMS.len())].split('@');
        let first = pieces.next().unwrap().to_owned();
        pieces
            .fold(first, |text, piece| format!("{text}{}({}){piece}", ["dyn", ""][pick(2)], generate(depth - 1, pick)))
    }

    let mut state: u64 = 15;
    let mut pick = |count: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % count
    };
    let mut evaluated = 0;
    for round in 0..30_000 {
        let source = generate(1 + round % 3, &mut pick);
        let arena = Arena::new();
        let outcome = compile(&source, &[], &arena).and_then(|program| {
            evaluated += 1;
            let loaded = Program::from_bytes(arena.alloc_slice_copy(&program.to_bytes()), &arena).unwrap();
            loaded.evaluate(&mut Device::new(&arena), &arena)
        });
        if let Err(message) = outcome.map_err(|error| error.to_string()) {
            assert!(message.starts_with("line 1, column ") && !message.contains("damaged"), "{source}: {message}");
        }
    }
    assert!(evaluated > 10_000, "{evaluated}");
}
