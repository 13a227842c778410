//! Connects the scheduler to a live cluster.
//!
//! [`Mirror`] watches the cluster, through the one list-and-watch implementation in [`watch`]. [`Live`] feeds those
//! changes to the driver and carries out its decisions, for `wasched run`. [`Extender`] answers a stock kube-scheduler
//! instead. Both get their policies from a [`PolicyFeed`], and serve health and metrics through a [`Monitor`].

mod api;
mod connection;
mod credentials;
mod deleted_pods;
mod dialect;
mod discovery;
mod extender;
mod failure_log;
mod feed;
mod finished;
mod live;
mod mirror;
mod monitor;
mod retry;
mod server;
mod socket;
mod transport;
pub mod watch;

pub use api::ApiError;
pub use connection::Connection;
pub use extender::Extender;
pub use feed::{ClusterCopy, PolicyFeed, PolicySource, PolicyView, ReadRequest, Report};
pub use live::{Lease, Live};
pub use mirror::Mirror;
pub use monitor::Monitor;
