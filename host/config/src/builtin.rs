//! Loads a built-in plugin that a profile names.

use wasched_engine::{Policy, Provenance};
use wasched_manifests::{InputError, Origin, Problem};
use wasched_sandbox::{FailureKind, Sandbox, Setup};

/// Why the profiles of a configuration cannot be built.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// A plugin refused its arguments.
    #[error(transparent)]
    Arguments(InputError),
    /// A built-in plugin did not load or start, which is no fault of the configuration's.
    #[error("built-in plugin {0} {1}")]
    Plugin(String, String),
}

/// Loads one built-in plugin, and has it check `args`. `origin` and `profile`, an index, are for the error.
pub(crate) fn load_builtin(
    sandbox: &Sandbox,
    origin: &Origin,
    profile: usize,
    name: &str,
    args: &str,
) -> Result<Policy, BuildError> {
    let broken = |what: String| BuildError::Plugin(name.to_owned(), what);
    let builtin = wasched_builtins::find(name).ok_or_else(|| broken("is missing from this build".to_owned()))?;
    let plugin = sandbox.load_embedded(builtin.wasm).map_err(|error| broken(format!("does not load: {error}")))?;
    let setup = Setup { args: args.to_owned(), ..Setup::default() };
    let plugin = plugin.validate(&setup).map_err(|failure| match failure.kind {
        FailureKind::Reported(text) | FailureKind::Arguments(text) => {
            let field = format!("profiles[{profile}].pluginConfig[{name}].args");
            BuildError::Arguments(origin.error(Problem::at(field, text)))
        }
        _ => broken(failure.to_string()),
    })?;
    let provenance = Provenance { generation: None, reference: Some(format!("builtin://{name}")) };
    Ok(Policy { provenance, ..Policy::new(name, plugin, setup) })
}
