//! Reads a recording, which may be damaged, cut short, or still being written.

mod cursor;
mod error;
mod history;
mod lines;
mod recording;
mod rules;

pub use self::cursor::Cursor;
pub use self::error::RecordingError;
pub use self::history::{Attempt, Eviction, History, Lookup};
pub use self::recording::{Gap, Recording};
pub use self::rules::Rules;
