//! One term of a node affinity: checking it, and matching it against columns.

use super::ParseError;
use crate::selector::{is_label_key, is_label_value};
use crate::{NodeSelectorTerm, Nodes, Requirement, TextColumn};

/// Up to this many rows, fetching a label's text costs no more than the reads that avoid it.
const FEW_ROWS: usize = 16;

/// The reads that matching needs, so that it can be tested without a host.
pub(super) trait Columns {
    fn len(&self) -> usize;
    fn label(&self, key: &str) -> &TextColumn;
    fn label_of_rows(&self, key: &str, rows: &[u32]) -> TextColumn;
    fn domains(&self, key: &str) -> &[u32];
    fn named(&self, names: &[String]) -> Vec<u32>;
}

impl Columns for Nodes<'_> {
    fn len(&self) -> usize {
        self.len()
    }

    fn label(&self, key: &str) -> &TextColumn {
        self.label(key)
    }

    fn label_of_rows(&self, key: &str, rows: &[u32]) -> TextColumn {
        self.select(rows).label(key).clone()
    }

    fn domains(&self, key: &str) -> &[u32] {
        self.domains(key)
    }

    fn named(&self, names: &[String]) -> Vec<u32> {
        self.named(names)
    }
}

/// Checks that must all hold.
#[derive(Clone, Debug, Default)]
pub(super) struct Term(Vec<Check>);

#[derive(Clone, Debug)]
struct Check {
    requirement: Requirement,
    test: Test,
}

#[derive(Clone, Copy, Debug)]
enum Test {
    Listed {
        wanted: bool,
    },
    Present {
        wanted: bool,
    },
    Above(i64),
    Below(i64),
    Named {
        wanted: bool,
    },
    /// A field other than the name, which kube-scheduler reads as empty on every node.
    Always(bool),
}

impl Term {
    /// The equalities of a pod's `nodeSelector`.
    pub fn of_labels(labels: &[(String, String)]) -> Self {
        let check = |(key, value): &(String, String)| Check {
            requirement: Requirement::equals(key, value),
            test: Test::Listed { wanted: true },
        };
        Self(labels.iter().map(check).collect())
    }

    /// Errors name their field, starting from `path`.
    pub fn parse(term: NodeSelectorTerm, path: impl Fn() -> String) -> Result<Self, ParseError> {
        let mut checks = Vec::new();
        let mut problems = Vec::new();
        for (list, requirements, parse) in [
            ("matchExpressions", term.match_expressions, label_test as fn(&Requirement) -> Result<Test, String>),
            ("matchFields", term.match_fields, field_test),
        ] {
            for (index, requirement) in requirements.into_iter().enumerate() {
                match parse(&requirement) {
                    Ok(test) => checks.push(Check { requirement, test }),
                    Err(problem) => problems.push(format!("{}.{list}[{index}].{problem}", path())),
                }
            }
        }
        if problems.is_empty() { Ok(Self(checks)) } else { Err(ParseError(problems)) }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, nodes: &impl Columns) -> Vec<bool> {
        let mut mask = vec![true; nodes.len()];
        self.narrow(nodes, &mut mask);
        mask
    }

    /// Clears the rows of `mask` that do not match.
    pub fn narrow(&self, nodes: &impl Columns, mask: &mut [bool]) {
        for check in &self.0 {
            check.narrow(nodes, mask);
        }
    }

    pub fn matches_row(&self, nodes: &impl Columns, row: usize) -> bool {
        self.0.iter().all(|check| check.holds(nodes, row))
    }

    /// The first requirement that the row does not meet, in words.
    pub fn mismatch(&self, nodes: &impl Columns, row: usize) -> Option<String> {
        let Check { requirement, test } = self.0.iter().find(|check| !check.holds(nodes, row))?;
        Some(match test {
            Test::Named { .. } | Test::Always(_) => format!("needs {requirement}"),
            _ => match nodes.label(&requirement.key).text(row) {
                Some(value) => format!("needs {requirement}, but the node has {value:?}"),
                None => format!("needs {requirement}, but the node lacks the label"),
            },
        })
    }
}

impl Check {
    fn admits(&self, value: Option<&str>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self.test {
            Test::Listed { wanted } | Test::Named { wanted } => {
                value.is_some_and(|value| self.requirement.values.iter().any(|listed| listed == value)) == wanted
            }
            Test::Present { wanted } => value.is_some() == wanted,
            Test::Above(bound) => number().is_some_and(|number| number > bound),
            Test::Below(bound) => number().is_some_and(|number| number < bound),
            Test::Always(outcome) => outcome,
        }
    }

    fn holds(&self, nodes: &impl Columns, row: usize) -> bool {
        match self.test {
            Test::Named { wanted } => nodes.named(&self.requirement.values).contains(&(row as u32)) == wanted,
            Test::Always(outcome) => outcome,
            _ => self.admits(nodes.label(&self.requirement.key).text(row)),
        }
    }

    fn narrow(&self, nodes: &impl Columns, mask: &mut [bool]) {
        let Requirement { key, values, .. } = &self.requirement;
        match self.test {
            Test::Named { wanted } => {
                let mut passes = vec![!wanted; mask.len()];
                for row in nodes.named(values) {
                    passes[row as usize] = wanted;
                }
                keep(mask, passes.into_iter());
            }
            Test::Always(outcome) => keep(mask, std::iter::repeat(outcome)),
            Test::Present { wanted } => keep(mask, nodes.domains(key).iter().map(|&domain| (domain != 0) == wanted)),
            Test::Listed { wanted } if let Some(rows) = namesakes(nodes, &self.requirement) => {
                let domains = nodes.domains(key);
                let mut passes = vec![!wanted; domains.len() + 1];
                for row in rows {
                    passes[domains[row as usize] as usize] = wanted;
                }
                keep_by_value(mask, domains, &passes);
            }
            _ => {
                let column = nodes.label(key);
                let passes: Vec<bool> = column.values().iter().map(|value| self.admits(value.as_deref())).collect();
                keep_by_value(mask, column.index(), &passes);
            }
        }
    }
}

/// One row for each listed value that is sure to hold it, if every value is both the name and the label of a node.
///
/// Labels such as `kubernetes.io/hostname` have a value per node, which is costly to fetch. The domains of these rows
/// tell which nodes have a listed value without any text, even if other nodes share it.
fn namesakes(nodes: &impl Columns, Requirement { key, values, .. }: &Requirement) -> Option<Vec<u32>> {
    if nodes.len() <= FEW_ROWS {
        return None;
    }
    let rows = nodes.named(values);
    if rows.len() != values.len() {
        return None;
    }
    let labels = nodes.label_of_rows(key, &rows);
    let listed = |label: &Option<String>| label.as_ref().is_some_and(|label| values.contains(label));
    (labels.values().len() == values.len() && labels.values().iter().all(listed)).then_some(rows)
}

fn keep(mask: &mut [bool], passes: impl Iterator<Item = bool>) {
    for (kept, passes) in mask.iter_mut().zip(passes) {
        *kept &= passes;
    }
}

fn keep_by_value(mask: &mut [bool], index: &[u32], passes: &[bool]) {
    if passes.contains(&false) {
        keep(mask, index.iter().map(|&value| passes[value as usize]));
    }
}

fn label_test(Requirement { key, operator, values }: &Requirement) -> Result<Test, String> {
    if !is_label_key(key) {
        return Err(format!("key: {key:?} is not a valid label key"));
    }
    let bound = || match values.as_slice() {
        [value] => value.parse().map_err(|_| format!("values: {operator} needs an integer, not {value:?}")),
        _ => Err(format!("values: {operator} needs exactly one value")),
    };
    let test = match operator.as_str() {
        "In" | "NotIn" if values.is_empty() => return Err(format!("values: {operator} needs at least one value")),
        "In" | "NotIn" => Test::Listed { wanted: operator == "In" },
        "Exists" | "DoesNotExist" if !values.is_empty() => return Err(format!("values: {operator} takes no values")),
        "Exists" | "DoesNotExist" => Test::Present { wanted: operator == "Exists" },
        "Gt" => Test::Above(bound()?),
        "Lt" => Test::Below(bound()?),
        _ => return Err(format!("operator: {operator:?} is not In, NotIn, Exists, DoesNotExist, Gt or Lt")),
    };
    match values.iter().find(|value| !is_label_value(value)) {
        Some(value) => Err(format!("values: {value:?} is not a valid label value")),
        None => Ok(test),
    }
}

fn field_test(Requirement { key, operator, values }: &Requirement) -> Result<Test, String> {
    let wanted = match operator.as_str() {
        "In" => true,
        "NotIn" => false,
        _ => return Err(format!("operator: {operator:?} is not In or NotIn")),
    };
    match values.as_slice() {
        [_] if key == "metadata.name" => Ok(Test::Named { wanted }),
        [value] => Ok(Test::Always(value.is_empty() == wanted)),
        _ => Err("values: a field needs exactly one value".to_owned()),
    }
}
