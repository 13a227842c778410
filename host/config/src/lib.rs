//! Turns a KubeSchedulerConfiguration into profiles of built-in plugins.

mod build;
mod file;
mod plan;
mod points;
#[cfg(test)]
mod tests;

pub use build::BuildError;
pub use plan::{Config, ProfilePlan};
