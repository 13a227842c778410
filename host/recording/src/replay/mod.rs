//! Asks the engine about a recorded decision again, under the policies of that time or with changes to them.

mod changes;
mod components;
mod replayer;

pub use self::changes::Changes;
pub use self::components::Components;
pub use self::replayer::{Cost, Replayer};
