//! Compiled code, linked and ready to be instantiated.
//!
//! wasmtime's instance pool gives a component the memory that it had last time, and after a call clears every page that
//! any call has ever touched there. A *narrow* call, about a few changed nodes, would therefore pay for the columns of
//! a call about all nodes. The pool treats a copy of the code as another component, with memory of its own, so narrow
//! calls run in a copy.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use wasched_cluster::Scene;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use crate::call::Call;
use crate::contract::{CONTRACT_VERSION, Hook};
use crate::imports;
use crate::open_files::{HoldsFiles, OpenFiles};

/// Larger code includes a language runtime, whose start-up touches far more pages than any columns do, so a copy would
/// not help.
const MAX_COPIED_BYTES: usize = 2 << 20;
/// With fewer nodes, whole columns are only a page or two each.
const MIN_NODES: usize = 1000;
/// Making a copy takes milliseconds, which pays off only over many calls. Most plugins never get this many, as their
/// answers are reused.
const NARROW_CALLS_BEFORE_COPY: u32 = 64;

/// What all components of one sandbox are linked against.
pub struct Runtime {
    pub linker: Linker<Call>,
    pub open_files: OpenFiles,
}

pub struct Code {
    runtime: Arc<Runtime>,
    copies: Mutex<Copies>,
}

/// The original code and its copy for narrow calls. Once instantiated, each keeps the image of its initial memory in an
/// open file.
struct Copies {
    original: Arc<Loaded>,
    narrow: OnceLock<Option<Arc<Loaded>>>,
    narrow_calls: u32,
    has_been_called: bool,
    was_called_lately: bool,
}

pub struct Loaded {
    pub pre: InstancePre<Call>,
    /// Indexed by `Hook as usize`.
    pub hooks: [Option<ComponentExportIndex>; Hook::ALL.len()],
}

/// Where the component exports each hook that it has.
pub fn hooks(component: &Component) -> [Option<ComponentExportIndex>; Hook::ALL.len()] {
    Hook::ALL.map(|hook| {
        let interface = format!("wasched:policy/{}@{CONTRACT_VERSION}", hook.interface());
        component.get_export_index(Some(&component.get_export_index(None, &interface)?), hook.name())
    })
}

impl Loaded {
    pub fn link(linker: &Linker<Call>, component: &Component) -> wasmtime::Result<Self> {
        Ok(Self { pre: imports::resolve(linker, component)?, hooks: hooks(component) })
    }

    fn size(&self) -> usize {
        let image = self.pre.component().image_range();
        image.end.addr() - image.start.addr()
    }

    fn copy(&self, linker: &Linker<Call>) -> wasmtime::Result<Arc<Self>> {
        let component = self.pre.component();
        // SAFETY: these are the bytes of code that is already loaded.
        #[allow(unsafe_code)]
        let copy = unsafe { Component::deserialize(component.engine(), component.serialize()?) }?;
        Self::link(linker, &copy).map(Arc::new)
    }
}

impl Copies {
    fn new(original: Arc<Loaded>) -> Self {
        Self { original, narrow: OnceLock::new(), narrow_calls: 0, has_been_called: false, was_called_lately: false }
    }
}

impl Code {
    pub fn new(runtime: &Arc<Runtime>, loaded: Loaded) -> Arc<Self> {
        Arc::new(Self { runtime: runtime.clone(), copies: Mutex::new(Copies::new(Arc::new(loaded))) })
    }

    /// Picks the copy to run for this scene. Every copy gives the same answer for the same fuel.
    pub fn for_scene(self: &Arc<Self>, scene: &Scene) -> Arc<Loaded> {
        let mut copies = self.copies();
        copies.was_called_lately = true;
        let is_first_call = !std::mem::replace(&mut copies.has_been_called, true);
        let is_narrow = scene.cluster.node_count() >= MIN_NODES.max(8 * scene.batch.len());
        copies.narrow_calls = copies.narrow_calls.saturating_add(is_narrow.into());
        let mut chosen = &copies.original;
        if is_narrow && copies.narrow_calls > NARROW_CALLS_BEFORE_COPY && chosen.size() <= MAX_COPIED_BYTES {
            let narrow = copies.narrow.get_or_init(|| chosen.copy(&self.runtime.linker).ok());
            chosen = narrow.as_ref().unwrap_or(chosen);
        }
        let chosen = chosen.clone();
        drop(copies);
        if is_first_call {
            self.runtime.open_files.admit(self.clone());
        }
        chosen
    }

    fn copies(&self) -> MutexGuard<'_, Copies> {
        self.copies.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HoldsFiles for Code {
    fn take_recent_use(&self) -> bool {
        std::mem::take(&mut self.copies().was_called_lately)
    }

    /// wasmtime closes a memory image only when its component is dropped, so the component is replaced by a copy that
    /// has no image yet.
    fn close_files(&self) {
        let mut copies = self.copies();
        match copies.original.copy(&self.runtime.linker) {
            Ok(unused) => *copies = Copies::new(unused),
            // The next call registers the component with `OpenFiles` again, which can then try once more.
            Err(_) => copies.has_been_called = false,
        }
    }
}
