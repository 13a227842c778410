//! The values that policies derive, in the form in which they are cached between calls.

use std::sync::Arc;

use crate::fair_cache::Measured;
use crate::journal::Tick;
use crate::reads::Reads;

/// A hash of all that decides a value besides its reads: the component, its arguments, grants and budget, and the key.
pub type DerivedId = [u8; 32];

/// What a policy's `derive` returned.
#[derive(Clone, Debug)]
pub struct DerivedValue {
    /// The value itself.
    pub bytes: Arc<[u8]>,
    /// The fuel that deriving the value took.
    pub fuel: u64,
}

/// A derived value with the reads that it depends on.
pub struct CachedValue {
    pub value: DerivedValue,
    pub reads: Reads,
    /// The latest tick at which `reads` were known to give the same answers.
    pub tick: Tick,
}

impl Measured for Option<CachedValue> {
    fn bytes(&self) -> usize {
        self.as_ref().map_or(0, |cached| cached.value.bytes.len() + cached.reads.bytes())
    }
}
