//! Builds the "did you mean" hints that end the message about an unknown name.

use crate::Value;

/// Longer names get no suggestion, which bounds the work.
const MAX_NAME_BYTES: usize = 64;

/// The most names that a message lists.
const MAX_LISTED: usize = 6;

/// Beyond this many edits, a long name may well be that of another field.
const MAX_SLIPS: usize = 2;

/// Suggests the known name that is closest to `name`, if a typo could explain the difference.
pub fn closest(name: &str, known: &mut dyn Iterator<Item = &str>) -> Option<String> {
    nearest(name, known, usize::MAX).map(|best| format!("; did you mean {}?", Value::String(best)))
}

/// The known name that `name` is almost certainly meant to be: they differ in case, or by a letter or two.
pub fn misspelled<'k>(name: &str, known: &mut dyn Iterator<Item = &'k str>) -> Option<&'k str> {
    nearest(name, known, MAX_SLIPS)
}

fn nearest<'k>(name: &str, known: &mut dyn Iterator<Item = &'k str>, most_edits: usize) -> Option<&'k str> {
    let tolerance = most_edits.min(1 + name.len() / 6);
    let candidates =
        known.filter(|known| name.len() <= MAX_NAME_BYTES && known.len().abs_diff(name.len()) <= tolerance);
    let (edits, best) = candidates.map(|known| (distance(name.as_bytes(), known.as_bytes()), known)).min()?;
    (edits <= tolerance && edits < name.len()).then_some(best)
}

/// Lists the known names, if there are few.
pub fn listing(plural: &str, known: &[&str]) -> String {
    let is_short = (1..=MAX_LISTED).contains(&known.len()) && known.iter().all(|name| name.len() <= MAX_NAME_BYTES);
    if is_short { format!("; the {plural} are {}", known.join(", ")) } else { String::new() }
}

/// The label key that `text` starts with: with its dots, dashes and slash, and without a method after it.
pub fn qualified_key(text: &str) -> &str {
    let length = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"._-/".contains(byte)).count();
    let before_comment = text[..length].split("//").next().unwrap_or_default();
    let key = before_comment.trim_end_matches(['.', '-', '/']);
    let rest = text[key.len()..].trim_start();
    let may_be_call = rest.starts_with('(') || rest.starts_with("//");
    key.rsplit_once('.').filter(|_| may_be_call).map_or(key, |(receiver, _)| receiver)
}

/// How many letters must be added, dropped, changed or swapped with a neighbour, ignoring case.
fn distance(left: &[u8], right: &[u8]) -> usize {
    let width = right.len() + 1;
    let same = |i: usize, j: usize| left[i - 1].eq_ignore_ascii_case(&right[j - 1]);
    let mut table = vec![0; (left.len() + 1) * width];
    for i in 0..=left.len() {
        for j in 0..=right.len() {
            let mut edits = i.max(j);
            if i > 0 && j > 0 {
                let changed = table[(i - 1) * width + j - 1] + usize::from(!same(i, j));
                edits = changed.min(table[(i - 1) * width + j] + 1).min(table[i * width + j - 1] + 1);
            }
            if i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j) {
                edits = edits.min(table[(i - 2) * width + j - 2] + 1);
            }
            table[i * width + j] = edits;
        }
    }
    table[table.len() - 1]
}
