//! Resolves the reference of `wasched plugin push` or `pull` to a registry or to ConfigMaps.

use wasched_policies::{ConfigMapLocation, Reference};

use crate::exit::bad_input;
use crate::kube_flags::KubeFlags;

/// The flags that say how to reach the registry or the cluster.
#[derive(Debug, clap::Args)]
pub struct Access {
    /// Talk to the registry without TLS
    #[arg(long)]
    plain_http: bool,
    /// The ConfigMap's namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", help_heading = "Cluster")]
    namespace: Option<String>,
    #[command(flatten)]
    kube: KubeFlags,
}

pub enum Remote {
    Registry { reference: Reference, plain_http: bool },
    ConfigMap { location: ConfigMapLocation, client: kube::Client },
}

impl Access {
    /// Parses the reference and checks the flags against it, without making a request. A Kubernetes client that it
    /// returns runs on the current runtime.
    pub async fn open(&self, reference: &str) -> anyhow::Result<Remote> {
        let invalid = |why: &str| bad_input(format!("{reference}: {why}"));
        if !reference.starts_with(ConfigMapLocation::SCHEME) {
            if self.namespace.is_some() || self.kube.kubeconfig.is_some() || self.kube.context.is_some() {
                return Err(invalid("--namespace, --kubeconfig and --context are only for configmap://NAME"));
            }
            let reference = reference.parse().map_err(|why: String| invalid(&why))?;
            return Ok(Remote::Registry { reference, plain_http: self.plain_http });
        }
        if self.plain_http {
            return Err(invalid("--plain-http is only for a registry"));
        }
        let connection = self.kube.connect().await?;
        let namespace = self.namespace.as_deref().filter(|name| !name.is_empty());
        let location = ConfigMapLocation::parse(reference, namespace.unwrap_or(connection.namespace()));
        let location = location.map_err(|why| invalid(&why))?;
        if let Some(other) = namespace.filter(|namespace| **namespace != *location.object.namespace) {
            return Err(invalid(&format!("it is not in the namespace {other}, which --namespace gives")));
        }
        Ok(Remote::ConfigMap { location, client: connection.client()? })
    }
}
