//! The requests that reserve ResourceClaims for a pod, and that release them again.
//!
//! ```text
//! reserve: [create] -> finalizer -> allocation and reservedFor -> [the pod's extendedResourceClaimStatus]
//! release: reservedFor and allocation -> [the pod's extendedResourceClaimStatus -> finalizer -> delete]
//! ```
//!
//! Each try continues from the state that it finds, so it also finishes the work of a scheduler that was killed
//! half-way. A half-made claim for extended resources is deleted and made again. After a write without a clear answer,
//! the devices count as taken until the claim has a new version.

mod claim;
mod conflicts;
mod protobuf;
mod release;
mod reserve;

pub use self::release::release_all;
pub use self::reserve::reserve_all;
