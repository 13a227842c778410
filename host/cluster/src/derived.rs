//! The values that policies derive, as they are kept from one call to the next.

use std::sync::Arc;

use crate::column_cache::Measured;
use crate::journal::Tick;
use crate::reads::Reads;

/// A hash of all that decides a value besides its reads: the component, its arguments, grants and budget, and the key.
pub type DerivedId = [u8; 32];

/// What a policy's `derive` returned.
#[derive(Clone, Debug)]
pub struct DerivedValue {
    /// The value itself.
    pub bytes: Arc<[u8]>,
    /// What deriving it took.
    pub fuel: u64,
}

pub struct KeptValue {
    pub value: DerivedValue,
    pub reads: Reads,
    /// When `reads` were last known to give the same answers.
    pub tick: Tick,
}

impl Measured for Option<KeptValue> {
    fn bytes(&self) -> usize {
        self.as_ref().map_or(0, |kept| kept.value.bytes.len() + kept.reads.bytes())
    }
}
