//! Makes a recording. The scheduling thread only hands over pointers, and all work on files is another thread's.

mod backlog;
mod directory;
mod recorder;
mod segment;
mod tenant_room;
mod writer;

pub use self::backlog::Health;
pub use self::recorder::Recorder;
