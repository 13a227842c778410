//! Feeds the engine from a live cluster and carries out its decisions.

mod feed;

pub use feed::{PolicyFeed, PolicySet, PolicySource, Report};
