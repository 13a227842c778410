//! `wasched plugin pull`: downloads a component from a registry or from ConfigMaps.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wasched_policies::Lookup;

use super::remote::{Access, Remote};
use crate::exit::bad_input;
use crate::output::{amount, note, print};
use crate::runtime::block_on;

/// Download a component from an OCI registry or from ConfigMaps, and print its spec.source
#[derive(Debug, clap::Args)]
#[command(after_help = "\
For a registry it uses the login that `docker login` or `oras login` has kept, and prints the reference by digest.
It checks digests, but not signatures.

Examples:
  wasched plugin pull configmap://prefer-spot -n shop
  wasched plugin pull registry.example.com/policies/prefer-spot:1.0
  wasched plugin pull localhost:5000/prefer-spot --plain-http --out policies/spot.wasm")]
pub struct Args {
    /// Where it is: [oci://]HOST/REPOSITORY[:TAG][@DIGEST], or configmap://NAME[/KEY]
    #[arg(value_name = "REFERENCE")]
    reference: String,
    /// The file to write or replace [default: NAME.wasm, after the repository or ConfigMap, unless that holds something else]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

struct Pulled {
    wasm: Vec<u8>,
    /// The name of the repository or the ConfigMap, which the default file is named after.
    name: String,
    source: String,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Pulled { wasm, name, source } = block_on(self.download())??;
        let path = self.out.clone().unwrap_or_else(|| format!("{name}.wasm").into());
        if self.out.is_none() && std::fs::read(&path).is_ok_and(|present| present != wasm) {
            let path = path.display();
            return Err(bad_input(format!("{path} exists and holds something else; to replace it, add --out {path}")));
        }
        wasched_author::replace(&path, &wasm).with_context(|| format!("cannot write {}", path.display()))?;
        note(format_args!("Pulled {} ({})", path.display(), amount("memory", wasm.len() as i64)));
        print(&format!("{source}\n"))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn download(&self) -> anyhow::Result<Pulled> {
        match self.access.open(&self.reference).await? {
            Remote::Registry { reference, plain_http } => {
                let pulled = wasched_policies::pull(&reference, plain_http).await;
                let (wasm, pinned) = pulled.with_context(|| format!("cannot pull {reference}"))?;
                Ok(Pulled { wasm, name: reference.name().to_owned(), source: pinned.to_string() })
            }
            Remote::ConfigMap { location, client } => {
                let read = wasched_policies::read_config_map(&location, &Lookup::Cluster(client)).await;
                let (wasm, _) = read.with_context(|| format!("cannot pull {location}"))?;
                Ok(Pulled { wasm, name: location.object.name.to_string(), source: location.to_string() })
            }
        }
    }
}
