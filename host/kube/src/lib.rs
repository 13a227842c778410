//! Feeds the engine from a live cluster and carries out its decisions.

mod api;
mod connection;
mod extender;
mod feed;
mod live;
mod mirror;
mod monitor;

pub use connection::Connection;
pub use extender::Extender;
pub use feed::{PolicyFeed, PolicySet, PolicySource, Report};
pub use live::{Lease, Live, LiveOptions};
pub use mirror::Mirror;
pub use monitor::{Monitor, text_response};
