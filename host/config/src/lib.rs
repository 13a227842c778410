//! Turns a KubeSchedulerConfiguration into profiles of built-in plugins.

mod builtin;
mod file;
mod plan;
mod points;
#[cfg(test)]
mod tests;

pub use builtin::BuildError;
pub use plan::{Config, ProfilePlan};
