//! Reads and checks the policy's `args`.
//!
//! Any map deserializes. If deserializing failed, the host would get no description, and would treat even a rule that
//! only scores as a filter that holds pods.

use std::collections::BTreeMap;

use cel_language::misspelled;
use serde::Deserialize;
use serde_json::value::RawValue;
use wasched_sdk::Result;

pub const FILTER: &str = "filter";
pub const SCORE: &str = "score";
const REASON: &str = "reason";
const PARAMS: &str = "params";

const KEYS: [&str; 4] = [FILTER, REASON, SCORE, PARAMS];

const DEFAULT_REASON: &str = "node(s) didn't match the policy's filter expression";

/// To YAML, an unquoted `!has(a.b)` is a tag without a value, which arrives as null or as an empty string.
const QUOTING_HINT: &str = "; in YAML, quote an expression that starts with `!`, or put it after `|`";

/// Each value stays JSON until it is needed, so a call just skips over the expressions and `params`.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Arguments(BTreeMap<String, Box<RawValue>>);

impl Arguments {
    fn json(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.get())
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The hooks that have an expression, whether or not it is valid.
    pub fn hooks(&self) -> impl Iterator<Item = &'static str> {
        [FILTER, SCORE].into_iter().filter(|hook| self.has(hook))
    }

    /// The source of a hook's expression. A bool or a number, as in `filter: true`, counts as an expression too.
    pub fn expression(&self, hook: &str) -> Result<String> {
        match self.json(hook).ok_or("the hook has no expression")? {
            "null" | "\"\"" => Err(format!("{hook}: the expression is empty{QUOTING_HINT}").into()),
            json if json.starts_with(['[', '{']) => {
                Err(format!("{hook}: it must be a string; in YAML, quote an expression that starts with `[` or `{{`")
                    .into())
            }
            json => Ok(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())),
        }
    }

    pub fn reason(&self) -> Result<&'static str> {
        let Some(json) = self.json(REASON) else { return Ok(DEFAULT_REASON) };
        let text: String = serde_json::from_str(json).map_err(|_| "reason: it must be a string")?;
        // Leaking the text is harmless, since the instance ends with the call.
        match text.leak().trim() {
            "" => Err("reason: it must not be empty".into()),
            reason => Ok(reason),
        }
    }

    /// The argument `params`, as JSON.
    pub fn params(&self) -> &str {
        self.json(PARAMS).unwrap_or("{}")
    }

    /// The keys that are not arguments, each with its JSON.
    fn unknown(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.get())).filter(|(key, _)| !KEYS.contains(key))
    }

    /// Whether the author may have meant to filter. If so, the policy has to hold its pods while it is refused.
    pub fn may_filter(&self) -> bool {
        let may_be_filter = |(key, json): (&str, &str)| match misspelled(key, &mut KEYS.into_iter()) {
            Some(FILTER | REASON) => true,
            Some(PARAMS) if json.starts_with('{') => false,
            _ => json != "{}" && !json.starts_with(|first: char| first == '-' || first.is_ascii_digit()),
        };
        self.has(FILTER) || !self.has(SCORE) || self.unknown().any(may_be_filter)
    }

    /// Checks everything but the expressions.
    pub fn check(&self) -> Result {
        if let Some((key, _)) = self.unknown().next() {
            let hint = match misspelled(key, &mut KEYS.into_iter()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("the fields are {}", KEYS.join(", ")),
            };
            return Err(format!("unknown field `{key}`; {hint}").into());
        }
        if self.hooks().next().is_none() {
            return Err("at least one of `filter` and `score` is required".into());
        }
        if !self.params().starts_with('{') {
            return Err("params: it must be a map".into());
        }
        self.reason().map(drop)
    }
}
