//! Configures wasmtime, with only those features that are deterministic and can be metered.

use std::sync::Arc;
use std::time::Duration;

use rustix::mm::MprotectFlags;
use wasmtime::component::Component;
use wasmtime::{Config, CustomCodeMemory, Enabled, Engine, OperatorCost, PoolingAllocationConfig, Result};

use crate::budget::Budget;

// Components of all five supported languages have 1 memory, 2 tables of up to 8,000 elements, and up to 14 instances.
pub const MAX_TABLES: u32 = 4;
pub const MAX_TABLE_ELEMENTS: usize = 20_000;
pub const MAX_CORE_INSTANCES: u32 = 32;

/// The number of slots in the instance pool. A slot stays warm for the plugin that used it last, so the pool is sized
/// for the plugins in use, and not for concurrent calls. Each slot reserves 4 GiB of address space, and no memory.
const SLOTS: u32 = 256;

/// How often a running guest is made to check its CPU time.
const EPOCH: Duration = Duration::from_millis(20);

/// The process that code is compiled for. Code for one does not load in the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Scheduler,
    Worker,
}

/// The engine of the scheduler's own process, with a thread that advances its epoch.
pub fn for_running() -> Result<Engine> {
    let engine = with_pool(SLOTS)?;
    let weak = engine.weak();
    std::thread::Builder::new().name("epoch".into()).spawn(move || {
        while let Some(engine) = weak.upgrade() {
            engine.increment_epoch();
            drop(engine);
            std::thread::sleep(EPOCH);
        }
    })?;
    Ok(engine)
}

/// The engine of a worker. Its code checks memory bounds itself and reserves no address space, so a limit on address
/// space can bound the worker's memory. It has no epochs, because the scheduler watches the worker's CPU time.
///
/// No guest's memory grows by more than `max_growth` bytes.
pub fn for_worker(max_growth: u64) -> Result<Engine> {
    let mut config = config();
    config
        .epoch_interruption(false)
        .memory_reservation(0)
        .memory_reservation_for_growth(max_growth)
        .memory_guard_size(64 << 10)
        .with_custom_code_memory(Some(Arc::new(MappedCode)));
    Engine::new(&config)
}

pub fn for_compiling(layout: Layout) -> Result<Engine> {
    match layout {
        // The compiler has the scheduler's limits per component, so an oversized component is refused before it reaches
        // the scheduler.
        Layout::Scheduler => with_pool(1),
        Layout::Worker => for_worker(0),
    }
}

/// Compiles `wasm` in this process. The error says what is wrong with the component, and what to do.
pub fn compile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>, String> {
    // Unlike precompiling, making a `Component` checks it against the limits of the pool.
    Component::from_binary(engine, wasm).and_then(|component| component.serialize()).map_err(|error| {
        format!("it is damaged, cut short, or beyond what the sandbox allows; build or download it again ({error:#})")
    })
}

/// Lets wasmtime run code from a mapping that it did not make, as a worker cannot open its artifacts by their paths.
struct MappedCode;

impl MappedCode {
    fn protect(start: *const u8, length: usize, flags: MprotectFlags) -> Result<()> {
        // SAFETY: wasmtime passes whole pages that hold nothing but compiled code, none of which is running.
        #[allow(unsafe_code)]
        Ok(unsafe { rustix::mm::mprotect(start.cast_mut().cast(), length, flags) }?)
    }
}

impl CustomCodeMemory for MappedCode {
    fn required_alignment(&self) -> usize {
        rustix::param::page_size()
    }

    fn publish_executable(&self, start: *const u8, length: usize) -> Result<()> {
        Self::protect(start, length, MprotectFlags::READ | MprotectFlags::EXEC)
    }

    fn unpublish_executable(&self, start: *const u8, length: usize) -> Result<()> {
        Self::protect(start, length, MprotectFlags::READ | MprotectFlags::WRITE)
    }
}

/// An engine with an instance pool. If there is too little address space for one, calls are slower and only the store's
/// limiter enforces the limits.
fn with_pool(slots: u32) -> Result<Engine> {
    let mut config = config();
    if address_space_limit().is_some() {
        // Without 4 GiB to reserve for each memory, compiled code checks bounds itself. The compiler's process inherits
        // the limit, and so makes code for the same layout.
        config.memory_reservation(0).memory_reservation_for_growth(16 << 20).memory_guard_size(64 << 10);
        return Engine::new(&config);
    }
    Engine::new(config.clone().allocation_strategy(pool(slots))).or_else(|_| Engine::new(&config))
}

/// The bytes that `ulimit -v` allows, if that is too few for the pool.
fn address_space_limit() -> Option<u64> {
    const AMPLE: u64 = 2 << 40;
    rustix::process::getrlimit(rustix::process::Resource::As).current.filter(|&bytes| bytes < AMPLE)
}

/// A hint to append to a message about a failed allocation. Empty unless `ulimit -v` may be the cause.
pub fn address_space_hint() -> String {
    let hint = |bytes: u64| format!("; the process's address space is limited to {} MiB (ulimit -v)", bytes >> 20);
    address_space_limit().map(hint).unwrap_or_default()
}

fn config() -> Config {
    let mut cost = OperatorCost::new();
    // Growing calls into the host, and at the usual price a loop of it would last ten times as long as its fuel.
    cost.MemoryGrow = u8::MAX;
    cost.TableGrow = u8::MAX;
    cost.variable.memory_grow_per_page = u8::MAX;
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .operator_cost(cost)
        .epoch_interruption(true)
        .cranelift_nan_canonicalization(true)
        .wasm_relaxed_simd(false)
        .wasm_memory64(false)
        // Backtraces need neither, and both make compiled code larger and slower to load and drop.
        .generate_address_map(false)
        .native_unwind_info(false);
    config
}

fn pool(slots: u32) -> PoolingAllocationConfig {
    // wasmtime clears resident memory itself between calls, which saves faulting it in again. If the kernel cannot
    // report which pages are dirty, all of it is cleared every time, so less is kept.
    let resident = if PoolingAllocationConfig::is_pagemap_scan_available() { 4 << 20 } else { 256 << 10 };
    let mut pool = PoolingAllocationConfig::new();
    pool.max_memories_per_component(1)
        .max_memory_size(Budget::MAX_MEMORY)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .total_component_instances(slots)
        .total_memories(slots)
        .total_tables(slots * MAX_TABLES)
        .total_core_instances(slots * MAX_CORE_INSTANCES)
        .max_unused_warm_slots(slots)
        .linear_memory_keep_resident(resident)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}
