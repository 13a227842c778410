//! Reads the files of `--baseline` or `--candidate`, which make up one side of a comparison.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasched_engine::{Policy, PolicySet};
use wasched_manifests::{Document, manifests_under, read_documents};
use wasched_policies::Lookup;
use wasched_recording::{Changes, Recording};

use crate::components::{component_in, sandbox};
use crate::exit::bad_input;
use crate::input::Input;
use crate::live_input::LiveInput;
use crate::output;
use crate::policy_flags::PolicyFlags;
use crate::runtime::block_on;

pub struct Side {
    /// The flags that both sides share, with this side's components and configuration added.
    pub rules: PolicyFlags,
    /// This side's own policy objects.
    pub policies: Vec<Document>,
}

impl Side {
    pub fn read(shared: &PolicyFlags, paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut rules = shared.clone();
        let mut policies = Vec::new();
        let mut config = None;
        for path in paths {
            if path.extension().is_some_and(|extension| extension == "wasm") {
                rules.plugins.push(path.clone());
                continue;
            }
            let files = if path.is_dir() { manifests_under(path).map_err(bad_input)? } else { vec![path.clone()] };
            let mut is_empty = true;
            for file in files {
                for document in read_documents(&file)?.into_iter().flat_map(items) {
                    is_empty = false;
                    if document.value["apiVersion"].as_str().is_some_and(|version| version.starts_with("wasched.io/")) {
                        policies.push(document);
                    } else if document.value["kind"] != "KubeSchedulerConfiguration" {
                        let text = "not a policy or a KubeSchedulerConfiguration; the cluster's objects go with -f";
                        return Err(bad_input(format!("{}: {text}", document.origin)));
                    } else if config.replace(file.clone()).is_some() {
                        return Err(bad_input(format!("{}: this side has a configuration already", document.origin)));
                    }
                }
            }
            if is_empty {
                return Err(bad_input(format!("{}: holds no policy or configuration", path.display())));
            }
        }
        rules.config = config.or(rules.config);
        Ok(Self { rules, policies })
    }

    /// Returns how this side differs from the recorded policies, or `None` if it has no configuration, component or
    /// policy.
    pub fn into_changes(mut self, recording: &Recording, input: &Input) -> anyhow::Result<Option<Changes>> {
        if self.rules.config.is_none() && self.rules.plugins.is_empty() && self.policies.is_empty() {
            return Ok(None);
        }
        let mut changes = Changes::default();
        if self.rules.config.is_some() {
            changes.profiles = Some(self.rules.profiles(&self.rules.config("wasched")?)?);
        }
        let namespace = input.namespace();
        for path in std::mem::take(&mut self.rules.plugins) {
            match recorded_policy_of(&path, recording, namespace)? {
                Some(name) => {
                    let tenant = name.split_once('/').map(|(namespace, _)| namespace);
                    let plugin = component_in(sandbox()?, &path, tenant)?;
                    changes.components.insert(name, plugin);
                }
                None => self.rules.plugins.push(path),
            }
        }
        changes.policies = enforced_everywhere(&self.load(input, namespace.unwrap_or("default"))?);
        for name in changes.names().filter(|name| !recording.policy_names().contains(*name)) {
            output::note(format_args!("note: no recorded policy is called {name}, so it is added to them"));
        }
        Ok(Some(changes))
    }

    /// Loads this side's policies. Their ConfigMaps come from `-f`. Without `-f`, the live cluster is contacted only if
    /// a policy has a `configmap://` source.
    fn load(&self, input: &Input, namespace: &str) -> anyhow::Result<PolicySet> {
        let specs = self.policies.iter().flat_map(|policy| [&policy.value["spec"], &policy.value["spec"]["candidate"]]);
        let needs_config_map =
            specs.filter_map(|spec| spec["source"].as_str()).any(|source| source.starts_with("configmap://"));
        let live = (input.files.is_empty() && needs_config_map).then(|| LiveInput::open(&input.kube)).transpose()?;
        let lookup = match &live {
            Some(live) => live.lookup(),
            None if input.files.is_empty() => Lookup::Given(Vec::new()),
            None => input.load()?.lookup(),
        };
        let plugins = self.rules.plugins()?;
        let mut set = block_on(self.rules.loader(&plugins, lookup)?.load_all(&self.policies, namespace))??;
        set.policies.extend(plugins);
        Ok(set)
    }
}

/// Finds the recorded policy that has the name of the component's file. A tenant's policy matches without its namespace
/// too.
fn recorded_policy_of(path: &Path, recording: &Recording, namespace: Option<&str>) -> anyhow::Result<Option<String>> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_meant = |name: &&String| match name.split_once('/') {
        Some((own, name)) => name == stem && namespace.is_none_or(|wanted| wanted == own),
        None => **name == stem && namespace.is_none(),
    };
    let names: Vec<&String> = recording.policy_names().iter().filter(is_meant).collect();
    match names[..] {
        [] | [_] => Ok(names.first().copied().cloned()),
        _ if names.iter().any(|name| **name == stem) => Ok(Some(stem.into_owned())),
        [first, second, ..] => {
            Err(bad_input(format!("{}: {first} and {second} both have this name; choose with -n", path.display())))
        }
    }
}

/// Enforces every shadow policy and promotes every candidate, because the user asks what the new version would do.
fn enforced_everywhere(set: &PolicySet) -> Vec<Arc<Policy>> {
    let enforced = |stable: &Arc<Policy>| {
        let name = &stable.name;
        if stable.shadow {
            output::note(format_args!("note: {name} is in shadow mode, and is compared as if it were enforced"));
        }
        let candidate = set.candidates.iter().find(|candidate| Arc::ptr_eq(&candidate.stable, stable));
        if candidate.is_some() {
            output::note(format_args!("note: the candidate of {name} is compared as if it were promoted"));
        }
        let newest = candidate.map_or(stable, |candidate| &candidate.policy);
        Arc::new(Policy { shadow: false, is_candidate: false, ..Policy::clone(newest) })
    };
    set.policies.iter().map(enforced).collect()
}

/// The items of a `List`, or any other document as the only item.
fn items(document: Document) -> Vec<Document> {
    match document.value["items"].as_array() {
        Some(items) => {
            items.iter().map(|item| Document { value: item.clone(), origin: document.origin.clone() }).collect()
        }
        None => vec![document],
    }
}
