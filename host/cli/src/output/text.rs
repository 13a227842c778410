//! Formats numbers for people, and makes untrusted text safe to print.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Write;

/// Whether the character can move the cursor, start an escape sequence or reorder the text that follows.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with control characters spelt out so that a terminal shows them rather than obeys them.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if is_unsafe(character) { escaped.extend(character.escape_default()) } else { escaped.push(character) }
    }
    escaped.into()
}

/// Escapes the control characters that JSON lets stand in a string.
pub(super) fn printable_json(json: String) -> String {
    let is_left_raw = |character| character != '\n' && is_unsafe(character);
    if !json.contains(is_left_raw) {
        return json;
    }
    json.chars().fold(String::new(), |mut escaped, character| {
        let _ = if is_left_raw(character) {
            write!(escaped, "\\u{:04x}", character as u32)
        } else {
            escaped.write_char(character)
        };
        escaped
    })
}

/// Formats a number with its noun, such as `1 pod` or `3 pods`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `shop/web-0`, or `shop/web-0 and 2 more`.
fn and_more(first: &str, others: usize) -> String {
    if others == 0 { first.to_owned() } else { format!("{first} and {others} more") }
}

/// The first name, and how many more there are.
pub fn first_of(names: &[String]) -> String {
    names.split_first().map(|(first, others)| and_more(first, others.len())).unwrap_or_default()
}

/// Groups names by their message, commonest message first. Each group is named like `shop/web-0 and 2 more`.
pub fn by_message<'a>(named: impl Iterator<Item = (String, &'a str)>) -> Vec<(String, &'a str)> {
    let mut groups: Vec<(String, usize, &str)> = Vec::new();
    let mut positions = HashMap::new();
    for (name, message) in named {
        let position = *positions.entry(message).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, others, _)) => *others += 1,
            None => groups.push((name, 0, message)),
        }
    }
    groups.sort_by_key(|(_, others, _)| Reverse(*others));
    groups.into_iter().map(|(first, others, message)| (and_more(&first, others), message)).collect()
}

/// An amount of a resource, given in millicores for `cpu` and in whole units otherwise.
pub fn amount(resource: &str, amount: i64) -> String {
    let rounded =
        |value: f64, places: usize| format!("{value:.places$}").trim_end_matches('0').trim_end_matches('.').to_owned();
    if resource == "cpu" {
        return rounded(amount as f64 / 1000.0, if amount < 100_000 { 3 } else { 1 });
    }
    let is_bytes = matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-");
    let unit =
        [(50, "Pi"), (40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")].into_iter().find(|(bits, _)| amount >= 1 << bits);
    match unit {
        Some((bits, suffix)) if is_bytes => rounded(amount as f64 / (1_i64 << bits) as f64, 1) + suffix,
        _ => amount.to_string(),
    }
}

/// A share, from 0 to 1, as a percentage.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Formats seconds since 1970 in RFC 3339, as Kubernetes does.
pub fn time(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap_or_default().to_string()
}

/// Joins the lines, each made [`printable`] and ended with a line break.
pub fn paragraph(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("{}\n", printable(&line))).collect()
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("{:.0} µs", seconds * 1e6),
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_shown_in_their_usual_units() {
        for (resource, value, shown) in [
            ("cpu", 0, "0"),
            ("cpu", 250, "0.25"),
            ("cpu", 100_000, "100"),
            ("memory", 3 << 29, "1.5Gi"),
            ("memory", 100 << 20, "100Mi"),
            ("memory", 900, "900"),
            ("nvidia.com/gpu", 2048, "2048"),
        ] {
            assert_eq!(amount(resource, value), shown);
        }
    }

    #[test]
    fn control_characters_are_spelt_out_and_json_keeps_its_meaning() {
        let text = "é\u{1b}[2J\n\u{9b}\u{202e}";
        assert_eq!(printable(text), r"é\u{1b}[2J\n\u{9b}\u{202e}");
        let json = printable_json(serde_json::to_string(text).unwrap());
        assert!(!json.contains(is_unsafe));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
