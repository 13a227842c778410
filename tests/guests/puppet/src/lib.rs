//! A policy for tests that does what it is told, well or badly.
//!
//! Each hook performs the [`Act`] under its name in the arguments, such as `{"filter": {"require": ["disk", "ssd"]}}`.
//! With `"obeyPod": true`, the pod's annotation `puppet/<hook>` overrides that, and holds the same JSON.

mod derive;
mod mischief;
mod script;
mod survey;

use serde::Deserialize;
use wasched_sdk::prelude::*;
use wasched_sdk::{Deriver, Description, ObjectName, derived, reached};

use crate::mischief::Mischief;
use crate::script::{Step, play};
use crate::survey::Survey;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Puppet {
    filter: Option<Act>,
    score: Option<Act>,
    reserve: Option<Act>,
    validate: Option<Mischief>,
    #[serde(default)]
    describe: Described,
    #[serde(default)]
    obey_pod: bool,
    #[serde(default)]
    ignore_nominees: bool,
}

/// What it says of itself.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Described {
    name: Option<String>,
    schema: Option<serde_json::Value>,
    kinds: Vec<String>,
    node_fields: Vec<String>,
    accounts_for: Vec<String>,
    omit: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Act {
    /// Rejects the pod, giving the start of these derived values as the reason.
    Derive(Vec<String>),
    /// Reads this field of every node, again and again, until its fuel runs out.
    Reread(String),
    /// Rejects nodes that lack this label and value, or scores 100 for those that have it.
    Require(String, String),
    /// Rejects nodes with a resident that has this annotation; preemption may help.
    Avoid(String),
    /// Rejects nodes where what is published under this key holds this text.
    Shun(String, String),
    /// Rejects every node while this many residents of the cluster have this annotation; preemption may help.
    Quota(String, u32),
    /// Fails unless some resident of the batch has this annotation, as none may in a preemption trial.
    Miss(String),
    /// Reads this many labels of every node, and rejects none.
    ReadLabels(u32),
    /// Rejects every node until this second.
    Until(i64),
    /// Rejects every node, giving this text as reason and detail.
    Say(String),
    /// Sets an annotation.
    Annotate(String, String),
    /// Gives the claim, in the pod's namespace, this volume.
    Bind(String, String),
    /// Judges or scores each node by a hash of all that some reads say.
    Survey(Survey),
    /// Makes exactly these calls.
    Script(Vec<Step>),
    #[serde(untagged)]
    Misbehave(Mischief),
}

impl Puppet {
    fn act(&self, hook: &str, default: &Option<Act>, pod: &Pod) -> Result<Option<Act>> {
        match self.obey_pod.then(|| pod.annotation(&format!("puppet/{hook}"))).flatten() {
            Some(json) => Ok(Some(serde_json::from_str(&json)?)),
            None => Ok(default.clone()),
        }
    }
}

fn annotated(key: &str) -> PodQuery {
    let query = PodQuery::new(&[]);
    query.with_annotation(key, true);
    query
}

#[inline(never)]
fn reread(pointer: &str) {
    loop {
        Nodes::all().quantity(pointer);
    }
}

impl Predicate for Puppet {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let reject_where = |rejected: &dyn Fn(Node) -> bool, rejection: Rejection| {
            rows_are_independent();
            verdicts.each(nodes, |node| if rejected(node) { Err(rejection.clone()) } else { Ok(()) });
        };
        if self.ignore_nominees {
            verdicts.ignore_nominees();
        }
        match self.act("filter", &self.filter, pod)? {
            Some(Act::Miss(key)) if nodes.count_pods(&annotated(&key)).iter().all(|count| *count == 0) => {
                return Err("the puppet misses somebody".into());
            }
            Some(Act::Require(key, value)) => {
                reject_where(&|node| node.label(&key) != Some(&value), Rejection::new("node(s) lacked the label"));
            }
            Some(Act::Avoid(key)) => {
                let counts = nodes.count_pods(&annotated(&key));
                reject_where(
                    &|node| counts[node.row()] > 0,
                    Rejection::new("node(s) held a rival").preemption_may_help(),
                );
            }
            Some(Act::Shun(key, text)) => reject_where(
                &|node| node.published(&key).is_some_and(|published| published.contains(&text)),
                Rejection::new("node(s) published what the puppet shuns"),
            ),
            Some(Act::Quota(key, most)) => {
                let used: u32 = Nodes::all().count_pods(&annotated(&key)).iter().sum();
                reject_where(&|_| used >= most, Rejection::new("the quota was used up").preemption_may_help());
            }
            Some(Act::ReadLabels(count)) => {
                for number in 0..count {
                    nodes.label(&format!("label-{number}"));
                }
            }
            Some(Act::Derive(keys)) => {
                let start = |value: Vec<u8>| String::from_utf8_lossy(&value[..value.len().min(20)]).into_owned();
                let values: Vec<String> = keys.iter().map(|key| start(derived(key))).collect();
                verdicts.reject_pod(&Rejection::new(format!("derived {}", values.join(", "))));
            }
            Some(Act::Reread(pointer)) => reread(&pointer),
            Some(Act::Until(moment)) => {
                let early = !reached(moment);
                reject_where(&|_| early, Rejection::new("it was too early"));
            }
            Some(Act::Say(text)) => reject_where(&|_| true, Rejection::new(text.clone()).detail(|| text)),
            Some(Act::Survey(survey)) => survey.filter(pod, nodes, verdicts),
            Some(Act::Script(steps)) => drop(play(&steps, pod, nodes, Some(verdicts), None)),
            Some(Act::Misbehave(mischief)) => return mischief.in_filter(nodes, verdicts),
            _ => {}
        }
        Ok(())
    }
}

impl Scorer for Puppet {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        match self.act("score", &self.score, pod)? {
            Some(Act::Require(key, value)) => {
                rows_are_independent();
                Ok(Scores::each(nodes, |node| if node.label(&key) == Some(&value) { 100 } else { 0 }))
            }
            Some(Act::Survey(survey)) => Ok(survey.score(pod, nodes)),
            Some(Act::Script(steps)) => Ok(play(&steps, pod, nodes, None, None)),
            Some(Act::Misbehave(mischief)) => mischief.in_score(nodes),
            _ => Ok(Scores::skip()),
        }
    }
}

impl Reserver for Puppet {
    fn reserve(&self, pod: &Pod, chosen: &Nodes, effects: &Effects) -> Result {
        match self.act("reserve", &self.reserve, pod)? {
            Some(Act::Annotate(key, value)) => effects.annotate_pod(&key, &value),
            Some(Act::Bind(claim, volume)) => {
                effects.bind_volume(&ObjectName::namespaced(&pod.namespace(), &claim), &volume)
            }
            Some(Act::Script(steps)) => drop(play(&steps, pod, chosen, None, Some(effects))),
            Some(Act::Misbehave(mischief)) => return mischief.anywhere(),
            _ => {}
        }
        Ok(())
    }
}

impl Validator for Puppet {
    fn validate(&self) -> Result {
        self.validate.as_ref().map_or(Ok(()), Mischief::anywhere)
    }
}

impl Describer for Puppet {
    fn describe(&self, description: &Description) {
        let Described { name, schema, kinds, node_fields, accounts_for, omit } = &self.describe;
        name.iter().for_each(|name| description.name(name));
        schema.iter().for_each(|schema| description.arguments(&schema.to_string()));
        kinds.iter().for_each(|kind| description.needs_kind(kind));
        node_fields.iter().for_each(|pointer| description.needs_node_field(pointer));
        accounts_for.iter().for_each(|resource| description.accounts_for(resource));
        omit.iter().for_each(|hook| description.omit_hook(hook));
        if let Some(Act::Shun(key, _)) = &self.filter {
            description.needs_published(key);
        }
    }
}

impl Deriver for Puppet {
    fn derive(&self, key: &str) -> Result<Vec<u8>> {
        derive::derive(key)
    }
}

export!(Puppet: Predicate, Scorer, Reserver, Validator, Describer, Deriver);
