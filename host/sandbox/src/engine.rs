//! wasmtime, narrowed to what is deterministic and can be metered.

use std::time::Duration;

use wasmtime::{Config, Enabled, Engine, OperatorCost, PoolingAllocationConfig, Result};

use crate::Budget;

// Components of all five supported languages have 1 memory, 2 tables of up to 8,000 elements, and up to 14 instances.
pub const MAX_TABLES: u32 = 4;
pub const MAX_TABLE_ELEMENTS: usize = 20_000;
pub const MAX_CORE_INSTANCES: u32 = 32;

/// A slot stays warm for the plugin that used it last, so this is sized for plugins in use and not for calls at once.
/// Each reserves 4 GiB of address space, and no memory.
const SLOTS: u32 = 256;

/// How often a running guest is made to check its CPU time.
const EPOCH: Duration = Duration::from_millis(20);

pub fn for_running() -> Result<Engine> {
    // Where address space is limited there is no room for a pool. Calls are then slower, and the limiter alone guards.
    let engine = Engine::new(config().allocation_strategy(pool(SLOTS))).or_else(|_| Engine::new(&config()))?;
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

/// Has the same limits per component, so that an oversized one is refused before it reaches the scheduler.
pub fn for_compiling() -> Result<Engine> {
    Engine::new(config().allocation_strategy(pool(1))).or_else(|_| Engine::new(&config()))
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
    // Memory that stays resident is cleared by hand between calls, which saves faulting it in again. Where the kernel
    // cannot say which pages are dirty, all of it is cleared every time.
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
