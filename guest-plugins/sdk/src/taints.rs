//! Taints and the tolerations that match them.

use std::fmt;

use crate::{Taint, Toleration};

impl Toleration {
    /// Whether this tolerates the taint. An empty key or effect matches any, and an unknown operator tolerates nothing.
    /// `Gt` and `Lt` tolerate a taint whose value is greater or less than this one's.
    #[doc(alias = "ToleratesTaint")]
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let covers = |own: &str, other: &str| own.is_empty() || own == other;
        let value_fits = match self.operator.as_str() {
            "" | "Equal" => self.value == taint.value,
            "Gt" => whole_number(&taint.value).zip(whole_number(&self.value)).is_some_and(|(taint, own)| taint > own),
            "Lt" => whole_number(&taint.value).zip(whole_number(&self.value)).is_some_and(|(taint, own)| taint < own),
            operator => operator == "Exists",
        };
        value_fits && covers(&self.key, &taint.key) && covers(&self.effect, &taint.effect)
    }
}

/// Kubernetes takes only the plainest spelling: no `+`, and no leading zero.
fn whole_number(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

impl Taint {
    /// Whether this keeps new pods off its node, as `NoSchedule` and `NoExecute` do.
    #[doc(alias = "DoNotScheduleTaintsFilterFunc")]
    pub fn is_hard(&self) -> bool {
        matches!(self.effect.as_str(), "NoSchedule" | "NoExecute")
    }

    /// Whether any of the tolerations tolerates this taint.
    #[doc(alias = "TolerationsTolerateTaint")]
    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| toleration.tolerates(self))
    }
}

/// As `kubectl taint` spells it: `key=value:effect`.
impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toleration_must_agree_on_all_that_it_states() {
        let taint = Taint { key: "pool".into(), value: "db".into(), effect: "NoSchedule".into() };
        for (fields, expected) in [
            (["pool", "", "db", ""], true),
            (["pool", "Equal", "db", "NoSchedule"], true),
            (["pool", "Exists", "", ""], true),
            (["", "Exists", "", ""], true),
            (["", "Exists", "", "NoExecute"], false),
            (["pool", "Equal", "", ""], false),
            (["other", "Exists", "", ""], false),
            (["pool", "Matches", "db", ""], false),
        ] {
            let [key, operator, value, effect] = fields.map(String::from);
            assert_eq!(taint.is_tolerated(&[Toleration { key, operator, value, effect }]), expected, "{fields:?}");
        }
    }
}
