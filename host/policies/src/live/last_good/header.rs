//! The metadata that is stored beside the component of a last good version.

use serde::{Deserialize, Serialize};

use crate::fetch::Fetched;
use crate::object::Declared;
use crate::version::Version;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub declared: Declared,
    /// The digest of the component.
    pub digest: String,
    pub signer: Option<String>,
    #[serde(default)]
    pub manifest: Option<String>,
}

impl Header {
    pub fn of(version: &Version) -> Self {
        Self {
            declared: version.declared.clone(),
            digest: version.policy.plugin.digest().to_owned(),
            signer: version.signer.clone(),
            manifest: version.manifest.clone(),
        }
    }

    pub fn revision(&self) -> String {
        self.declared.revision(&self.digest)
    }

    /// Returns `wasm` with this header's signer and manifest, or `None` if its digest does not match.
    pub fn with_component(&self, wasm: Vec<u8>) -> Option<Fetched> {
        let is_own = wasched_sandbox::digest(&wasm) == self.digest;
        is_own.then(|| Fetched { wasm, signer: self.signer.clone(), manifest: self.manifest.clone() })
    }
}
