//! The `resources` argument of the two resource scorers, and the formatting of amounts for messages.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::args::or_default;

/// A resource to score.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a name and a weight")]
pub struct ResourceSpec {
    /// The resource, such as `cpu` or `nvidia.com/gpu`.
    pub name: Cow<'static, str>,
    /// How much it counts. A weight that is left out, or 0, is 1.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<i64>")]
    weight: i64,
}

impl ResourceSpec {
    /// The given resources, or cpu and memory if there are none.
    pub fn or_defaults(given: &[Self]) -> &[Self] {
        static DEFAULTS: [ResourceSpec; 2] = [
            ResourceSpec { name: Cow::Borrowed("cpu"), weight: 1 },
            ResourceSpec { name: Cow::Borrowed("memory"), weight: 1 },
        ];
        if given.is_empty() { &DEFAULTS } else { given }
    }

    /// A weight that is left out, or 0, is 1.
    pub fn weight(&self) -> i64 {
        if self.weight == 0 { 1 } else { self.weight }
    }

    /// Whether the resource bears on the score of a pod that requests this much of it. Devices and huge pages do only
    /// for a pod that wants them, and other plain names, such as `pods`, never do.
    pub fn counts_for(&self, request: i64) -> bool {
        let name = &*self.name;
        let optional =
            || name.contains('/') || name.starts_with("hugepages-") || name.starts_with("attachable-volumes-");
        matches!(name, "cpu" | "memory" | "ephemeral-storage") || (request != 0 && optional())
    }
}

/// An amount as a person would write it: `250m`, `2`, `1.5Gi`. Sizes are cut to two decimals.
pub fn amount(resource: &str, amount: i64) -> String {
    let is_size = matches!(resource, "memory" | "storage" | "ephemeral-storage") || resource.starts_with("hugepages-");
    match resource {
        "cpu" if amount % 1000 == 0 => (amount / 1000).to_string(),
        "cpu" => format!("{amount}m"),
        _ if is_size && amount >= 1024 => {
            let power = amount.ilog2() / 10;
            let hundredths = ((i128::from(amount) * 100) >> (10 * power)) as i64;
            let number = format!("{}.{:02}", hundredths / 100, hundredths % 100);
            let unit = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power as usize - 1];
            format!("{}{unit}", number.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => amount.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_people_write_them() {
        for (resource, number, text) in [
            ("cpu", 250, "250m"),
            ("cpu", 2000, "2"),
            ("cpu", 0, "0"),
            ("memory", 1023, "1023"),
            ("memory", 100 << 20, "100Mi"),
            ("memory", (1 << 30) - 1, "1023.99Mi"),
            ("hugepages-2Mi", 3 << 29, "1.5Gi"),
            ("ephemeral-storage", i64::MAX, "7.99Ei"),
            ("example.com/gpu", 2048, "2048"),
        ] {
            assert_eq!(amount(resource, number), text);
        }
    }
}
