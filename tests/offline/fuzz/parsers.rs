//! Our small parsers, each against a slow and plain statement of what it should do.

use fastrand::Rng;
use serde_json::{Value, json};
use wasched_cluster::quantity::Quantity;
use wasched_cluster::{Labels, Object, Selector};
use wasched_policies::Reference;

use crate::mutation::{damage, damaged, pick, rounds, some};

#[test]
fn a_quantity_is_its_digits_times_its_suffix_rounded_up() {
    let suffixes: [(&str, u128, i32); 9] = [
        ("", 1, 0),
        ("n", 1, -9),
        ("m", 1, -3),
        ("k", 1, 3),
        ("E", 1, 18),
        ("e-12", 1, -12),
        ("E+2", 1, 2),
        ("Ki", 1 << 10, 0),
        ("Ei", 1 << 60, 0),
    ];
    rounds(5000, |rng| {
        let digits = u128::from(rng.u64(..) >> rng.u32(7..64));
        let places = rng.usize(..20);
        let &(suffix, factor, power) = pick(rng, &suffixes);
        let mut text = format!("{digits:0places$}");
        let sign = *pick(rng, &[1, 1, -1]);
        text.insert(text.len() - places, '.');
        let text = format!("{}{text}{suffix}", if sign < 0 { "-" } else { "" });
        let shift = power - places as i32;
        let whole = match u32::try_from(shift) {
            Ok(shift) => (digits * factor).saturating_mul(10_u128.pow(shift)),
            Err(_) => (digits * factor).div_ceil(10_u128.pow(shift.unsigned_abs())),
        };
        assert_eq!(text.parse::<Quantity>().unwrap().value(), sign * whole.min(i64::MAX as u128) as i64, "{text}");

        let text = damaged(rng, &text);
        if let Ok(quantity) = text.parse::<Quantity>() {
            assert!(text.chars().all(|c| c.is_ascii_digit() || "+-.eEinumkKMGTP".contains(c)), "{text:?}");
            assert_eq!(quantity.scaled(rng.u8(..)).signum(), quantity.value().signum(), "{text}");
        }
    });
}

/// What the contract says that a pointer leads to.
fn follow(value: &Value, segments: &[&str]) -> Option<Value> {
    let Some((&segment, rest)) = segments.split_first() else { return Some(value.clone()).filter(|it| !it.is_null()) };
    match value {
        Value::Array(items) if segment == "*" => {
            let found: Vec<_> = items.iter().map(|item| follow(item, rest)).collect();
            found.iter().any(Option::is_some).then(|| json!(found))
        }
        Value::Array(items) => follow(items.iter().zip(0..).find(|(_, at)| at.to_string() == segment)?.0, rest),
        other => follow(other.get(segment)?, rest),
    }
}

#[test]
fn a_pointer_reads_what_the_contract_says() {
    const KEYS: [&str; 14] = ["", "*", "0", "1", "01", "+1", "-", "a", "b/c", "~1", "\"\\\n", "é", "name", "nodeName"];
    fn tree(rng: &mut Rng, depth: u8) -> Value {
        match rng.u8(..if depth == 0 { 4 } else { 9 }) {
            0 => pick(rng, &[json!(null), json!(true), json!(-1), json!(u64::MAX), json!(0.1), json!(1e300)]).clone(),
            1..4 => json!(pick(rng, &["null", "[1]", "\"a\"", "\\u0041", "\0", "🦀", "a"])),
            4..6 => some(rng, 3, |rng| tree(rng, depth - 1)).into(),
            _ => some(rng, 6, |rng| (*pick(rng, &KEYS), tree(rng, depth - 1))).into_iter().collect(),
        }
    }
    let mut found = 0;
    rounds(500, |rng| {
        let labels = Value::from_iter(some(rng, 4, |rng| (*pick(rng, &KEYS), *pick(rng, &KEYS))));
        let metadata = json!({"name": "w", "labels": labels, "annotations": labels});
        let json = json!({"apiVersion": "x.io/v1", "kind": "Widget", "metadata": metadata, "spec": tree(rng, 3)});
        let object = Object::from_json(json).unwrap();
        // This has lost its null members.
        let json = object.to_json();
        for _ in 0..50 {
            let starts: [&[&str]; 5] =
                [&["spec"], &["spec"], &["metadata"], &["metadata", "labels"], &["metadata", "annotations"]];
            let segments = [pick(rng, &starts).to_vec(), some(rng, 3, |rng| *pick(rng, &KEYS))].concat();
            let pointer: String =
                segments.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
            let expected = follow(&json, &segments).map(|it| it.as_str().map_or_else(|| it.to_string(), String::from));
            assert_eq!(object.field(&pointer).as_deref(), expected.as_deref(), "{pointer:?} in {json}");
            found += usize::from(expected.is_some() && segments.len() > 2);

            let pointer = damaged(rng, &pointer);
            assert!(object.field(&pointer).is_none() || pointer.starts_with('/'), "{pointer:?}");
        }
    });
    assert!(found > 300, "{found}");
}

/// Whether a selector matches, or `None` if it is not one that the API server could have stored.
fn selects(selector: &Value, labels: &Value) -> Option<bool> {
    let mut all = true;
    for (key, value) in selector.as_object()?.get("matchLabels").unwrap_or(&json!({})).as_object()? {
        all &= labels[key] == value.as_str()?;
    }
    for expression in selector.get("matchExpressions").unwrap_or(&json!([])).as_array()? {
        let own = &labels[expression["key"].as_str()?];
        let values: Vec<String> =
            serde_json::from_value(expression.get("values").unwrap_or(&json!([])).clone()).ok()?;
        all &= match expression["operator"].as_str()? {
            "In" => values.iter().any(|value| own == value),
            "NotIn" => values.iter().all(|value| own != value),
            "Exists" => !own.is_null(),
            "DoesNotExist" => own.is_null(),
            _ => return None,
        };
    }
    Some(all)
}

#[test]
fn a_selector_is_refused_or_matches_as_it_is_written() {
    let word = |rng: &mut Rng| *pick(rng, &["a", "b", ""]);
    let map = |rng: &mut Rng, most| Value::from_iter(some(rng, most, |rng| (word(rng), word(rng))));
    rounds(2000, |rng| {
        let expressions = some(rng, 2, |rng| {
            let operator = pick(rng, &["In", "NotIn", "Exists", "DoesNotExist"]);
            json!({"key": word(rng), "operator": operator, "values": some(rng, 2, word)})
        });
        let mut selector = json!({"matchLabels": map(rng, 1), "matchExpressions": expressions});
        let mut labels = map(rng, 3);
        if rng.bool() {
            let part = *pick(rng, &["matchLabels", "matchExpressions"]);
            damage(rng, &mut selector[part]);
        }
        for padding in 0..*pick(rng, &[0, 0, 31, 70]) {
            labels[format!("{}{padding}", word(rng))] = "a".into();
        }
        let typed: Labels = serde_json::from_value(labels.clone()).unwrap();
        let actual = serde_json::from_value::<Selector>(selector.clone()).ok().map(|it| it.matches(&typed));
        assert_eq!(actual, selects(&selector, &labels), "{selector} and {labels}");
    });
}

#[test]
fn an_accepted_reference_means_the_same_to_a_url_parser() {
    let pinned = format!("oci://r.example:5000/team/a_b-c:v1.0@sha256:{}", "0a".repeat(32));
    let mut accepted = 0;
    rounds(20_000, |rng| {
        let sound = *pick(rng, &[&pinned, "localhost/a", "oci://127.0.0.1:1/a.b:c"]);
        let text = damaged(rng, sound);
        let Ok(reference) = text.parse::<Reference>() else { return };
        accepted += 1;
        let text = text.strip_prefix("oci://").unwrap_or(&text);
        assert_eq!(reference.to_string(), format!("oci://{text}"));
        // An administrator's list of registries is matched against the text, and requests go where the URL leads.
        let url = reqwest::Url::parse(&format!("https://{text}")).map(String::from);
        assert_eq!(url, Ok(format!("https://{}", text.replacen(":443/", "/", 1))));
    });
    assert!(accepted > 2000, "{accepted}");
}
