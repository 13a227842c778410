//! Writes the self-contained pages of `--html`.

mod charts;
mod escape;
mod nodes;
mod page;
mod planning;
mod replay;
mod runs;
mod side;

pub use self::replay::write_replay;
pub use self::runs::HtmlFlags;
pub use self::side::Side;
