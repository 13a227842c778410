//! Collects warnings so that a mistake repeated in a thousand objects takes one line.

use std::collections::HashMap;

use crate::error::{Origin, Problem};

/// Past this many distinct warnings, more would only bury the first.
const MOST: usize = 100;

#[derive(Default)]
pub(crate) struct Warnings {
    /// Each warning as it first arose, and how often it arose again.
    lines: Vec<(String, usize)>,
    by_problem: HashMap<(String, String), usize>,
    left_out: usize,
}

impl Warnings {
    pub fn add(&mut self, origin: &Origin, problem: Problem) {
        self.add_under((problem.field.clone(), problem.text.clone()), origin, &problem);
    }

    /// Adds a warning about an object that is left out of the answer. Each such object gets its own line, so that the
    /// reader learns its name.
    pub fn add_named(&mut self, origin: &Origin, problem: Problem) {
        self.add_under((origin.to_string(), problem.text.clone()), origin, &problem);
    }

    fn add_under(&mut self, key: (String, String), origin: &Origin, problem: &Problem) {
        match self.by_problem.get(&key) {
            Some(&index) => self.lines[index].1 += 1,
            None if self.lines.len() == MOST => self.left_out += 1,
            None => {
                self.by_problem.insert(key, self.lines.len());
                self.lines.push((format!("{origin}: {problem}"), 0));
            }
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let lines = self.lines.iter().map(|(line, repeats)| match repeats {
            0 => line.clone(),
            _ => format!("{line} (and {repeats} more like it)"),
        });
        lines.chain((self.left_out > 0).then(|| format!("{} further warnings are not shown", self.left_out))).collect()
    }
}
