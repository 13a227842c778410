//! How to reach the API server, and as whom.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Context as _, bail};
use http::HeaderValue;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName};
use hyper_util::client::legacy::connect::{self, Connected, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A watch can be silent for minutes, so only probes tell that its connection has died.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
const USER_AGENT: &str = concat!("wasched/", env!("CARGO_PKG_VERSION"));

/// A cluster's address and credentials.
#[derive(Clone)]
pub struct Connection {
    config: Config,
}

/// Says whether anything may be sent at this moment.
pub(crate) type Gate = Arc<dyn Fn() -> bool + Send + Sync>;

fn install_crypto() {
    #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Connection {
    /// Reads `kubeconfig`, or else what kubectl would, or else the pod's service account. No request is made.
    pub async fn open(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        install_crypto();
        let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
        let is_named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let is_at_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let mut config = match kubeconfig {
            Some(path) => {
                let loading = async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
                loading.await.with_context(|| path.display().to_string())?
            }
            None if is_named || is_at_home || context.is_some() => {
                Config::from_kubeconfig(&options).await.context("cannot use the kubeconfig")?
            }
            None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                Config::incluster().context("cannot use the pod's service account")?
            }
            None => bail!("there is no cluster to connect to; give --kubeconfig, or set KUBECONFIG"),
        };
        if config.proxy_url.is_some() {
            bail!("proxies are not supported; remove the kubeconfig's proxy-url, or add the API server to NO_PROXY");
        }
        config.headers.push((http::header::USER_AGENT, HeaderValue::from_static(USER_AGENT)));
        Ok(Self { config })
    }

    /// The namespace of the context or of the service account.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The API server's address.
    pub fn url(&self) -> String {
        self.config.cluster_url.to_string()
    }

    /// A client with connections of its own, served by the current runtime. It repeats no request by itself.
    pub fn client(&self) -> anyhow::Result<Client> {
        self.gated_client(Arc::new(|| true))
    }

    /// A client whose sockets fail when they are written to while `gate` is shut. A process that was frozen finds
    /// requests waiting in every layer above, and none of them may get out.
    pub(crate) fn gated_client(&self, gate: Gate) -> anyhow::Result<Client> {
        let config = &self.config;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(PROBE_INTERVAL));
        tcp.set_keepalive_interval(Some(PROBE_INTERVAL));
        tcp.set_keepalive_retries(Some(2));
        let tcp = tcp.map_response(move |socket| Gated { socket, gate: gate.clone() });

        // With HTTP/2, which kube's own client does not offer, a batch of requests costs one system call.
        let mut tls = config.rustls_client_config().context("cannot use the certificates")?;
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let name: Arc<dyn ResolveServerName + Send + Sync> = match config.tls_server_name.clone() {
            Some(name) => Arc::new(FixedServerNameResolver::new(name.try_into().context("tls-server-name")?)),
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_keep_alive_interval(PROBE_INTERVAL)
            .http2_keep_alive_timeout(PROBE_INTERVAL)
            .build::<_, Body>(HttpsConnector::new(tcp, tls, false, name));
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer().context("cannot use the credentials")?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(pool);
        Ok(Client::new(service, self.namespace()))
    }
}

struct Gated {
    socket: TokioIo<TcpStream>,
    gate: Gate,
}

impl Gated {
    fn passage(&mut self) -> io::Result<Pin<&mut TokioIo<TcpStream>>> {
        if (self.gate)() { Ok(Pin::new(&mut self.socket)) } else { Err(io::Error::other("not the leader")) }
    }
}

impl Read for Gated {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl Write for Gated {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.passage()?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.passage()?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

impl connect::Connection for Gated {
    fn connected(&self) -> Connected {
        self.socket.connected()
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
            let (mut socket, mut heard) = (listener.accept().await.unwrap().0, Vec::new());
            socket.read_buf(&mut heard).await.unwrap();
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}").await.unwrap();
            socket.read_to_end(&mut heard).await.unwrap();
            String::from_utf8(heard).unwrap()
        });
        let is_open = Arc::new(AtomicBool::new(true));
        let seen = is_open.clone();
        let api = Api(Connection { config }.gated_client(Arc::new(move || seen.load(Ordering::SeqCst))).unwrap());

        api.get("/first").await.unwrap();
        is_open.store(false, Ordering::SeqCst);
        let error = api.get("/second").await.unwrap_err();
        drop(api);

        assert!(error.to_string().contains("not the leader"), "{error}");
        let heard = server.await.unwrap();
        assert!(heard.contains("/first") && !heard.contains("/second"), "{heard}");
    }
}
