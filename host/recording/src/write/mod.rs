//! Writes a recording. The scheduling thread only hands over pointers, and another thread does all work on files.

mod backlog;
mod directory;
mod recorder;
mod segment;
mod tenant_quota;
mod writer;

pub use self::backlog::Health;
pub use self::recorder::Recorder;
