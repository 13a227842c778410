//! The resource limits of one call and of one compilation.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The limits of one call, instantiation included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// About one unit per wasm instruction, or per byte that the host copies. Guests burn 1 to 7 units a nanosecond.
    pub fuel: u64,
    /// Bytes of linear memory. The host may hold as much again for the call's handles. At most [`Self::MAX_MEMORY`].
    pub memory: usize,
}

impl Budget {
    /// The size of a slot in the instance pool.
    pub const MAX_MEMORY: usize = 512 << 20;

    /// The limit on CPU time. It catches work that fuel does not count, such as page faults, and is far more than the
    /// fuel should last.
    pub(crate) fn cpu_time(&self) -> Duration {
        Duration::from_millis(100).saturating_add(Duration::from_nanos(self.fuel.saturating_mul(3)))
    }

    /// The most fuel that one read by a tenant may cost. The scheduler does nothing else during a read, and 20 million
    /// units take about 10 ms.
    pub(crate) fn tenant_read_fuel(&self) -> u64 {
        (self.fuel / 20).max(20_000_000)
    }

    pub(crate) fn memory_limit(&self) -> usize {
        self.memory.min(Self::MAX_MEMORY)
    }
}

impl Default for Budget {
    /// A simple loop in JavaScript takes about 100 million units over 5,000 nodes, and the first read of a field of
    /// 150,000 pods about 300 million. An endless loop is ended in about half a second.
    fn default() -> Self {
        Self { fuel: 1_000_000_000, memory: 64 << 20 }
    }
}

/// The resource limits for compiling one component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileLimits {
    /// Bytes of heap.
    pub memory: u64,
    /// CPU time over all threads, rounded up to seconds.
    pub cpu_time: Duration,
    /// The compiler gets only processor time that no other process wants.
    pub when_idle: bool,
}

impl Default for CompileLimits {
    /// Ordinary components from Python or JavaScript take up to 610 MiB and half a minute.
    fn default() -> Self {
        Self { memory: 1536 << 20, cpu_time: Duration::from_secs(120), when_idle: false }
    }
}
