//! What a running process tells of itself: `/healthz`, `/readyz` and `/metrics`.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use wasched_engine::{HookStats, Scheduler};
use wasched_sandbox::Hook;

/// No cycle takes anywhere near this long, whatever its plugins do.
const STALL: Duration = Duration::from_secs(120);
/// Clients that connect and stay must not use up the descriptors that the process needs for its work, nor
/// keep a probe out. So beyond this many connections the oldest is closed.
const MAX_CONNECTIONS: usize = 256;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A handle on the state that is served. Clones share it.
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

    /// Where further metrics are registered.
    pub fn registry(&self) -> Arc<Mutex<Registry>> {
        self.registry.clone()
    }

    /// Sets what `/readyz` says.
    pub fn set_ready(&self, ready: Result<(), String>) {
        lock(&self.state).ready = ready;
    }

    /// While there is one, `/readyz` says that instead: this replica can never lead.
    pub(crate) fn set_lease_problem(&self, problem: Option<String>) {
        lock(&self.state).lease_problem = problem;
    }

    /// Sets, by policy, how many pods wait because it is not loaded.
    pub(crate) fn publish_held_pods(&self, held_pods: BTreeMap<String, usize>) {
        lock(&self.state).held_pods = held_pods;
    }

    /// Once this has been called, `/healthz` fails if it is not called again and again.
    pub(crate) fn beat(&self) {
        lock(&self.state).heartbeat = Some(Instant::now());
    }

    /// Sets what `/metrics` says that each policy in force has cost.
    pub fn publish_costs(&self, scheduler: &Scheduler) {
        let mut costs: Vec<_> =
            scheduler.stats().map(|(policy, hook, stats)| (policy.title().into_owned(), hook, stats)).collect();
        // Profiles that give a plugin different arguments each have a policy of its name.
        costs.sort_by(|left, right| (&left.0, left.1 as usize).cmp(&(&right.0, right.1 as usize)));
        costs.dedup_by(|(name, hook, more), (kept_name, kept_hook, sum)| {
            let is_same = name == kept_name && hook == kept_hook;
            if is_same {
                (sum.calls, sum.reused) = (sum.calls + more.calls, sum.reused + more.reused);
                (sum.time, sum.fuel) = (sum.time + more.time, sum.fuel + more.fuel);
                sum.failures += more.failures;
            }
            is_same
        });
        lock(&self.state).costs = costs;
    }

    /// Answers on `listener` for ever, and knows no other path.
    pub async fn serve_alone(self, listener: TcpListener) {
        let missing = |_| std::future::ready(text_response(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"));
        self.serve(listener, missing).await;
    }

    /// Answers on `listener` for ever. `other` gets the requests for any other path.
    pub async fn serve<F>(self, listener: TcpListener, other: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Response<Full<Bytes>>> + Send + 'static,
    {
        let (other, mut open) = (Arc::new(other), VecDeque::<JoinHandle<()>>::new());
        loop {
            let Ok((socket, peer)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let _ = socket.set_nodelay(true);
            let (monitor, other) = (self.clone(), other.clone());
            let service = service_fn(move |request: Request<Incoming>| {
                let answer = monitor.answer_peer(peer.ip(), request.uri().path()).ok_or_else(|| other(request));
                async move {
                    Ok::<_, Infallible>(match answer {
                        Ok(own) => own,
                        Err(others) => others.await,
                    })
                }
            });
            open.retain(|connection| !connection.is_finished());
            if open.len() >= MAX_CONNECTIONS {
                open.pop_front().iter().for_each(JoinHandle::abort);
            }
            open.push_back(tokio::spawn(async move {
                // With a timer, a connection that sends no request for 30 s is closed.
                let mut server = hyper::server::conn::http1::Builder::new();
                let _ = server.timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service).await;
            }));
        }
    }

    fn answer_peer(&self, peer: IpAddr, path: &str) -> Option<Response<Full<Bytes>>> {
        // A listener on `[::]` shows IPv4 peers in their IPv6 form.
        let peer = peer.to_canonical();
        if self.allowed_peers.is_empty() || self.allowed_peers.iter().any(|network| network.contains(&peer)) {
            return self.answer(path);
        }
        Some(match path {
            "/healthz" | "/readyz" => text_response(self.answer(path)?.status(), ""),
            _ => text_response(StatusCode::FORBIDDEN, format!("{peer} is not among the addresses of --allow-from")),
        })
    }

    fn answer(&self, path: &str) -> Option<Response<Full<Bytes>>> {
        let verdict = match path {
            "/healthz" if lock(&self.state).heartbeat.is_some_and(|beat| beat.elapsed() > STALL) => {
                Err("the scheduling loop has stalled".to_owned())
            }
            "/healthz" => Ok(()),
            "/readyz" => {
                let state = lock(&self.state);
                state.lease_problem.clone().map_or_else(|| state.ready.clone(), Err)
            }
            "/metrics" => {
                let mut text = String::new();
                prometheus_client::encoding::text::encode(&mut text, &lock(&self.registry)).ok()?;
                let mut response = Response::new(text.into());
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
                return Some(response);
            }
            _ => return None,
        };
        Some(match verdict {
            Ok(()) => text_response(StatusCode::OK, "ok"),
            Err(why) => text_response(StatusCode::SERVICE_UNAVAILABLE, why),
        })
    }
}

/// An answer in plain text.
pub fn text_response(status: StatusCode, text: impl Into<String>) -> Response<Full<Bytes>> {
    let mut response = Response::new(text.into().into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

/// A policy's series start again with each version, and go when it does.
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
