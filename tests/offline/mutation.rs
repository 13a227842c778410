//! Seeded damage to text and JSON. `WASCHED_FUZZ=100` makes every test that uses [`rounds`] try 100 times as much.

#![allow(dead_code, reason = "each test binary that includes this file uses a part of it")]

use fastrand::Rng;
use serde_json::{Value, json};

const NUMBERS: [&str; 20] = [
    "0",
    "1",
    "-1",
    "007",
    "0.001",
    "1.5",
    "100",
    "101",
    "256",
    "65536",
    "2147483647",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "9223372036854775808",
    "-9223372036854775808",
    "18446744073709551615",
    "1e18",
    "1e-9",
    "1e308",
];
const WORDS: [&str; 12] = ["Ei", "Gi", "m", "null", "true", "..", "~0", "~1", "%2e", "\\u0000", "[]", "{}"];
const MARKS: &str = "aeZ019 \t\n\0\x1b\"'\\/,.:;=@#?&*+-_!|<>[]{}éß\u{202e}１🦀";

/// Runs `body` once for each of `count` seeds, and names the seed with which it fails.
pub fn rounds(count: u64, mut body: impl FnMut(&mut Rng)) {
    struct Seed(u64);
    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("the seed was {}", self.0);
            }
        }
    }
    let factor = std::env::var("WASCHED_FUZZ").map_or(1, |text| text.parse().expect("WASCHED_FUZZ is a whole number"));
    (0..count * factor).map(Seed).for_each(|seed| body(&mut Rng::with_seed(seed.0)));
}

pub fn pick<'a, T>(rng: &mut Rng, options: &'a [T]) -> &'a T {
    &options[rng.usize(..options.len())]
}

/// Up to `most` things.
pub fn some<T>(rng: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..=most)).map(|_| make(rng)).collect()
}

/// The text after one edit, or now and then several.
pub fn damaged(rng: &mut Rng, text: &str) -> String {
    let mut chars: Vec<char> = text.chars().collect();
    loop {
        let start = rng.usize(..=chars.len());
        let end = (start + rng.usize(..12)).min(chars.len());
        let (place, new): (_, Vec<char>) = match rng.u8(..7) {
            0 => (start..end, Vec::new()),
            1 => (start..start, chars[start..end].repeat(*pick(rng, &[1, 1, 2, 30]))),
            2 => (start..start, pick(rng, &WORDS).chars().collect()),
            3 | 4 => (start..end.min(start + rng.usize(..2)), vec![*pick(rng, &Vec::from_iter(MARKS.chars()))]),
            _ => {
                let mut everywhere = (start..chars.len()).chain(0..start);
                let first = everywhere.find(|&at| chars[at].is_ascii_digit()).unwrap_or(start);
                let digits = chars[first..].iter().take_while(|c| c.is_ascii_digit()).count();
                (first..first + digits, pick(rng, &NUMBERS).chars().collect())
            }
        };
        chars.splice(place, new);
        if rng.u8(..4) > 0 {
            return String::from_iter(chars);
        }
    }
}

/// Changes one value at any depth, or inside JSON that a string holds. Most changes keep its type.
pub fn damage(rng: &mut Rng, root: &mut Value) {
    let mut at = rng.usize(..size(root));
    let value = nth(root, &mut at).expect("it has that many values");
    match value {
        _ if rng.u8(..10) == 0 => *value = pick(rng, &[json!(null), json!(""), json!(0), json!([]), json!({})]).clone(),
        Value::String(text) => match serde_json::from_str::<Value>(text) {
            Ok(mut inner) if inner.is_array() && rng.u8(..5) > 0 => {
                damage(rng, &mut inner);
                *text = inner.to_string();
            }
            _ => *text = damaged(rng, text),
        },
        Value::Array(items) if !items.is_empty() => match (rng.usize(..items.len()), *pick(rng, &[0, 1, 1, 70])) {
            (at, 0) => drop(items.remove(at)),
            (at, copies) => items.extend(vec![items[at].clone(); copies]),
        },
        Value::Object(members) if !members.is_empty() => {
            let key = rng.choice(members.keys()).unwrap().clone();
            let member = members.remove(&key).unwrap();
            members.extend(rng.bool().then(|| (damaged(rng, &key), member)));
        }
        Value::Bool(flag) => *flag = !*flag,
        _ => *value = pick(rng, &NUMBERS).parse().unwrap_or_default(),
    }
}

fn size(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.values().map(size).sum(),
        _ => 0,
    }
}

fn nth<'a>(value: &'a mut Value, at: &mut usize) -> Option<&'a mut Value> {
    let Some(rest) = at.checked_sub(1) else { return Some(value) };
    *at = rest;
    match value {
        Value::Array(items) => items.iter_mut().find_map(|item| nth(item, at)),
        Value::Object(members) => members.values_mut().find_map(|member| nth(member, at)),
        _ => None,
    }
}
