//! Compiled code, linked and ready to be instantiated.
//!
//! The pool gives a component the memory that it had last time, and afterwards clears every page that any call has ever
//! touched there. A call about one changed node would so pay for the columns of a call about all of them. To the pool a
//! copy of the code is another component, with memory of its own, so narrow calls go to a copy.

use std::sync::{Arc, OnceLock};

use wasched_cluster::Scene;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use crate::call::Call;
use crate::{CONTRACT_VERSION, Hook, imports};

/// Larger code holds a runtime, whose start touches far more pages than any columns do.
const MAX_COPIED_BYTES: usize = 2 << 20;
/// With fewer nodes, whole columns are only a page or two each.
const MIN_NODES: usize = 1000;

pub struct Code {
    pub original: Loaded,
    linker: Arc<Linker<Call>>,
    /// Made at the first narrow call.
    copy: OnceLock<Option<Loaded>>,
}

pub struct Loaded {
    pub pre: InstancePre<Call>,
    /// By `Hook as usize`.
    pub hooks: [Option<ComponentExportIndex>; 4],
}

/// Where the component exports each hook that it has.
pub fn hooks(component: &Component) -> [Option<ComponentExportIndex>; 4] {
    Hook::ALL.map(|hook| {
        let interface = format!("wasched:policy/{}@{CONTRACT_VERSION}", hook.interface());
        component.get_export_index(Some(&component.get_export_index(None, &interface)?), hook.name())
    })
}

impl Loaded {
    fn link(linker: &Linker<Call>, component: &Component) -> wasmtime::Result<Self> {
        Ok(Self { pre: imports::resolve(linker, component)?, hooks: hooks(component) })
    }
}

impl Code {
    pub fn link(linker: &Arc<Linker<Call>>, component: &Component) -> wasmtime::Result<Self> {
        Ok(Self { original: Loaded::link(linker, component)?, linker: linker.clone(), copy: OnceLock::new() })
    }

    /// Either gives the same answer for the same fuel.
    pub fn for_scene(&self, scene: &Scene) -> &Loaded {
        let is_narrow = scene.cluster.node_count() >= MIN_NODES.max(8 * scene.batch.len());
        is_narrow.then(|| self.copy.get_or_init(|| self.copied()).as_ref()).flatten().unwrap_or(&self.original)
    }

    fn copied(&self) -> Option<Loaded> {
        let component = self.original.pre.component();
        let image = component.image_range();
        if image.end.addr() - image.start.addr() > MAX_COPIED_BYTES {
            return None;
        }
        // SAFETY: these are the bytes of code that is already loaded.
        #[allow(unsafe_code)]
        let copy = unsafe { Component::deserialize(component.engine(), component.serialize().ok()?) };
        Loaded::link(&self.linker, &copy.ok()?).ok()
    }
}
