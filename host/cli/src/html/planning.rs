//! The parts of a report that answer `--drain` and `--grow`.

use super::escape::escape;
use super::page::table;
use crate::output::{by_message, first_of};
use crate::planning::{Drain, Growth};

fn answer(sentence: &str) -> String {
    format!(r#"<p class="answer">{}</p>"#, escape(sentence))
}

pub fn drain(drain: &Drain) -> String {
    let mut section = String::from("<h2>Drain</h2>");
    section.extend(drain.sentences().iter().rev().map(|sentence| answer(sentence)));
    if !drain.stranded.is_empty() {
        let rows = drain.stranded.iter().map(|pod| [&*pod.pod, &pod.node, pod.cause, &pod.message].map(String::from));
        section += &table(["Would not come back", "From", "Cause", "Detail"], rows.collect());
    }
    if !drain.blocking_budgets.is_empty() {
        let rows = drain.blocking_budgets.iter().map(|it| [it.budget.clone(), first_of(&it.pods), it.message.clone()]);
        section += &table(["Blocking budget", "Pods", "Why"], rows.collect());
    }
    section
}

pub fn growth(growth: &Growth) -> String {
    let mut section = format!("<h2>Growth</h2>{}", answer(&growth.sentence()));
    if !growth.unhelped.is_empty() {
        let groups = by_message(growth.unhelped.iter().map(|pod| (pod.pod.clone(), &*pod.message)));
        let rows = groups.into_iter().map(|(pods, message)| [pods, message.to_owned()]);
        section += &table(["No number would help", "On an empty copy"], rows.collect());
    }
    section
}
