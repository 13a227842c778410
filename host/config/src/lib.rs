//! Turns a KubeSchedulerConfiguration into profiles of built-in plugins.

mod file;
mod plan;
mod points;
#[cfg(test)]
mod tests;

pub use plan::{Candidates, Config, ProfilePlan};
