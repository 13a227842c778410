//! Loads the components that a recording names, each once.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use wasched_sandbox::{CompileLimits, MAX_COMPONENT_BYTES, Plugin, Sandbox, digest};

use crate::format::{Version, names};
use crate::read::RecordingError;

/// The cache is emptied when it holds this many components. A policy that is still in use keeps its own.
const MAX_LOADED: usize = 256;

/// A cache of loaded components. A recording is untrusted input, so its components are compiled in a confined process,
/// and a tenant's run in that tenant's worker.
pub struct Components {
    sandbox: Sandbox,
    /// The components, by digest and by the tenant whose worker has loaded them.
    loaded: HashMap<(String, Option<String>), Plugin>,
    /// The digest of each of this program's built-in plugins.
    own_digests: HashMap<&'static str, String>,
}

impl Components {
    /// Makes an empty cache.
    pub fn new(sandbox: Sandbox) -> Self {
        let own_digests = wasched_builtins::BUILTINS.iter().map(|builtin| (builtin.name, digest(builtin.wasm)));
        Self { sandbox, loaded: HashMap::new(), own_digests: own_digests.collect() }
    }

    /// Whether `version` is a built-in plugin of which this program has a different build.
    pub fn has_other_build_of(&self, version: &Version) -> bool {
        version.builtin().and_then(|name| self.own_digests.get(name)).is_some_and(|own| *own != version.digest)
    }

    /// Loads the version's component from beside `segment`. With `prefers_own`, a built-in plugin is this program's
    /// build.
    pub(super) fn load(
        &mut self,
        version: &Version,
        prefers_own: bool,
        segment: &Path,
    ) -> Result<Plugin, RecordingError> {
        let own = version.builtin().and_then(wasched_builtins::find);
        let own = own.filter(|_| prefers_own || !self.has_other_build_of(version));
        let wanted = own.map_or(&version.digest, |builtin| &self.own_digests[builtin.name]);
        let key = (wanted.clone(), version.tenant.clone());
        if let Some(plugin) = self.loaded.get(&key) {
            return Ok(plugin.clone());
        }
        let path = segment.with_file_name(names::component(wanted));
        let unusable =
            |why: String| RecordingError::new(&path, format!("the component of policy {:?} {why}", version.name));
        let wasm = match own {
            Some(builtin) => builtin.wasm.to_vec(),
            None => read(&path).map_err(|error| unusable(format!("cannot be read: {error}")))?,
        };
        if digest(&wasm) != *wanted {
            return Err(unusable("is damaged".into()));
        }
        let loaded = match (&version.tenant, own) {
            (Some(namespace), _) => self.sandbox.load_for_tenant(namespace, &wasm, CompileLimits::default()),
            (None, Some(builtin)) => self.sandbox.load_embedded(builtin.wasm),
            (None, None) => self.sandbox.load(&wasm, CompileLimits::default()),
        };
        let plugin = loaded.map_err(|error| unusable(format!("does not load: {error}")))?;
        if self.loaded.len() == MAX_LOADED {
            self.loaded.clear();
        }
        self.loaded.insert(key, plugin.clone());
        Ok(plugin)
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut wasm = Vec::new();
    zstd::stream::read::Decoder::new(File::open(path)?)?.take(MAX_COMPONENT_BYTES as u64).read_to_end(&mut wasm)?;
    Ok(wasm)
}
