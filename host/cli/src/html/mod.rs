//! Reports as self-contained pages.

mod charts;
mod escape;
mod page;
mod replay;
mod runs;

pub use self::replay::write_replay;
pub use self::runs::{Side, write};
