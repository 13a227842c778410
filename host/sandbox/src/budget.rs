//! What one call, and what one compilation, may use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The limits of one call, instantiation included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// About one unit per wasm instruction, or per byte that the host copies. Guests burn 1 to 7 units a nanosecond.
    pub fuel: u64,
    /// Bytes of linear memory, and again of what the host holds for the call. At most [`Self::MAX_MEMORY`].
    pub memory: usize,
}

impl Budget {
    /// The size of a slot in the instance pool.
    pub const MAX_MEMORY: usize = 512 << 20;

    /// The backstop for work that fuel does not see, such as page faults: far more CPU time than the fuel should buy.
    pub(crate) fn cpu_time(&self) -> Duration {
        Duration::from_millis(100).saturating_add(Duration::from_nanos(self.fuel.saturating_mul(3)))
    }

    /// What one read may cost a tenant. The scheduler does nothing else during a read, and 20 million take it some 10 ms.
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

/// What compiling one component may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileLimits {
    /// Bytes of heap.
    pub memory: u64,
    /// CPU time over all threads, rounded up to seconds.
    pub cpu_time: Duration,
    /// It gets only the processor time that nothing else wants.
    pub when_idle: bool,
}

impl Default for CompileLimits {
    /// Honest components from Python or JavaScript take up to 610 MiB and half a minute.
    fn default() -> Self {
        Self { memory: 1536 << 20, cpu_time: Duration::from_secs(120), when_idle: false }
    }
}
