//! The fuel that reads of the cluster cost.
//!
//! A price depends only on the question and on the objects that the policy may see. It never depends on what is cached
//! or on what other namespaces hold, so the same call always costs the same. Filling a cache can take longer than its
//! price suggests; the engine counts that time against the policy's namespace.

/// Why a read was not answered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    /// The call has too little fuel left for the read.
    #[error("the read costs more fuel than is left")]
    OutOfFuel,
    /// The read is malformed, or not granted.
    #[error("{0}")]
    Refused(String),
}

impl From<String> for ReadError {
    fn from(why: String) -> Self {
        Self::Refused(why)
    }
}

/// The fuel that a call has left. One unit is about a byte copied or a nanosecond spent. Reads pay before they do the
/// work.
#[derive(Default)]
pub struct Fuel(pub u64);

impl Fuel {
    /// The cost of reaching one object through a pointer or two, which tends to miss the processor's cache.
    pub const VISIT: usize = 32;

    /// A field in an object's JSON text costs one unit for this many bytes of the object. The search stops at the
    /// field, and its result is kept until the object changes.
    pub const TEXT_BYTES_PER_UNIT: usize = 16;

    pub fn spend(&mut self, amount: impl TryInto<u64>) -> Result<(), ReadError> {
        let left = amount.try_into().ok().and_then(|amount| self.0.checked_sub(amount));
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or(ReadError::OutOfFuel)
    }
}
