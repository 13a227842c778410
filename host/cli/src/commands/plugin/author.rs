//! What the author's commands share.

use std::path::{Path, PathBuf};

use wasched_author::UnusablePath;
use wasched_cluster::quantity::Quantity;
use wasched_sandbox::{Budget, Plugin};

use crate::failure::bad_input;
use crate::output::{amount, note};

/// Where a project's component goes unless the user says otherwise.
pub const COMPONENT: &str = "policy.wasm";

/// A component, or a project to build one from.
#[derive(Debug, clap::Args)]
pub struct Subject {
    /// A component, or a project, which is first built into its policy.wasm if that may be out of date
    #[arg(value_name = "FILE.wasm|DIR", default_value = ".")]
    pub path: PathBuf,
}

impl Subject {
    pub fn load(&self) -> anyhow::Result<Plugin> {
        /// Beyond this size, compiling takes long enough to be taken for a hang.
        const SLOW_BYTES: u64 = 8 << 20;
        if !self.path.is_dir() {
            return crate::rules::component(&self.path);
        }
        let component = self.path.join(COMPONENT);
        if wasched_author::is_stale(&self.path, &component) {
            build(&self.path, &component)?;
            if component.metadata()?.len() > SLOW_BYTES {
                note("Compiling it, which is slow once for each build");
            }
        }
        crate::rules::component(&component)
    }
}

/// What one call may use.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Budget")]
pub struct Limits {
    /// Fuel for one call, as in a policy's spec.budget [default: 1G]
    #[arg(long, value_name = "QUANTITY", value_parser = |text: &str| positive(text, i64::MAX as u64))]
    fuel: Option<u64>,
    /// Memory for one call, as in a policy's spec.budget [default: 64Mi]
    #[arg(long, value_name = "QUANTITY", value_parser = |text: &str| positive(text, Budget::MAX_MEMORY as u64))]
    memory: Option<u64>,
}

impl Limits {
    pub fn budget(&self) -> Budget {
        let Budget { fuel, memory } = Budget::default();
        Budget { fuel: self.fuel.unwrap_or(fuel), memory: self.memory.map_or(memory, |bytes| bytes as usize) }
    }
}

fn positive(text: &str, most: u64) -> Result<u64, String> {
    let quantity: Quantity = text.parse().map_err(|_| "it must be a quantity such as 500M or 128Mi")?;
    let value = u64::try_from(quantity.value()).ok().filter(|value| (1..=most).contains(value));
    value.ok_or_else(|| format!("it must be from 1 to {}", amount("memory", most as i64)))
}

pub fn build(directory: &Path, out: &Path) -> anyhow::Result<()> {
    let size = wasched_author::build(directory, out).map_err(blame)?;
    note(format_args!("Built {} ({})", out.display(), amount("memory", size as i64)));
    Ok(())
}

/// Marks the errors that are the user's to mend.
pub fn blame(error: anyhow::Error) -> anyhow::Error {
    if error.is::<UnusablePath>() { bad_input(error) } else { error }
}
