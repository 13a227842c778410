//! See ../../cases.yaml.

mod groups;

use std::cell::Cell;

use wasched_sdk::prelude::*;
use wasched_sdk::{Deriver, Description, ObjectName, derived, log, parse_quantity, println, reached};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Policy {
    act: String,
    #[serde(default)]
    text: String,
    #[serde(default)]
    number: i64,
}

impl Validator for Policy {
    fn validate(&self) -> Result {
        if self.act == "invalid" { Err("no such act".into()) } else { Ok(()) }
    }
}

impl Describer for Policy {
    fn describe(&self, description: &Description) {
        match self.act.as_str() {
            "scorer" => description.omit_hook("filter"),
            "needy" => description.needs_kind("ConfigMap"),
            "published" => description.needs_published("devices"),
            _ => {}
        }
    }
}

impl Deriver for Policy {
    fn derive(&self, key: &str) -> Result<Vec<u8>> {
        if self.text == "fail" {
            return Err("nothing to derive".into());
        }
        let team = Object::get("Namespace", "", "default").label("team").unwrap_or_default();
        Ok(format!("{key} of {team}").into_bytes())
    }
}

impl Predicate for Policy {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let cpu = pod.request("cpu");
        match self.act.as_str() {
            "read" => {
                let texts = [pod.label("app"), pod.annotation("owner"), pod.field("/spec/schedulerName")];
                let detail = format!("{} {cpu}", texts.map(Option::unwrap_or_default).join(" "));
                verdicts.each(nodes, |node| {
                    let rejection = Rejection::new(describe(node)).detail(|| detail.clone());
                    Err(if node.requested("cpu") > 0 { rejection.preemption_may_help() } else { rejection })
                });
            }
            "twice" => verdicts.each(nodes, |node| {
                let reason = |turn: usize| ["even", "odd"][(node.row() + turn) % 2];
                Err(Rejection::new(reason(0)).and(reason(1)))
            }),
            "others" => verdicts.each(&nodes.select(&[1]), |_| Err(Rejection::new("the second"))),
            "parts" => {
                let runs = Cell::new(0);
                let pods = Pods::all();
                verdicts.check(nodes, |node| {
                    runs.set(runs.get() + 1);
                    match node.label("zone") {
                        Some("zone-1") => {
                            Err(Rejection::new("in zone-1").detail(|| node.allocatable("cpu").to_string()))
                        }
                        None if node.count(&pods) > 0 => Err(Rejection::new("has pods").preemption_may_help()),
                        _ => Ok(()),
                    }
                });
                log(&format!("the rule ran {} times", runs.get()));
            }
            "apart" => {
                verdicts.check(nodes, |node| Err(Rejection::new(describe(node)).detail(|| node.row().to_string())))
            }
            "published" => verdicts.check(nodes, |node| {
                let devices = node.published("devices").unwrap_or_default();
                Err(Rejection::new(format!("{} {devices}", wasched_sdk::kubernetes_minor_version())))
            }),
            "pods" => {
                let replicas = pod.replicas();
                let by_zone = [replicas.count_by("zone")["zone-1"], replicas.count_on("zone", "zone-2")];
                let counts = format!("{} {} {}", replicas.count(), by_zone[0], by_zone[1]);
                let of_app = Pods::all().with_label("app", "web").request("cpu");
                let of_namespace = Pods::in_namespace("default").request("cpu");
                let team = Object::get("Namespace", "", "default").field("/metadata/labels/team").unwrap_or_default();
                log(&format!("{} {counts} {of_app} {of_namespace} {team}", pod.workload()));
            }
            "derive" => verdicts.reject_pod(&Rejection::new(String::from_utf8(derived("é"))?)),
            "veto" | "scorer" => verdicts.reject_pod(&Rejection::new("not today")),
            "echo" => verdicts.reject_pod(&Rejection::new(format!("{} {}", self.text, self.number))),
            "raw" => {
                verdicts.only(&[Nodes::all().get(2).name().into()]);
                verdicts.capacity(&nodes.count_pods(&PodQuery::new(&[])));
                let teams = Objects::get("Namespace", &[ObjectName::global("default")]).label("team");
                let team = teams.text(0).unwrap_or_default();
                let bytes = parse_quantity("1.5Ki").unwrap_or_default();
                log(&format!("{team} {bytes} {} {}", reached(0), reached(1 << 40)));
            }
            "fit" => {
                rows_are_independent();
                verdicts.each(nodes, |node| {
                    if !node.taints().is_empty() {
                        Err(Rejection::new("tainted"))
                    } else if node.allocatable("cpu") - node.requested("cpu") < cpu {
                        Err(Rejection::new("full").preemption_may_help())
                    } else {
                        Ok(())
                    }
                });
            }
            // This target has no clock or entropy.
            "print" | "random" => println!("printed by the {}", "probe"),
            "clock" => {
                log(&format!("the time is {}", (1_893_455_990..).take_while(|&time| reached(time)).last().unwrap_or(0)))
            }
            // The answer for a node depends on its place in the batch, whatever was promised.
            "false-filter" => {
                rows_are_independent();
                verdicts.reject(&[0], &Rejection::new("first"));
            }
            "error" => return Err("the probe gave up".into()),
            "crash" => panic!("the probe crashed"),
            "loop" => loop {
                std::hint::black_box(());
            },
            _ => {}
        }
        Ok(())
    }
}

impl Scorer for Policy {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        Ok(match self.act.as_str() {
            "parts" => nodes.scores(|node| node.allocatable("cpu")).normalize(),
            "overflow" => Scores::each(nodes, |_| 300),
            "fit" => {
                rows_are_independent();
                let cpu = pod.request("cpu");
                Scores::each(nodes, |node| (100 - 100 * (node.requested("cpu") + cpu) / node.allocatable("cpu")).max(0))
            }
            "false-score" => {
                rows_are_independent();
                Scores::each(nodes, |node| node.allocatable("cpu")).normalize()
            }
            _ => Scores::skip(),
        })
    }
}

impl Reserver for Policy {
    fn reserve(&self, _pod: &Pod, chosen: &Nodes, effects: &Effects) -> Result {
        effects.annotate_pod("example.com/node", chosen.get(0).name());
        Ok(())
    }
}

fn describe(node: Node) -> String {
    let taint = node.taints().first().map(|taint| taint.key.as_str());
    let texts = [Some(node.name()), node.label("zone"), node.annotation("note"), node.field("/metadata/name"), taint];
    format!("{} {} {}", texts.map(|text| text.unwrap_or("-")).join(" "), node.allocatable("cpu"), node.requested("cpu"))
}

export!(Policy: Predicate, Scorer, Reserver, Grouper, Proposer, Validator, Describer, Deriver);
