//! The flags that choose a live cluster, and the connection that they open.

use std::path::PathBuf;

use wasched_kube::Connection;

use crate::exit::bad_input;

/// The flags that choose a cluster.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct KubeFlags {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context in the kubeconfig [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl KubeFlags {
    /// Reads and checks the credentials, without making a request.
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let connection = Connection::open(self.kubeconfig.as_deref(), self.context.as_deref()).await;
        connection.and_then(|connection| connection.client().map(|_| connection)).map_err(bad_input)
    }
}
