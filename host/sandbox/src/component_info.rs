//! What a component exports and imports.

use serde::{Deserialize, Serialize};

use crate::contract::Hook;
use crate::text::line;

/// Imports beyond this many are left out. Stock toolchains import about thirty interfaces.
const MAX_IMPORTS: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ComponentInfo {
    /// Indexed by `Hook as usize`.
    pub has_hook: [bool; Hook::ALL.len()],
    /// The version of `wasched:policy` that the component was built for.
    pub contract: String,
    pub imports: Vec<String>,
    /// The bytes of memory that an instance starts with, at most.
    pub initial_memory: u64,
}

impl ComponentInfo {
    /// Makes the texts bounded and printable, as they come from a component or a worker.
    pub fn sanitized(self) -> Self {
        let imports = self.imports.iter().take(MAX_IMPORTS).map(|name| line(name)).collect();
        Self { contract: line(&self.contract), imports, ..self }
    }
}
