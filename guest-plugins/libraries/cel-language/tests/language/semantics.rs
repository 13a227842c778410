//! What operators, macros and functions compute.

use crate::{assert_failures, assert_true, assert_values};

#[test]
fn literals_and_precedence() {
    assert_values(&[
        ("2 + 3 * 4 - 10 / 3 % 2", "13"),
        ("-9223372036854775808", "-9223372036854775808"),
        ("[0xffu, .5, 2e3, 1e20, null,]", "[255u, 0.5, 2000.0, 1e+20, null]"),
        (r#"'\x41\101\u00e9\n' + r'\d' + """a"b""" // the end"#, r#"'AAé\n\\da"b'"#),
        (r"b'\xff' + b'é'", r"b'\xff\xc3\xa9'"),
        ("{'b': 1, 2: 2, true: 3}", "{true: 3, 2: 2, 'b': 1}"),
        ("false ? 1 : true || false && false ? 2 : 3", "2"),
        ("{'a-b': 1}.`a-b`", "1"),
    ]);
}

#[test]
fn arithmetic_fails_where_it_would_wrap() {
    assert_failures(&[
        ("9223372036854775807 + 1", "overflow"),
        ("-9223372036854775808 / -1", "overflow"),
        ("1u - 2u", "overflow"),
        ("7 % 0", "division by zero"),
        ("int(1e19)", "overflow"),
        ("uint(-1)", "overflow"),
        ("device.extra.one + 1.0", "int + double is not defined"),
    ]);
    assert_values(&[("[-7 / 2, -7 % 2, int(-2.9), 1.0 / 0.0]", "[-3, -1, -2, +Inf]")]);
}

#[test]
fn numbers_compare_across_types_and_nothing_else_does() {
    assert_true(&[
        "1 == 1.0 && 1u == 1 && 2 > 1.5 && -1 < 0u && 9223372036854775807 < 9223372036854775808u",
        "[1, {'a': 2u}] == [1.0, {'a': 2}] && 2.0 in [1, 2] && {1: 'a'}[1u] == 'a'",
        "device.extra.text != 1 && device.extra.one != '1'",
        "double('NaN') != double('NaN')",
        "type(params.whole) == int && type(params.half) == double && type(duration('1s')) == google.protobuf.Duration",
    ]);
    assert_failures(&[("device.extra.text < 2", "'1' and 2 cannot be ordered")]);
}

#[test]
fn a_decisive_term_absorbs_an_error_on_either_side() {
    assert_true(&[
        "device.extra.none || device.extra.one == 1",
        "!(device.extra.none && device.extra.one == 2)",
        "[0, 1].exists(x, 1 / x == 1)",
        "![0, 2].all(x, 1 / x == 1)",
    ]);
    assert_failures(&[
        ("device.extra.none || device.extra.one == 2", "no such key 'none'"),
        ("[0, 1].all(x, 1 / x == 1)", "division by zero"),
        ("[1, 0].exists_one(x, 1 / x == 1)", "division by zero"),
        ("device.extra.one ? 1 : 2", "expected a bool, found 1"),
    ]);
}

#[test]
fn comprehensions() {
    assert_values(&[
        ("[1, 2, 3].map(x, x != 2, x * x)", "[1, 9]"),
        ("{'b': 1, 'a': 2}.filter(key, key != 'c')", "['a', 'b']"),
        ("[[1, 2].exists_one(x, x > 1), [1, 2].existsOne(i, x, x > i)]", "[true, false]"),
        ("['a', 'b'].transformList(i, x, x + string(i))", "['a0', 'b1']"),
        ("{'a': 1, 'b': 2}.transformMap(k, v, v > 1, -v)", "{'b': -2}"),
        ("['a', 'b'].transformMapEntry(i, x, {x: i})", "{'a': 0, 'b': 1}"),
        ("['ccc', 'b', 'aa', 'a'].sortBy(x, size(x))", "['b', 'a', 'aa', 'ccc']"),
        ("[1, 2].map(x, [10].map(x, x + 1)[0] + x)", "[12, 13]"),
        // The bound value is first used within another loop, and must not disturb that one's variable.
        ("cel.bind(sum, [5, 6].map(y, y).sum(), [1, 2].map(x, sum + x))", "[12, 13]"),
    ]);
    assert_failures(&[("[1, 1].transformMapEntry(i, x, {x: i})", "the key 1 is repeated")]);
}

#[test]
fn optionals() {
    assert_values(&[
        ("{'a': {'b': 1}}.?a.b", "optional.of(1)"),
        ("{'a': {'b': 1}}.?c.b.orValue(7)", "7"),
        ("[1][?3].or([2][?0]).value()", "2"),
        ("optional.of(1).orValue(1 / 0)", "1"),
        ("optional.of(2).optMap(x, x * 2).optFlatMap(x, {4: 'four'}[?x])", "optional.of('four')"),
        ("[?optional.none(), ?optional.ofNonZeroValue(''), ?[3, 4].last()]", "[4]"),
        ("{?'a': optional.none(), ?'b': [5].first()}", "{'b': 5}"),
        ("[optional.of(1), optional.none()].unwrapOpt()", "[1]"),
    ]);
    assert_failures(&[("optional.none().value()", "has no value")]);
}

#[test]
fn strings_count_characters() {
    assert_values(&[
        ("[size('héé'), 'héé'.indexOf('é', 2), 'héé'.lastIndexOf('é'), 'héé'.lastIndexOf('é', 1)]", "[3, 2, 2, 1]"),
        ("['ab'.indexOf('b', 9), 'ab'.indexOf('c')]", "[-1, -1]"),
        ("['héé'.charAt(1), 'héé'.charAt(3), 'héllo'.substring(1, 3)]", "['é', '', 'él']"),
        ("'a,b,c'.split(',', 2) + 'xéz'.split('', 2) + 'a'.split(',', 0)", "['a', 'b,c', 'x', 'éz']"),
        ("[' Aé '.trim().upperAscii(), 'aaa'.replace('a', 'b', 2), 'ab'.replace('', '-')].join('|')", "'Aé|bba|-a-b-'"),
        ("'%s has %d, %.1f%% or %x'.format(['a', 3, 1234.56, 255])", "'a has 3, 1,234.6% or ff'"),
        ("'%s %e'.format([['a', 1.5, {1: null}], 0.05])", r#"'["a", 1.500000, {1:null}] 5.000000×10⁻⁰²'"#),
        (r"strings.quote('a\tb')", r#"'"a\\tb"'"#),
        ("[string(100000.0), string(1000000.0), string(0.00001)]", "['100000', '1e+06', '1e-05']"),
    ]);
    assert_failures(&[("'ab'.substring(1, 3)", "out of range"), ("'%d'.format(['a'])", "cannot format 'a'")]);
}

#[test]
fn patterns_have_the_syntax_of_re2() {
    assert_values(&[
        (r"'a1 b22 c333'.findAll(r'\d+', 2) + ['x'.find('y')]", "['1', '22', '']"),
        (r"'a-b.c d'.find(r'[\w-.]+')", "'a-b.c'"),
        (r"'x[&<{a.'.find(r'[[&&]+\<{\Qa.\E')", "'[&<{a.'"),
        (r"'b]aa,'.findAll(r'[]b]+|[[:alpha:]]{2}|[+--]')", "['b]', 'aa', ',']"),
    ]);
    assert_true(&["'ABC'.matches('(?i)b') && !matches('abc', '^b')"]);
    assert_failures(&[("'a'.matches(device.extra.pattern)", "'(' is not a regular expression")]);
}

#[test]
fn lists_and_sets() {
    assert_values(&[
        ("[[3, 1, 2].min(), [1, 2.5].max(), [1, 2].sum(), [0.5].filter(x, false).sum()]", "[1, 2.5, 3, 0.0]"),
        ("[[1, 2, 1].indexOf(1), [1, 2, 1].lastIndexOf(1), [1].indexOf(2)]", "[0, 2, -1]"),
        ("[3, 1, 3, 2].distinct().sort().reverse().slice(0, 2)", "[3, 2]"),
        ("[[1, [2]], 3].flatten() + [[[4]]].flatten(2) + lists.range(2)", "[1, [2], 3, 4, 0, 1]"),
    ]);
    assert_true(&[
        "[1, 1, 2].isSorted() && !['b', 'a'].isSorted()",
        "sets.contains([1, 2], [2]) && !sets.contains([2], [1, 2]) && sets.contains([], [])",
        "sets.equivalent([1, 1, 2], [2, 1]) && sets.intersects([1, 2], [2, 3]) && !sets.intersects([1], [])",
    ]);
    assert_failures(&[
        ("[].min()", "empty list"),
        ("[1, 2.0].sum()", "cannot be added"),
        ("[1, 'a'].sort()", "cannot be ordered"),
        ("[1.0, double('NaN')].sort()", "cannot be ordered"),
        ("[1][1]", "index 1 is out of range for a list of 1"),
        ("[1].slice(1, 0)", "no slice"),
    ]);
}

#[test]
fn quantities_are_exact() {
    assert_values(&[
        (
            "['1.5Gi', '2k', '1e3', '1000m', '-1Ki'].map(q, quantity(q).asInteger())",
            "[1610612736, 2000, 1000, 1, -1024]",
        ),
        ("quantity('250m').add(1).sub(quantity('0.5')).asApproximateFloat()", "0.75"),
        ("['1', '1Ki', '.5', '1K', '1 ', '', '1e'].filter(q, isQuantity(q))", "['1', '1Ki', '.5']"),
    ]);
    assert_true(&[
        "quantity('1Ki') == quantity('1024') && quantity(string(params.count)) == quantity('8')",
        "quantity('1e-30000') == quantity('1n') && quantity('9Ei').asInteger() == 9223372036854775807",
        "quantity('1E').add(quantity('1n')).isGreaterThan(quantity('1E'))",
        "quantity('1e999').compareTo(quantity('1n')) == 1 && quantity('-1e999').isLessThan(quantity('0'))",
        "sign(quantity('-1m')) == -1 && !quantity('1m').isInteger() && !quantity('10E').isInteger()",
    ]);
    assert_failures(&[("quantity('1m').asInteger()", "is not an int"), ("quantity(device.driver)", "not a quantity")]);
}

#[test]
fn versions_are_ordered_by_precedence() {
    assert_true(&[
        "cel.bind(all, ['1.0.0-2', '1.0.0-10', '1.0.0-a', '1.0.0-a.1', '1.0.0-a.b', '1.0.0', '1.2.0', '1.10.0'],
            all.all(i, a, all.all(j, b, semver(a).compareTo(semver(b)) == (i < j ? -1 : i > j ? 1 : 0))))",
        "semver('1.2.3+a') == semver('1.2.3+b') && semver('v01.2', true) == semver('1.2.0')",
        "semver('v1.34.3-gke.100', true).minor() == 34",
        "!['v1.2.3', '1.2', '01.2.3', '1.2.3-01', '1.2.3-', '1.2.3.4'].exists(v, isSemver(v))",
        "!isSemver('1-a', true)",
    ]);
}

#[test]
fn times() {
    assert_values(&[
        ("timestamp('2024-02-28T23:00:00.5-02:00') + duration('24h')", "timestamp('2024-03-01T01:00:00.5Z')"),
        ("timestamp('1970-01-01T00:00:00Z') - timestamp('1969-12-31T22:29:59.5Z')", "duration('5400.5s')"),
        (
            "[timestamp('2024-12-31T23:30:00Z')].map(t, [t.getDayOfYear(), t.getDayOfWeek(), t.getFullYear('+00:30')])",
            "[[365, 2, 2025]]",
        ),
        ("[duration('-1.5h').getMinutes(), int(timestamp('0001-01-01T00:00:00Z'))]", "[-90, -62135596800]"),
    ]);
    assert_failures(&[
        ("timestamp('9999-12-31T23:59:59Z') + duration('1s')", "overflow"),
        ("timestamp(0).getHours('Europe/Paris')", "is not 'UTC' or an offset"),
    ]);
}

#[test]
fn urls_addresses_and_formats() {
    assert_values(&[
        (
            "[url('HTTP://u@[2001:db8::1]:80/a b#f')]
                .map(u, [u.getScheme(), u.getHostname(), u.getPort(), u.getEscapedPath()])",
            "[['http', '2001:db8::1', '80', '/a%20b']]",
        ),
        ("url('/p?k=1&j=a+b%21&k=2').getQuery()", "{'j': ['a b!'], 'k': ['1', '2']}"),
        ("[string(cidr('10.1.2.3/8').masked()), string(cidr('2001:DB8::1/0').ip())]", "['10.0.0.0/8', '2001:db8::1']"),
        ("format.dns1035Label().validate('1a')", "optional.of(['does not have the format dns1035Label'])"),
    ]);
    assert_true(&[
        "!['a/b', '', 'http://a b/', 'http://a:b/', '/%zz'].exists(u, isURL(u))",
        "!['01.2.3.4', 'fe80::1%eth0', '::ffff:1.2.3.4'].exists(a, isIP(a)) && !isCIDR('10.0.0.0/33')",
        "cidr('10.0.0.0/8').containsIP('10.9.9.9') && !cidr('0.0.0.0/0').containsIP(ip('::1'))",
        "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/16').containsCIDR('10.0.0.0/8')",
        "ip('10.0.0.1').isGlobalUnicast() && ip('fe80::1').isLinkLocalUnicast()",
        "ip('ff02::1').isLinkLocalMulticast()",
        "!format.qualifiedName().validate('example.com/A_b').hasValue() && !format.named('other').hasValue()",
        "format.named('date').value().validate('2023-02-29').hasValue()",
        "!format.dns1123LabelPrefix().validate('web-').hasValue() && format.dns1123Label().validate('web-').hasValue()",
    ]);
}
