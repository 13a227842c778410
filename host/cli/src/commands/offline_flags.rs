//! The flags that `schedule`, `explain`, `capacity`, `compare` and `audit` share.

use wasched_engine::Scheduler;

use crate::input::{Input, Snapshot};
use crate::output::Output;
use crate::policy_flags::{CycleFlags, PolicyFlags};

/// The flags of a command that judges pods and changes nothing.
// `--help` lists a command's later flags under the last heading here, which is "Output".
#[derive(Debug, clap::Args)]
pub struct OfflineFlags {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub rules: PolicyFlags,
    #[command(flatten)]
    pub cycles: CycleFlags,
    #[command(flatten)]
    pub output: Output,
    /// Show every row of long tables
    #[arg(long)]
    pub all: bool,
}

impl OfflineFlags {
    /// Reads the cluster, and builds a scheduler with the policies of the flags and of that cluster.
    pub fn load(&self) -> anyhow::Result<(Snapshot, Scheduler)> {
        let mut snapshot = self.input.load()?;
        let scheduler = self.rules.scheduler(&mut snapshot, &[], &self.cycles)?;
        Ok((snapshot, scheduler))
    }
}
