//! Validates arguments against a schema, within a fixed number of steps.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::text::brief;

/// A step takes some 50 ns. The largest object that the API server stores takes under half of these.
const MAX_STEPS: usize = 4_000_000;
/// Formatting a mismatch takes about as long as this many steps, besides the text that it quotes.
const MISMATCH_STEPS: usize = 16;
/// Through `$ref`, a schema can nest without end.
const MAX_DEPTH: usize = 128;
/// About as many as fit in a line of a message.
const MAX_MISMATCHES: usize = 16;

/// The error lists what is wrong, and each part starts with its field. `schema` must have passed `schema::parse`.
pub fn check(schema: &Value, args: &Value) -> Result<(), String> {
    match (Checker { root: schema, steps_left: MAX_STEPS, is_in_alternative: false }).check(schema, args, 0) {
        Ok(()) => Ok(()),
        Err(Stop::TooManySteps) => Err("checking them against its schema takes too many steps".into()),
        Err(Stop::Mismatches(all)) => Err(all.iter().map(Mismatch::words).collect::<Vec<_>>().join("; also ")),
    }
}

/// The schema that a `$ref` names: the whole, or one of its definitions.
pub fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    let pointer = reference.as_str()?.strip_prefix('#')?;
    let definition = pointer.strip_prefix("/$defs/").or(pointer.strip_prefix("/definitions/"));
    root.pointer(pointer).filter(|_| pointer.is_empty() || definition.is_some_and(|name| !name.contains('/')))
}

/// Why a check did not pass.
enum Stop {
    /// Never empty.
    Mismatches(Vec<Mismatch>),
    TooManySteps,
}

struct Mismatch {
    /// The path to the value, innermost segment first, each as `.key` or `[index]`.
    path: Vec<String>,
    /// The value, if it is a scalar.
    found: Option<String>,
    rule: String,
}

impl Mismatch {
    fn words(&self) -> String {
        let Self { path, found, rule } = self;
        let field: String = path.iter().rev().map(String::as_str).collect();
        let field = if field.is_empty() { "args" } else { field.strip_prefix('.').unwrap_or(&field) };
        found.as_ref().map_or_else(|| format!("{field}: {rule}"), |found| format!("{field} is {found}: {rule}"))
    }
}

impl Stop {
    fn within(mut self, segment: impl Fn() -> String) -> Self {
        if let Self::Mismatches(all) = &mut self {
            all.iter_mut().for_each(|mismatch| mismatch.path.push(segment()));
        }
        self
    }

    fn if_any(mismatches: Vec<Mismatch>) -> Result<(), Self> {
        if mismatches.is_empty() { Ok(()) } else { Err(Self::Mismatches(mismatches)) }
    }
}

struct Checker<'a> {
    root: &'a Value,
    steps_left: usize,
    /// Set inside `anyOf` and `oneOf`. Valid arguments also mismatch some alternatives there, so checking stops at the
    /// first mismatch and builds no full list.
    is_in_alternative: bool,
}

impl Checker<'_> {
    fn check(&mut self, schema: &Value, value: &Value, depth: usize) -> Result<(), Stop> {
        self.spend(if depth > MAX_DEPTH { usize::MAX } else { 1 + schema.as_object().map_or(0, Map::len) })?;
        match schema {
            Value::Bool(false) => return self.refuse(value, "is not allowed".into()),
            Value::Object(_) => {}
            _ => return Ok(()),
        }
        self.check_type(schema, value)?;
        self.check_choices(schema, value)?;
        self.check_bounds(schema, value)?;
        match value {
            Value::Object(members) => self.check_members(schema, members, depth + 1)?,
            Value::Array(items) => self.check_items(schema, items, depth + 1)?,
            _ => {}
        }
        self.spend(text_steps(schema["$ref"].as_str().unwrap_or_default()))?;
        for other in resolve(self.root, &schema["$ref"]).into_iter().chain(list(&schema["allOf"])) {
            self.check(other, value, depth + 1)?;
        }
        self.check_alternatives(list(&schema["anyOf"]), false, value, depth + 1)?;
        self.check_alternatives(list(&schema["oneOf"]), true, value, depth + 1)
    }

    fn check_type(&mut self, schema: &Value, value: &Value) -> Result<(), Stop> {
        let Some(written) = schema.get("type") else { return Ok(()) };
        let types = written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice);
        self.spend(types.len())?;
        let forms = || types.iter().map(|name| form(name.as_str().unwrap_or_default(), value));
        if forms().any(|(fits, _)| fits) {
            return Ok(());
        }
        self.refuse(value, format!("must be {}", forms().map(|(_, words)| words).collect::<Vec<_>>().join(" or ")))
    }

    fn check_choices(&mut self, schema: &Value, value: &Value) -> Result<(), Stop> {
        if let Some(only) = schema.get("const")
            && self.canonical(only)? != self.canonical(value)?
        {
            return self.refuse(value, format!("must be {}", brief(&only.to_string())));
        }
        let Some(choices) = schema.get("enum") else { return Ok(()) };
        let wanted = self.canonical(value)?;
        for choice in list(choices) {
            if self.canonical(choice)? == wanted {
                return Ok(());
            }
        }
        self.refuse(value, format!("must be one of {}", brief(&choices.to_string())))
    }

    fn check_bounds(&mut self, schema: &Value, value: &Value) -> Result<(), Stop> {
        let (amount, verb, unit, [least, most]) = match value {
            Value::Number(number) => (number.as_f64().unwrap_or_default(), "be", "", ["minimum", "maximum"]),
            Value::Array(items) => (items.len() as f64, "have", " item(s)", ["minItems", "maxItems"]),
            Value::String(text) => {
                self.spend(text_steps(text))?;
                (text.chars().count() as f64, "have", " character(s)", ["minLength", "maxLength"])
            }
            _ => return Ok(()),
        };
        let breaks = |keyword: &str, holds: fn(&f64, &f64) -> bool| {
            schema.get(keyword).filter(|bound| bound.as_f64().is_some_and(|bound| !holds(&amount, &bound)))
        };
        let broken = [
            (breaks(least, f64::ge), "at least"),
            (breaks(most, f64::le), "at most"),
            (breaks("exclusiveMinimum", f64::gt).filter(|_| value.is_number()), "more than"),
            (breaks("exclusiveMaximum", f64::lt).filter(|_| value.is_number()), "less than"),
        ];
        match broken.into_iter().find_map(|(bound, words)| Some((bound?, words))) {
            Some((bound, words)) => self.refuse(value, format!("must {verb} {words} {bound}{unit}")),
            None => Ok(()),
        }
    }

    fn check_members(&mut self, schema: &Value, members: &Map<String, Value>, depth: usize) -> Result<(), Stop> {
        let properties = &schema["properties"];
        let mut mismatches = Vec::new();
        for (key, member) in members {
            self.spend(text_steps(key))?;
            let checked = match (properties.get(key), &schema["additionalProperties"]) {
                (None, Value::Bool(false)) => {
                    let hint = self.most_similar(key, properties)?.map(|known| format!("; did you mean {known:?}?"));
                    self.refuse_absent(format!("no such argument{}", hint.unwrap_or_default()))
                }
                (Some(own), _) | (None, own) => self.check(own, member, depth),
            };
            self.gather(&mut mismatches, checked.map_err(|stop| stop.within(|| format!(".{}", brief(key)))))?;
        }
        for key in list(&schema["required"]).iter().filter_map(Value::as_str) {
            self.spend(text_steps(key))?;
            if !members.contains_key(key) {
                let missing = self.refuse_absent("is required".into());
                self.gather(&mut mismatches, missing.map_err(|stop| stop.within(|| format!(".{}", brief(key)))))?;
            }
        }
        Stop::if_any(mismatches)
    }

    fn check_items(&mut self, schema: &Value, items: &[Value], depth: usize) -> Result<(), Stop> {
        let mut seen = HashSet::new();
        let mut mismatches = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let own = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
            let checked = self.check(own, item, depth).map_err(|stop| stop.within(|| format!("[{index}]")));
            self.gather(&mut mismatches, checked)?;
            if schema["uniqueItems"] == true && !seen.insert(self.canonical(item)?) {
                let repeated = self.refuse_absent(format!("must not hold {} twice", brief(&item.to_string())));
                self.gather(&mut mismatches, repeated)?;
            }
        }
        Stop::if_any(mismatches)
    }

    /// Adds the mismatches of a member or item to those of its siblings. It returns an error once the remaining
    /// siblings need not be checked.
    fn gather(&self, mismatches: &mut Vec<Mismatch>, checked: Result<(), Stop>) -> Result<(), Stop> {
        match checked {
            Ok(()) => return Ok(()),
            Err(Stop::TooManySteps) if mismatches.is_empty() => return Err(Stop::TooManySteps),
            Err(Stop::TooManySteps) => {}
            Err(Stop::Mismatches(more)) => {
                mismatches.extend(more);
                if !self.is_in_alternative && mismatches.len() < MAX_MISMATCHES {
                    return Ok(());
                }
            }
        }
        mismatches.truncate(MAX_MISMATCHES);
        Err(Stop::Mismatches(std::mem::take(mismatches)))
    }

    fn check_alternatives(
        &mut self,
        forms: &[Value],
        is_exclusive: bool,
        value: &Value,
        depth: usize,
    ) -> Result<(), Stop> {
        let mut mismatches = Vec::new();
        for form in forms {
            let was_in_alternative = std::mem::replace(&mut self.is_in_alternative, true);
            let checked = self.check(form, value, depth);
            self.is_in_alternative = was_in_alternative;
            match checked {
                Ok(()) => {}
                Err(Stop::Mismatches(mut only)) => mismatches.push(only.swap_remove(0)),
                Err(Stop::TooManySteps) => return Err(Stop::TooManySteps),
            }
        }
        match forms.len() - mismatches.len() {
            0 => {}
            2.. if is_exclusive => {
                return self.refuse(value, "fits more than one of the forms that are allowed".into());
            }
            _ => return Ok(()),
        }
        // The form that got furthest into the value is most likely the one that was meant.
        let Some(furthest) = mismatches.iter().map(|mismatch| mismatch.path.len()).max() else { return Ok(()) };
        mismatches.retain(|mismatch| mismatch.path.len() == furthest);
        if furthest > 0 {
            return Err(Stop::Mismatches(vec![mismatches.swap_remove(0)]));
        }
        let rules: Vec<String> = mismatches.iter().take(8).map(|mismatch| brief(&mismatch.rule)).collect();
        self.refuse(value, rules.join(", or "))
    }

    /// A text that is the same for equal values, such as 1 and 1.0.
    fn canonical(&mut self, value: &Value) -> Result<String, Stop> {
        let text = match value {
            Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
            Value::Array(items) => {
                let items = items.iter().map(|item| self.canonical(item));
                format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(","))
            }
            Value::Object(members) => {
                let members = members.iter().map(|(key, member)| Ok(format!("{key:?}:{}", self.canonical(member)?)));
                let mut members = members.collect::<Result<Vec<_>, Stop>>()?;
                members.sort_unstable();
                format!("{{{}}}", members.join(","))
            }
            scalar => scalar.to_string(),
        };
        self.spend(text_steps(&text)).map(|()| text)
    }

    /// The property whose name is most similar to `key`, for a "did you mean" hint.
    fn most_similar<'k>(&mut self, key: &str, properties: &'k Value) -> Result<Option<&'k String>, Stop> {
        const MAX_EDITS: usize = 2;
        // The distance takes time in proportion to both lengths.
        const MAX_KEY_BYTES: usize = 64;
        let known = properties.as_object().into_iter().flat_map(Map::keys);
        self.spend(known.clone().count())?;
        let similar = known.filter(|known| key.len() <= MAX_KEY_BYTES && known.len().abs_diff(key.len()) <= MAX_EDITS);
        self.spend(similar.clone().count() * (key.len() + MAX_EDITS).pow(2))?;
        let distances = similar.map(|known| (strsim::damerau_levenshtein(key, known), known));
        Ok(distances.min().filter(|(distance, _)| *distance <= MAX_EDITS).map(|(_, known)| known))
    }

    fn refuse(&mut self, value: &Value, rule: String) -> Result<(), Stop> {
        self.spend(MISMATCH_STEPS + text_steps(&rule))?;
        let found = match value {
            Value::Array(_) | Value::Object(_) => None,
            Value::String(text) => Some(format!("\"{}\"", brief(text))),
            scalar => Some(scalar.to_string()),
        };
        Err(Stop::Mismatches(vec![Mismatch { path: Vec::new(), found, rule }]))
    }

    /// Reports a mismatch without quoting a value.
    fn refuse_absent(&mut self, rule: String) -> Result<(), Stop> {
        self.refuse(&Value::Array(Vec::new()), rule)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Stop::TooManySteps)?;
        Ok(())
    }
}

/// Whether `value` is of the type that has this name, and the type in words.
fn form(name: &str, value: &Value) -> (bool, &'static str) {
    match name {
        "null" => (value.is_null(), "null"),
        "boolean" => (value.is_boolean(), "true or false"),
        "integer" => (value.as_f64().is_some_and(|number| number.fract() == 0.0), "a whole number"),
        "number" => (value.is_number(), "a number"),
        "string" => (value.is_string(), "a string"),
        "array" => (value.is_array(), "a list"),
        _ => (value.is_object(), "a map"),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text_steps(text: &str) -> usize {
    1 + text.len() / 32
}
