//! `wasched plugin push` and `pull`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wasched_policies::Reference;
use wasched_sandbox::{Hook, digest};

use super::author::{COMPONENT, Subject};
use crate::failure::bad_input;
use crate::output::{amount, note, print};
use crate::rules::block_on;

#[derive(Debug, clap::Args)]
struct Artifact {
    /// The artifact, as [oci://]HOST/REPOSITORY[:TAG][@DIGEST]
    #[arg(value_name = "REFERENCE")]
    reference: Reference,
    /// Talk to the registry without TLS
    #[arg(long)]
    plain_http: bool,
}

/// Upload a component to an OCI registry, and print its reference by digest
#[derive(Debug, clap::Args)]
#[command(after_help = "\
It uses the login that `docker login` or `oras login` has kept. What it prints can be a policy's spec.source.

Examples:
  wasched plugin push registry.example.com/policies/prefer-spot:1.0 prefer-spot.wasm
  wasched plugin push localhost:5000/prefer-spot --plain-http")]
pub struct Push {
    #[command(flatten)]
    artifact: Artifact,
    #[command(flatten)]
    subject: Subject,
}

impl Push {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Artifact { reference, plain_http } = self.artifact;
        if reference.is_pinned() {
            return Err(bad_input(format!("{reference}: push to a tag; the digest follows from what is pushed")));
        }
        let plugin = self.subject.load()?;
        let path = if self.subject.path.is_dir() { self.subject.path.join(COMPONENT) } else { self.subject.path };
        let wasm = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::ensure!(digest(&wasm) == plugin.digest(), "{} changed while it was being checked", path.display());
        let export = |hook: Hook| format!("wasched:policy/{}@{}", hook.interface(), plugin.contract_version());
        let exports: Vec<String> = plugin.hooks().map(export).collect();
        let pushed = block_on(wasched_policies::push(&reference, plain_http, &wasm, plugin.imports(), &exports))?
            .with_context(|| format!("cannot push {reference}"))?;
        note(format_args!("Pushed {} ({}) to {reference}", path.display(), amount("memory", wasm.len() as i64)));
        print(&format!("{pushed}\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Download a component from an OCI registry, and print its reference by digest
#[derive(Debug, clap::Args)]
#[command(after_help = "\
It uses the login that `docker login` or `oras login` has kept. It checks digests, but not signatures.

Examples:
  wasched plugin pull registry.example.com/policies/prefer-spot:1.0
  wasched plugin pull localhost:5000/prefer-spot --plain-http --out policies/spot.wasm")]
pub struct Pull {
    #[command(flatten)]
    artifact: Artifact,
    /// The file to write or replace [default: NAME.wasm, after the repository, unless that holds something else]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Pull {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Artifact { reference, plain_http } = self.artifact;
        let (wasm, pulled) = block_on(wasched_policies::pull(&reference, plain_http))?
            .with_context(|| format!("cannot pull {reference}"))?;
        let path = self.out.clone().unwrap_or_else(|| format!("{}.wasm", reference.name()).into());
        if self.out.is_none() && std::fs::read(&path).is_ok_and(|present| present != wasm) {
            let path = path.display();
            return Err(bad_input(format!("{path} exists and holds something else; to replace it, add --out {path}")));
        }
        wasched_author::replace(&path, &wasm).with_context(|| format!("cannot write {}", path.display()))?;
        note(format_args!("Pulled {} ({})", path.display(), amount("memory", wasm.len() as i64)));
        print(&format!("{pulled}\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}
