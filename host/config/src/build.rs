//! Builds the engine's profiles from a configuration's lists of plugin names.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use wasched_engine::{Policy, Profile, Provenance};
use wasched_manifests::{InputError, Problem};
use wasched_sandbox::{FailureKind, Sandbox, Setup};

use crate::Config;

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

impl Config {
    /// Loads the built-in plugins that the profiles use, and has each check its arguments.
    pub fn build(&self, sandbox: &Sandbox) -> Result<Vec<Profile>, BuildError> {
        // Profiles that give a plugin the same arguments share one policy, so they also share its cached answers.
        let mut policies: HashMap<(String, String), Arc<Policy>> = HashMap::new();
        let mut profiles = Vec::new();
        for (index, plan) in self.profiles.iter().enumerate() {
            let mut policy = |name: &String| {
                let args = Value::Object(plan.args.get(name).cloned().unwrap_or_default()).to_string();
                let key = (name.clone(), args);
                if !policies.contains_key(&key) {
                    policies.insert(key.clone(), Arc::new(self.load(sandbox, index, name, &key.1)?));
                }
                Ok::<_, BuildError>(policies[&key].clone())
            };
            profiles.push(Profile {
                name: plan.name.clone(),
                predicates: plan.filter.iter().map(&mut policy).collect::<Result<_, _>>()?,
                scorers: plan
                    .score
                    .iter()
                    .map(|(name, weight)| Ok((policy(name)?, *weight)))
                    .collect::<Result<_, _>>()?,
                reservers: plan.reserve.iter().map(&mut policy).collect::<Result<_, _>>()?,
                groupers: plan.groupers.iter().map(&mut policy).collect::<Result<_, _>>()?,
                proposers: plan.proposers.iter().map(&mut policy).collect::<Result<_, _>>()?,
                preemption: plan.preemption,
            });
        }
        Ok(profiles)
    }

    /// Loads one built-in plugin, and has it check `args`. `profile` is the profile's index, for the error.
    fn load(&self, sandbox: &Sandbox, profile: usize, name: &str, args: &str) -> Result<Policy, BuildError> {
        let broken = |what: String| BuildError::Plugin(name.to_owned(), what);
        let builtin = wasched_builtins::find(name).ok_or_else(|| broken("is missing from this build".to_owned()))?;
        let plugin = sandbox.load_embedded(builtin.wasm).map_err(|error| broken(format!("does not load: {error}")))?;
        let setup = Setup { args: args.to_owned(), ..Setup::default() };
        let plugin = plugin.validate(&setup).map_err(|failure| match failure.kind {
            FailureKind::Reported(text) | FailureKind::Arguments(text) => {
                let field = format!("profiles[{profile}].pluginConfig[{name}].args");
                BuildError::Arguments(self.origin.error(Problem::at(field, text)))
            }
            _ => broken(failure.to_string()),
        })?;
        let provenance = Provenance { generation: None, reference: Some(format!("builtin://{name}")) };
        Ok(Policy { provenance, ..Policy::new(name, plugin, setup) })
    }
}
