//! Carries one client's requests to the API server, over as many connections as they need.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;
use hyper::body::Incoming;
use hyper_rustls::{DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::Body;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::credentials::{Credentials, Identity};
use crate::socket::{Gate, Gated};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A watch can be silent for minutes, so only probes tell that its connection has died.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
/// A request beyond the server's limit of HTTP/2 streams would wait behind watches and slow bindings. kube-apiserver
/// and most proxies allow 100 or more.
const STREAMS_PER_CONNECTION: usize = 32;

type Sender = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;
type Answer = Response<BoxBody<Bytes, hyper::Error>>;

pub struct Transport {
    credentials: Arc<Credentials>,
    server_name: Arc<dyn ResolveServerName + Send + Sync>,
    gate: Gate,
    /// Each request holds a clone of its channel until its answer has been read.
    channels: Mutex<Vec<Arc<Channel>>>,
}

/// One HTTP/2 connection, which is reopened when it breaks, or else a pool of HTTP/1.1 connections.
struct Channel {
    identity: Arc<Identity>,
    sender: Sender,
}

impl Transport {
    pub fn new(config: &Config, credentials: Arc<Credentials>, gate: Gate) -> anyhow::Result<Self> {
        let server_name: Arc<dyn ResolveServerName + Send + Sync> = match config.tls_server_name.clone() {
            Some(name) => Arc::new(FixedServerNameResolver::new(name.try_into().context("tls-server-name")?)),
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        Ok(Self { credentials, server_name, gate, channels: Mutex::default() })
    }

    /// Sends a request. A 401 means that nothing was done, so the request is sent once more if the credentials can be
    /// renewed.
    pub async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Answer, BoxError> {
        let (head, body) = request.into_parts();
        let spare = body.try_clone().map(|body| Request::from_parts(head.clone(), body));
        let identity = self.credentials.current();
        let answer = self.send_as(&identity, Request::from_parts(head, body)).await?;
        if answer.status() == StatusCode::UNAUTHORIZED
            && let Some(renewed) = self.credentials.renew(&identity).await
            && let Some(request) = spare
        {
            return self.send_as(&renewed, request).await;
        }
        Ok(answer)
    }

    async fn send_as(&self, identity: &Arc<Identity>, request: Request<Body>) -> Result<Answer, BoxError> {
        let channel = self.channel_with_room(identity);
        let answer = channel.sender.clone().oneshot(request).await?;
        let holding_channel = move |frame| {
            let _held = &channel;
            frame
        };
        Ok(answer.map(|body| body.map_frame(holding_channel).boxed()))
    }

    fn channel_with_room(&self, identity: &Arc<Identity>) -> Arc<Channel> {
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        // A connection keeps the client certificate that it was opened with, so new credentials need new connections.
        channels.retain(|channel| Arc::ptr_eq(&channel.identity, identity));
        if let Some(channel) = channels.iter().find(|channel| Arc::strong_count(channel) <= STREAMS_PER_CONNECTION) {
            return channel.clone();
        }
        let channel = Arc::new(Channel { identity: identity.clone(), sender: self.sender(identity) });
        channels.push(channel.clone());
        channel
    }

    fn sender(&self, identity: &Identity) -> Sender {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(PROBE_INTERVAL));
        tcp.set_keepalive_interval(Some(PROBE_INTERVAL));
        tcp.set_keepalive_retries(Some(2));
        let gate = self.gate.clone();
        let tcp = tcp.map_response(move |socket| Gated { socket, gate: gate.clone() });
        let https = HttpsConnector::new(tcp, identity.tls.clone(), false, self.server_name.clone());
        let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_keep_alive_interval(PROBE_INTERVAL)
            .http2_keep_alive_timeout(PROBE_INTERVAL)
            .build::<_, Body>(https);
        let layers = ServiceBuilder::new().option_layer(identity.header.as_ref()).map_err(BoxError::from);
        Sender::new(layers.service(client))
    }
}
