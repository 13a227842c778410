//! Compiled code, linked and ready to be instantiated.
//!
//! The pool gives a component the memory that it had last time, and afterwards clears every page that any call has ever
//! touched there. A call about one changed node would so pay for the columns of a call about all of them. To the pool a
//! copy of the code is another component, with memory of its own, so narrow calls go to a copy.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use wasched_cluster::Scene;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use crate::call::Call;
use crate::contract::{CONTRACT_VERSION, Hook};
use crate::imports;
use crate::open_files::{HoldsFiles, OpenFiles};

/// Larger code holds a runtime, whose start touches far more pages than any columns do.
const MAX_COPIED_BYTES: usize = 2 << 20;
/// With fewer nodes, whole columns are only a page or two each.
const MIN_NODES: usize = 1000;
/// Making a copy takes milliseconds, which only many calls win back. Most plugins' answers are reused instead.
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

/// From its first instance on, each copy keeps the image of its initial memory in an open file.
struct Copies {
    original: Arc<Loaded>,
    narrow: OnceLock<Option<Arc<Loaded>>>,
    narrow_calls: u32,
    has_been_called: bool,
    was_called_lately: bool,
}

pub struct Loaded {
    pub pre: InstancePre<Call>,
    /// By `Hook as usize`.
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

    /// Every copy gives the same answer for the same fuel.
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

    /// wasmtime closes an image only with its component, so the component is replaced by a copy that has none yet.
    fn close_files(&self) {
        let mut copies = self.copies();
        match copies.original.copy(&self.runtime.linker) {
            Ok(unused) => *copies = Copies::new(unused),
            // Its next call puts it back among the holders, to be tried again.
            Err(_) => copies.has_been_called = false,
        }
    }
}
