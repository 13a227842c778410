//! The flags and helpers that the `wasched plugin` subcommands share.

use std::path::{Path, PathBuf};

use wasched_author::{Grants, TenantGrants, UnusablePath};
use wasched_cluster::quantity::Quantity;
use wasched_manifests::parse_documents;
use wasched_policies::{Settings, TenantLimits};
use wasched_sandbox::{Budget, Plugin};

use crate::exit::bad_input;
use crate::output::{amount, note};

/// Where a project's component goes unless the user says otherwise.
pub const COMPONENT: &str = "policy.wasm";

/// The argument that names a component, or a project to build one from.
#[derive(Debug, clap::Args)]
pub struct ComponentArg {
    /// A component; a project, which is first built into its policy.wasm if that may be out of date; or builtin://NAME
    #[arg(value_name = "FILE.wasm|DIR", default_value = ".")]
    pub path: PathBuf,
}

impl ComponentArg {
    pub fn builtin_name(&self) -> Option<&str> {
        self.path.to_str()?.strip_prefix("builtin://")
    }

    pub fn load(&self) -> anyhow::Result<Plugin> {
        /// A larger component takes so long to compile that the user would suspect a hang.
        const SLOW_BYTES: u64 = 8 << 20;
        if let Some(name) = self.builtin_name() {
            let builtin =
                wasched_builtins::named(name).map_err(|why| bad_input(format!("{}: {why}", self.path.display())))?;
            return Ok(crate::components::sandbox()?.load_embedded(builtin.wasm)?);
        }
        if !self.path.is_dir() {
            return crate::components::component(&self.path);
        }
        let component = self.path.join(COMPONENT);
        if wasched_author::is_stale(&self.path, &component) {
            build(&self.path, &component)?;
            if component.metadata()?.len() > SLOW_BYTES {
                note("Compiling it, which is slow once for each build");
            }
        }
        crate::components::component(&component)
    }
}

/// The flags that set a policy's grants and budget.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Grants and budget")]
pub struct Limits {
    /// Run it as a SchedulingPolicy of the pod's namespace, with a tenant's grants and budget
    #[arg(long)]
    pub tenant: bool,
    /// The administrator's settings, which say what tenants may read and use
    #[arg(long, value_name = "FILE")]
    policy_settings: Option<PathBuf>,
    /// Fuel for one call, as in a policy's spec.budget [default: 1G, or a tenant's most]
    #[arg(long, value_name = "QUANTITY", value_parser = |text: &str| positive(text, i64::MAX as u64))]
    fuel: Option<u64>,
    /// Memory for one call, as in a policy's spec.budget [default: 64Mi, or a tenant's most]
    #[arg(long, value_name = "QUANTITY", value_parser = |text: &str| positive(text, Budget::MAX_MEMORY as u64))]
    memory: Option<u64>,
}

impl Limits {
    pub fn grants(&self) -> anyhow::Result<Grants> {
        let settings = self.policy_settings.as_deref().map(Settings::read).transpose()?.unwrap_or_default();
        let unless_given = |standard: Budget| Budget {
            fuel: self.fuel.unwrap_or(standard.fuel),
            memory: self.memory.map_or(standard.memory, |bytes| bytes as usize),
        };
        let grants = |limits: &TenantLimits| TenantGrants {
            budget: unless_given(limits.max_budget),
            kinds: limits.kinds.clone(),
            node_fields: limits.node_fields.clone(),
        };
        Ok(Grants {
            budget: unless_given(Budget::default()),
            tenants: grants(settings.tenant_limits()),
            namespaces: settings.namespace_limits().map(|(name, limits)| (name.to_owned(), grants(limits))).collect(),
        })
    }
}

/// Reads the value of `--args`, and returns it as JSON.
pub fn arguments(text: &str) -> Result<String, String> {
    match &parse_documents("--args", text.as_bytes()).map_err(|error| error.to_string())?[..] {
        [only] if only.value.is_object() => Ok(only.value.to_string()),
        _ => Err("it must be a map, such as '{label: example.com/spot}'".into()),
    }
}

/// Parses a quantity, which must be from 1 to `most`.
fn positive(text: &str, most: u64) -> Result<u64, String> {
    let quantity: Quantity = text.parse().map_err(|_| "it must be a quantity such as 500M or 128Mi")?;
    let value = u64::try_from(quantity.value()).ok().filter(|value| (1..=most).contains(value));
    value.ok_or_else(|| format!("it must be from 1 to {}", amount("memory", most as i64)))
}

pub fn build(directory: &Path, out: &Path) -> anyhow::Result<()> {
    let size = wasched_author::build(directory, out).map_err(classify_error)?;
    note(format_args!("Built {} ({})", out.display(), amount("memory", size as i64)));
    Ok(())
}

/// Turns an error about a path that the user gave into bad input, which exits with status 2.
pub fn classify_error(error: anyhow::Error) -> anyhow::Error {
    if error.is::<UnusablePath>() { bad_input(error) } else { error }
}
