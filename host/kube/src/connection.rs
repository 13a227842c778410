//! Reads a cluster's address and credentials, and makes clients for it.
//!
//! Proxies are not supported. Where `HTTPS_PROXY` is set, `NO_PROXY` must list the API server.

use std::path::Path;
use std::sync::Arc;

use anyhow::bail;
use http::HeaderValue;
use kube::client::ConfigExt;
use kube::{Client, Config};
use tower::ServiceBuilder;

use crate::credentials::{ConfigSource, Credentials};
use crate::socket::Gate;
use crate::transport::Transport;

const USER_AGENT: &str = concat!("wasched/", env!("CARGO_PKG_VERSION"));

/// A cluster's address and credentials. Clones and their clients share the credentials, and any renewal of them.
#[derive(Clone)]
pub struct Connection {
    config: Config,
    credentials: Arc<Credentials>,
}

fn install_crypto() {
    #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Connection {
    /// Reads `kubeconfig`, or else what kubectl would, or else the pod's service account. No request is made.
    pub async fn open(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        install_crypto();
        let mut source = ConfigSource::choose(kubeconfig, context)?;
        let config = source.read().await?;
        if config.proxy_url.is_some() {
            bail!("proxies are not supported; remove the kubeconfig's proxy-url, or add the API server to NO_PROXY");
        }
        Self::new(source, config)
    }

    fn new(source: ConfigSource, mut config: Config) -> anyhow::Result<Self> {
        config.headers.push((http::header::USER_AGENT, HeaderValue::from_static(USER_AGENT)));
        let credentials = Arc::new(Credentials::new(source, &config)?);
        Ok(Self { config, credentials })
    }

    /// The namespace of the context or of the service account.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The namespace of the pod that this process runs in, if it uses that pod's service account.
    pub fn own_namespace(&self) -> Option<&str> {
        self.credentials.is_service_account().then(|| self.namespace())
    }

    /// The API server's address.
    pub fn url(&self) -> String {
        self.config.cluster_url.to_string()
    }

    /// Makes a client with its own connections, on the current runtime. The client repeats a request only after a 401.
    pub fn client(&self) -> anyhow::Result<Client> {
        self.gated_client(Arc::new(|| true))
    }

    /// Makes a client whose sockets refuse to send while `gate` returns false. The check is made at the socket because
    /// a process that was frozen wakes up with requests queued in every layer above it.
    pub(crate) fn gated_client(&self, gate: Gate) -> anyhow::Result<Client> {
        let transport = Arc::new(Transport::new(&self.config, self.credentials.clone(), gate)?);
        let service = ServiceBuilder::new()
            .layer(self.config.base_uri_layer())
            .layer(self.config.extra_headers_layer()?)
            .service_fn(move |request| transport.clone().send(request));
        Ok(Client::new(service, self.namespace()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::api::Api;

    #[tokio::test]
    async fn nothing_is_written_to_an_open_connection_once_the_gate_is_shut() {
        install_crypto();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        config.root_cert = Some(Vec::new());
        let server = tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            let mut heard = Vec::new();
            socket.read_buf(&mut heard).await.unwrap();
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}").await.unwrap();
            socket.read_to_end(&mut heard).await.unwrap();
            String::from_utf8(heard).unwrap()
        });
        let is_open = Arc::new(AtomicBool::new(true));
        let seen = is_open.clone();
        let connection = Connection::new(ConfigSource::ServiceAccount, config).unwrap();
        let api = Api(connection.gated_client(Arc::new(move || seen.load(Ordering::SeqCst))).unwrap());

        api.get("/first").await.unwrap();
        is_open.store(false, Ordering::SeqCst);
        let error = api.get("/second").await.unwrap_err();
        drop(api);

        assert!(error.to_string().contains("not the leader"), "{error}");
        let heard = server.await.unwrap();
        assert!(heard.contains("/first") && !heard.contains("/second"), "{heard}");
    }
}
