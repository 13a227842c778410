//! Random rules over changing clusters, against an oracle that judges each node by itself.

use fastrand::Rng;
use serde_json::{Value, json};

use super::Session;
use crate::engine::sized;
use crate::scene::{annotated, labelled, node, on};

const KEYS: [&str; 3] = ["a", "example.com/b", "0"];
const VALUES: [&str; 2] = ["x", "y"];
const NODES: usize = 14;

enum Rule {
    HasLabel(&'static str),
    /// It fails for a node that lacks the label.
    LabelIs(&'static str, &'static str),
    LabelOrDefaultIs(&'static str, &'static str),
    /// The pod's annotation names a label that the node must have.
    HasWantedLabel,
    IsTainted,
    Fits(u32),
    Not(Box<Rule>),
    And(Box<[Rule; 2]>),
    Or(Box<[Rule; 2]>),
    If(Box<[Rule; 3]>),
}

struct Machine {
    labels: Vec<(&'static str, &'static str)>,
    is_tainted: bool,
    used_cores: u32,
}

struct Workload {
    wanted_label: &'static str,
    cores: u32,
}

impl Rule {
    fn random(rng: &mut Rng, depth: u32) -> Self {
        let key = rng.choice(KEYS).unwrap();
        let value = rng.choice(VALUES).unwrap();
        let choice = if depth == 0 { rng.u8(..6) } else { rng.u8(5..12) };
        let limit = rng.u32(1..5);
        let mut inner = || Self::random(rng, depth - 1);
        match choice {
            0 => Self::HasLabel(key),
            1 => Self::LabelIs(key, value),
            2 => Self::LabelOrDefaultIs(key, value),
            3 => Self::HasWantedLabel,
            4 => Self::IsTainted,
            5 => Self::Fits(limit),
            6 => Self::Not(Box::new(inner())),
            7 | 8 => Self::And(Box::new([inner(), inner()])),
            9 | 10 => Self::Or(Box::new([inner(), inner()])),
            _ => Self::If(Box::new([inner(), inner(), inner()])),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::HasLabel(key) => format!("'{key}' in node.metadata.labels"),
            Self::LabelIs(key, value) => format!("node.metadata.labels['{key}'] == '{value}'"),
            Self::LabelOrDefaultIs(key, value) => format!("node.metadata.labels[?'{key}'].orValue('x') == '{value}'"),
            Self::HasWantedLabel => "pod.metadata.annotations.wants in node.metadata.labels".into(),
            Self::IsTainted => "node.spec.taints.exists(taint, taint.key == 'busy')".into(),
            Self::Fits(cores) => format!("node.requested('cpu') + pod.request('cpu') <= {cores} * 1000"),
            Self::Not(rule) => format!("!({})", rule.text()),
            Self::And(terms) => format!("({} && {})", terms[0].text(), terms[1].text()),
            Self::Or(terms) => format!("({} || {})", terms[0].text(), terms[1].text()),
            Self::If(parts) => format!("({} ? {} : {})", parts[0].text(), parts[1].text(), parts[2].text()),
        }
    }

    /// `None` for an error.
    fn holds(&self, machine: &Machine, workload: &Workload, read_requested: &mut bool) -> Option<bool> {
        let label = |key: &str| machine.labels.iter().find(|label| label.0 == key).map(|label| label.1);
        let mut holds = |rule: &Self| rule.holds(machine, workload, read_requested);
        match self {
            Self::HasLabel(key) => Some(label(key).is_some()),
            Self::LabelIs(key, value) => Some(label(key)? == *value),
            Self::LabelOrDefaultIs(key, value) => Some(label(key).unwrap_or("x") == *value),
            Self::HasWantedLabel => Some(label(workload.wanted_label).is_some()),
            Self::IsTainted => Some(machine.is_tainted),
            Self::Fits(cores) => {
                *read_requested = true;
                Some(machine.used_cores + workload.cores <= *cores)
            }
            Self::Not(rule) => Some(!holds(rule)?),
            Self::And(terms) | Self::Or(terms) => {
                let decisive = Some(matches!(self, Self::Or(_)));
                let first = holds(&terms[0]);
                let second = if first == decisive { first } else { holds(&terms[1]) };
                if second == decisive { second } else { first.and(second) }
            }
            Self::If(parts) => {
                let branch = if holds(&parts[0])? { 1 } else { 2 };
                holds(&parts[branch])
            }
        }
    }
}

impl Machine {
    fn random(rng: &mut Rng) -> Self {
        let mut labels = KEYS.map(|key| (key, rng.choice(VALUES).unwrap())).to_vec();
        labels.retain(|_| rng.u8(..8) > 0);
        Self { labels, is_tainted: rng.bool(), used_cores: rng.u32(..3) }
    }

    /// The node, and the one pod on it.
    fn objects(&self, index: usize) -> [Value; 2] {
        let name = format!("n{index:02}");
        let mut node = self.labels.iter().fold(node(&name), |node, (key, value)| labelled(node, key, value));
        if self.is_tainted {
            node["spec"] = json!({"taints": [{"key": "busy", "effect": "PreferNoSchedule"}]});
        }
        [node, on(sized(&format!("on-{name}"), self.used_cores, 0), &name)]
    }
}

#[test]
fn every_node_gets_the_answer_that_it_would_get_alone() {
    let mut failed_calls = 0;
    let mut curable = 0;
    for seed in 0..80 {
        let mut rng = Rng::with_seed(seed);
        let rule = Rule::random(&mut rng, 3);
        let text = rule.text();
        let mut machines: Vec<Machine> = (0..NODES).map(|_| Machine::random(&mut rng)).collect();
        let objects = || machines.iter().enumerate().flat_map(|(index, machine)| machine.objects(index));
        let mut filtering = Session::new(&json!({"filter": text}), objects());
        let mut scoring = Session::new(&json!({"score": format!("{text} ? 90 : 10")}), objects());

        for step in 0..6 {
            let workload = Workload { wanted_label: rng.choice(KEYS).unwrap(), cores: rng.u32(1..3) };
            let pod = annotated(sized("p", workload.cores, 0), "wants", workload.wanted_label);
            let judge = |machine: &Machine| {
                let mut read_requested = false;
                rule.holds(machine, &workload, &mut read_requested).map(|passes| (!passes).then_some(read_requested))
            };
            let context = format!("seed {seed}, step {step}: {text}");
            if let Some(expected) = machines.iter().map(judge).collect::<Option<Vec<_>>>() {
                let scores = expected.iter().map(|verdict| if verdict.is_none() { 90 } else { 10 }).collect();
                curable += expected.iter().filter(|verdict| **verdict == Some(true)).count();
                assert_eq!(filtering.verdicts(&pod), Ok(expected), "{context}");
                assert_eq!(scoring.scores(&pod), Ok(scores), "{context}");
            } else {
                failed_calls += 1;
                for failure in [filtering.verdicts(&pod).unwrap_err(), scoring.scores(&pod).unwrap_err()] {
                    let named: usize = failure.split_once("for node n").expect(&failure).1[..2].parse().unwrap();
                    assert_eq!(judge(&machines[named]), None, "{context}: {failure}");
                }
            }

            let changed = rng.usize(..NODES);
            machines[changed] = Machine::random(&mut rng);
            for object in machines[changed].objects(changed) {
                filtering.apply(object.clone());
                scoring.apply(object);
            }
        }
    }
    assert!((20..240).contains(&failed_calls) && curable > 200, "{failed_calls} failed, {curable} curable");
}
