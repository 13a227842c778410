//! Serves `/healthz`, `/readyz` and `/metrics`, and restricts peers to those of `--allow-from`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use ipnet::IpNet;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use wasched_engine::{HookStats, Scheduler};
use wasched_sandbox::Hook;

use crate::server;

/// `/healthz` fails after this long without a heartbeat. No cycle takes anywhere near this long, whatever its plugins
/// do.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A handle on the health, readiness and metrics that are served. Clones share them.
#[derive(Clone)]
pub struct Monitor {
    registry: Arc<Mutex<Registry>>,
    state: Arc<Mutex<State>>,
    /// Empty if every peer is allowed.
    allowed_peers: Arc<[IpNet]>,
}

#[derive(Debug)]
struct State {
    ready: Result<(), String>,
    heartbeat: Option<Instant>,
    lease_problem: Option<String>,
    costs: Vec<(String, Hook, HookStats)>,
    held_pods: BTreeMap<String, usize>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Monitor {
    /// If any `allowed_peers` are given, others get only the statuses of `/healthz` and `/readyz`, as a kubelet needs.
    pub fn new(allowed_peers: &[IpNet]) -> Self {
        let state = Arc::new(Mutex::new(State {
            ready: Err("starting".into()),
            heartbeat: None,
            lease_problem: None,
            costs: Vec::new(),
            held_pods: BTreeMap::new(),
        }));
        let mut registry = Registry::default();
        registry.register_collector(Box::new(PolicySeries(state.clone())));
        Self { registry: Arc::new(Mutex::new(registry)), state, allowed_peers: allowed_peers.into() }
    }

    /// The registry in which to register further metrics.
    pub fn registry(&self) -> Arc<Mutex<Registry>> {
        self.registry.clone()
    }

    /// Sets what `/readyz` says.
    pub fn set_ready(&self, ready: Result<(), String>) {
        lock(&self.state).ready = ready;
    }

    /// While a problem is set, `/readyz` fails with it, because this replica can never lead.
    pub(crate) fn set_lease_problem(&self, problem: Option<String>) {
        lock(&self.state).lease_problem = problem;
    }

    /// Sets, by policy, how many pods wait because it is not loaded.
    pub(crate) fn publish_held_pods(&self, held_pods: BTreeMap<String, usize>) {
        lock(&self.state).held_pods = held_pods;
    }

    /// Notes that the main loop runs. After the first call, `/healthz` fails if no other follows within
    /// [`STALL_TIMEOUT`].
    pub(crate) fn heartbeat(&self) {
        lock(&self.state).heartbeat = Some(Instant::now());
    }

    /// Sets the `wasched_policy_` counters from the scheduler's statistics.
    pub fn publish_costs(&self, scheduler: &Scheduler) {
        let mut costs: Vec<_> =
            scheduler.stats().map(|(policy, hook, stats)| (policy.title().into_owned(), hook, stats)).collect();
        // Profiles that give one plugin different arguments each have a policy of that name, so those are summed.
        costs.sort_by(|left, right| (&left.0, left.1 as usize).cmp(&(&right.0, right.1 as usize)));
        costs.dedup_by(|(name, hook, more), (kept_name, kept_hook, sum)| {
            let is_same = name == kept_name && hook == kept_hook;
            if is_same {
                sum.calls += more.calls;
                sum.reused += more.reused;
                sum.time += more.time;
                sum.fuel += more.fuel;
                sum.failures += more.failures;
            }
            is_same
        });
        lock(&self.state).costs = costs;
    }

    /// Serves `/healthz`, `/readyz` and `/metrics` on `listener` for ever.
    pub async fn serve_probes_and_metrics(self, listener: TcpListener) {
        let not_found = async || (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics");
        self.serve(listener, Router::new().fallback(not_found)).await;
    }

    /// Serves the monitor's three paths and `other_routes` on `listener` for ever.
    pub(crate) async fn serve(self, listener: TcpListener, other_routes: Router) {
        let routes = other_routes
            .route("/healthz", self.route(|monitor| probe_response(monitor.health())))
            .route("/readyz", self.route(|monitor| probe_response(monitor.readiness())))
            .route("/metrics", self.route(Self::metrics));
        let routes_for = |peer| if self.allows(peer) { routes.clone() } else { self.restricted_routes(peer) };
        server::serve(listener, routes_for).await;
    }

    fn allows(&self, peer: IpAddr) -> bool {
        self.allowed_peers.is_empty() || self.allowed_peers.iter().any(|network| network.contains(&peer))
    }

    /// The routes for a peer outside `--allow-from`. Probes get no reason, since that can name the cluster's objects.
    fn restricted_routes(&self, peer: IpAddr) -> Router {
        let forbidden = (StatusCode::FORBIDDEN, format!("{peer} is not among the addresses of --allow-from"));
        Router::new()
            .route("/healthz", self.route(|monitor| (probe_response(monitor.health()).0, "")))
            .route("/readyz", self.route(|monitor| (probe_response(monitor.readiness()).0, "")))
            .fallback(forbidden)
    }

    /// Makes a route that answers every HTTP method with `respond`.
    fn route<R: IntoResponse + Send + 'static>(&self, respond: fn(&Self) -> R) -> MethodRouter {
        let monitor = self.clone();
        any(move || std::future::ready(respond(&monitor)))
    }

    fn health(&self) -> Result<(), String> {
        let has_stalled = lock(&self.state).heartbeat.is_some_and(|last| last.elapsed() > STALL_TIMEOUT);
        if has_stalled { Err("the scheduling loop has stalled".to_owned()) } else { Ok(()) }
    }

    fn readiness(&self) -> Result<(), String> {
        let state = lock(&self.state);
        state.lease_problem.clone().map_or_else(|| state.ready.clone(), Err)
    }

    fn metrics(&self) -> Response {
        let mut text = String::new();
        match prometheus_client::encoding::text::encode(&mut text, &lock(&self.registry)) {
            Ok(()) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        }
    }
}

fn probe_response(result: Result<(), String>) -> (StatusCode, String) {
    match result {
        Ok(()) => (StatusCode::OK, "ok".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why),
    }
}

/// Exports the `wasched_policy_` metrics. A policy's series start again with each version, and end when it is deleted.
#[derive(Debug)]
struct PolicySeries(Arc<Mutex<State>>);

impl Collector for PolicySeries {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        type Figure = fn(&HookStats) -> f64;
        let figures: [(&str, &str, Figure); 5] = [
            ("wasched_policy_calls", "Calls into the sandbox.", |stats| stats.calls as f64),
            ("wasched_policy_reused", "Answers that needed no call.", |stats| stats.reused as f64),
            ("wasched_policy_failures", "Calls that failed, or were not made while resting.", |stats| {
                stats.failures as f64
            }),
            ("wasched_policy_seconds", "Time spent in calls.", |stats| stats.time.as_secs_f64()),
            ("wasched_policy_fuel", "Fuel used by the calls that succeeded.", |stats| stats.fuel as f64),
        ];
        let costs = lock(&self.0).costs.clone();
        for (name, help, figure) in figures {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (policy, hook, stats) in &costs {
                let labels = [("policy", policy.as_str()), ("hook", hook.name())];
                ConstCounter::new(figure(stats)).encode(family.encode_family(&labels)?)?;
            }
        }
        let help = "Pods that wait because the policy is not loaded.";
        let mut family = encoder.encode_descriptor("wasched_policy_held_pods", help, None, MetricType::Gauge)?;
        for (policy, count) in lock(&self.0).held_pods.clone() {
            ConstGauge::new(count).encode(family.encode_family(&[("policy", policy)])?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    /// Asks a new monitor on loopback, which allows `allowed`. Returns the status code and the body.
    async fn get(allowed: &str, path: &str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        tokio::spawn(Monitor::new(&[allowed.parse().unwrap()]).serve_probes_and_metrics(listener));
        socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        format!("{} {body}", head.split(' ').nth(1).unwrap())
    }

    #[tokio::test]
    async fn peers_that_are_not_allowed_get_only_the_statuses_of_probes() {
        assert_eq!(get("127.0.0.0/8", "/healthz").await, "200 ok");
        assert_eq!(get("127.0.0.0/8", "/readyz").await, "503 starting");
        assert_eq!(get("127.0.0.0/8", "/other").await, "404 try /healthz, /readyz or /metrics");
        assert_eq!(get("192.0.2.0/28", "/healthz").await, "200 ");
        assert_eq!(get("192.0.2.0/28", "/readyz").await, "503 ");
        assert_eq!(get("192.0.2.0/28", "/metrics").await, "403 127.0.0.1 is not among the addresses of --allow-from");
    }
}
