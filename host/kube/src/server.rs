//! Accepts HTTP connections, and limits how many stay open. The caller supplies the routes.
//!
//! `axum::serve` is not used, because it neither caps connections nor closes idle ones.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use axum::Router;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tower::ServiceExt;

/// Beyond this many connections the oldest is closed. Otherwise idle clients could use up the process's file
/// descriptors, or keep the kubelet's probes out.
const MAX_CONNECTIONS: usize = 256;
/// `accept` fails at once while the process has no free descriptor, so the loop must pause.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves `listener` for ever. `routes_for` chooses each connection's routes by the peer's address.
pub async fn serve(listener: TcpListener, routes_for: impl Fn(IpAddr) -> Router) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        // A listener on `[::]` shows IPv4 peers in their IPv6 form.
        let routes = routes_for(peer.ip().to_canonical());
        connections.push_back(tokio::spawn(serve_connection(socket, routes)));
    }
}

async fn serve_connection(socket: TcpStream, routes: Router) {
    let _ = socket.set_nodelay(true);
    let service = service_fn(move |request| routes.clone().oneshot(request));
    let mut server = hyper::server::conn::http1::Builder::new();
    // Given a timer, hyper closes a connection that sends no request for 30 s.
    server.timer(TokioTimer::new());
    let _ = server.serve_connection(TokioIo::new(socket), service).await;
}
