//! Feeds the engine from a live cluster and carries out its decisions.

mod api;
mod connection;
mod credentials;
mod departed;
mod dialect;
mod discovery;
mod extender;
mod failure_log;
mod feed;
mod finished;
mod live;
mod mirror;
mod monitor;
mod socket;
mod transport;
pub mod watch;

pub use api::ApiError;
pub use connection::Connection;
pub use extender::Extender;
pub use feed::{ClusterCopy, PolicyFeed, PolicySource, PolicyView, ReadRequest, Report};
pub use live::{Lease, Live};
pub use mirror::Mirror;
pub use monitor::{Monitor, text_response};
