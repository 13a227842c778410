//! `wasched plugin push`: uploads a component to a registry or into ConfigMaps.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use wasched_policies::{ConfigMapLocation, PushError, Reference, push_config_map, signature_path};
use wasched_sandbox::{Hook, Plugin, digest};

use super::author::{COMPONENT, ComponentArg};
use super::remote::{Access, Remote};
use crate::exit::bad_input;
use crate::output::{amount, note, print, warning};
use crate::runtime::Background;

/// Upload a component to an OCI registry or into ConfigMaps, and print its spec.source
#[derive(Debug, clap::Args)]
#[command(after_help = "\
For a registry it uses the login that `docker login` or `oras login` has kept, and prints the reference by digest.
In a cluster it compresses the component over as many ConfigMaps as it takes, and adds FILE.wasm.sig if there is one.

Examples:
  wasched plugin push configmap://prefer-spot prefer-spot.wasm -n shop
  wasched plugin push registry.example.com/policies/prefer-spot:1.0 prefer-spot.wasm
  wasched plugin push localhost:5000/prefer-spot --plain-http")]
pub struct Args {
    /// Where it goes: [oci://]HOST/REPOSITORY[:TAG], or configmap://NAME[/KEY]
    #[arg(value_name = "REFERENCE")]
    reference: String,
    #[command(flatten)]
    component: ComponentArg,
    #[command(flatten)]
    access: Access,
}

/// A component that has been read and is known to compile.
struct Component {
    path: PathBuf,
    wasm: Vec<u8>,
    plugin: Plugin,
}

impl Args {
    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        // Accept `FILE configmap://NAME` too, in the order of `cp`. No path starts with that scheme.
        if let Some(last) = self.component.path.to_str().filter(|last| last.starts_with(ConfigMapLocation::SCHEME)) {
            self.component.path = std::mem::replace(&mut self.reference, last.to_owned()).into();
        }
        let background = Background::start()?;
        let source = match background.handle.block_on(self.access.open(&self.reference))? {
            Remote::Registry { reference, .. } if reference.is_pinned() => {
                return Err(bad_input(format!("{reference}: push to a tag; the digest follows from what is pushed")));
            }
            Remote::Registry { reference, plain_http } => {
                background.handle.block_on(Component::read(self.component)?.push_artifact(&reference, plain_http))?
            }
            Remote::ConfigMap { location, client } => {
                background.handle.block_on(Component::read(self.component)?.push_parts(&location, &client))?
            }
        };
        print(&format!("{source}\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Component {
    fn read(component: ComponentArg) -> anyhow::Result<Self> {
        let plugin = component.load()?;
        let path = if component.path.is_dir() { component.path.join(COMPONENT) } else { component.path };
        let wasm = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::ensure!(digest(&wasm) == plugin.digest(), "{} changed while it was being checked", path.display());
        Ok(Self { path, wasm, plugin })
    }

    async fn push_artifact(&self, reference: &Reference, plain_http: bool) -> anyhow::Result<String> {
        let export = |hook: Hook| format!("wasched:policy/{}@{}", hook.interface(), self.plugin.contract_version());
        let exports: Vec<String> =
            Hook::ALL.into_iter().filter(|hook| self.plugin.exports(*hook)).map(export).collect();
        let pushed = wasched_policies::push(reference, plain_http, &self.wasm, self.plugin.imports(), &exports).await;
        let pushed = pushed.with_context(|| format!("cannot push {reference}"))?;
        note(format_args!("Pushed {} to {reference}", self.describe()));
        Ok(pushed.to_string())
    }

    async fn push_parts(&self, location: &ConfigMapLocation, client: &kube::Client) -> anyhow::Result<String> {
        let signature = read_if_present(&signature_path(&self.path))?;
        let pushed =
            push_config_map(location, client, &self.wasm, signature.as_deref()).await.map_err(|error| match error {
                PushError::Invalid(_) => bad_input(error),
                error => error.into(),
            });
        let pushed = pushed.with_context(|| format!("cannot push {location}"))?;
        pushed.warnings.iter().for_each(warning);
        let signed = if signature.is_some() { " and its signature" } else { "" };
        note(format_args!("Pushed {}{signed} in {} part(s). For the policy's spec:", self.describe(), pushed.parts));
        note(format_args!("  source: {location}"));
        note(format_args!("  digest: {}", self.plugin.digest()));
        Ok(location.to_string())
    }

    fn describe(&self) -> String {
        format!("{} ({})", self.path.display(), amount("memory", self.wasm.len() as i64))
    }
}

fn read_if_present(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(bad_input(format!("cannot read {}: {error}", path.display()))),
    }
}
