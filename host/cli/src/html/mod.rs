//! Reports as self-contained pages.

mod charts;
mod escape;
mod nodes;
mod page;
mod questions;
mod replay;
mod runs;
mod side;

pub use self::replay::write_replay;
pub use self::runs::Report;
pub use self::side::Side;
