//! A proxy on loopback between a client and the API server, which misbehaves on request.
//!
//! A request is known by its verb and its path with the query. The verb is its method, or `WATCH`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{SinkExt, StreamExt, channel::mpsc};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper::{Request, Response, header};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use super::{Api, RUNTIME, wait_until};

/// For [`Proxy::inject`]: as long as the rule lasts.
pub const ALWAYS: usize = usize::MAX;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answers with this status, and does not forward. A 429 asks for a pause of one second.
    Refuse(u16),
    /// Forwards, and then answers with this status whatever the server said.
    ForwardThenAnswer(u16),
    /// Forwards only when the rule is released, even if the client has gone by then.
    Hold,
    /// Forwards at once, and answers only when the rule is released.
    HoldAnswer,
}

#[derive(Clone, Copy)]
enum Effect {
    Request(Fault),
    HoldEvents,
}

struct RuleState {
    verb: String,
    part: String,
    effect: Effect,
    most: usize,
    hits: AtomicUsize,
    released: watch::Sender<bool>,
}

impl RuleState {
    /// Counts a hit if the rule applies.
    fn hit(&self, verb: &str, target: &str) -> bool {
        (self.verb == "*" || self.verb == verb)
            && target.contains(&self.part)
            && !*self.released.borrow()
            && self.hits.fetch_update(SeqCst, SeqCst, |hits| (hits < self.most).then_some(hits + 1)).is_ok()
    }

    async fn until_released(&self) {
        let _ = self.released.subscribe().wait_for(|released| *released).await;
    }
}

/// A fault in force. Releasing or dropping it ends the fault, and lets go of what it holds.
#[must_use = "the fault ends when this is dropped"]
pub struct Rule(Arc<RuleState>);

impl Rule {
    /// How many requests or events it has met.
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        wait_until(&format!("{count} of {} {}", self.0.verb, self.0.part), || self.hits() >= count);
    }

    pub fn release(self) {}
}

impl Drop for Rule {
    fn drop(&mut self) {
        self.0.released.send_replace(true);
    }
}

struct Shared {
    upstream: Api,
    rules: Mutex<Vec<Arc<RuleState>>>,
    requests: Mutex<Vec<String>>,
    /// The target of each open watch, and what breaks it.
    watches: Mutex<Vec<(String, tokio::sync::oneshot::Sender<()>)>>,
}

pub struct Proxy {
    url: String,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub(super) fn start(upstream: &Api) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (rules, requests, watches) = Default::default();
        let shared = Arc::new(Shared { upstream: upstream.clone(), rules, requests, watches });
        Self { url, task: RUNTIME.spawn(serve(listener, shared.clone())), shared }
    }

    /// The same user as `api`, through this proxy.
    pub fn lead(&self, api: &Api) -> Api {
        Api { url: self.url.clone(), ..api.clone() }
    }

    /// Disturbs the next `times` requests with this verb, or with any for `*`, whose path and query hold `part`.
    pub fn inject(&self, verb: &str, part: &str, times: usize, fault: Fault) -> Rule {
        self.add(verb, part, times, Effect::Request(fault))
    }

    /// Keeps back the events of watches, open or yet to be opened, whose path holds `part`, such as `/pods`.
    pub fn hold_watches(&self, part: &str) -> Rule {
        self.add("EVENT", part, ALWAYS, Effect::HoldEvents)
    }

    /// Ends those watches with "410 Expired", once there is one. Events that were kept back are lost.
    #[track_caller]
    pub fn break_watches(&self, part: &str) {
        wait_until(&format!("a watch of {part}"), || {
            let mut watches = self.shared.watches.lock().unwrap();
            let chosen = watches.extract_if(.., |(target, _)| target.contains(part));
            chosen.filter_map(|(_, breaker)| breaker.send(()).ok()).count() > 0
        });
    }

    /// Every request so far, such as `GET /api/v1/pods?limit=500`.
    pub fn requests(&self) -> Vec<String> {
        self.shared.requests.lock().unwrap().clone()
    }

    fn add(&self, verb: &str, part: &str, most: usize, effect: Effect) -> Rule {
        let verb = verb.to_owned();
        let part = part.to_owned();
        let released = watch::Sender::new(false);
        let state = Arc::new(RuleState { verb, part, effect, most, hits: AtomicUsize::new(0), released });
        self.shared.rules.lock().unwrap().push(state.clone());
        Rule(state)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

type Body = UnsyncBoxBody<Bytes, std::convert::Infallible>;

async fn serve(listener: tokio::net::TcpListener, shared: Arc<Shared>) {
    // Dropping the set closes every connection.
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let _ = stream.set_nodelay(true);
        let shared = shared.clone();
        // A task of its own carries a request through when its client has gone.
        let service = hyper::service::service_fn(move |request| {
            let task = tokio::spawn(shared.clone().answer(request));
            async { task.await? }
        });
        let io = hyper_util::rt::TokioIo::new(stream);
        connections.spawn(hyper::server::conn::http1::Builder::new().serve_connection(io, service));
    }
}

impl Shared {
    fn rule_for(&self, verb: &str, target: &str) -> Option<Arc<RuleState>> {
        let rules = self.rules.lock().unwrap();
        let mut apt = rules.iter().filter(|rule| matches!(rule.effect, Effect::Request(_)) != (verb == "EVENT"));
        apt.find(|rule| rule.hit(verb, target)).cloned()
    }

    /// An error closes the connection, which is also what a client sees of a server that is down.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let target = head.uri.to_string();
        let body = body.collect().await?.to_bytes();
        let is_watch = target.contains("watch=true") || target.contains("watch=1");
        let verb = if is_watch { "WATCH" } else { head.method.as_str() };
        self.requests.lock().unwrap().push(format!("{verb} {target}"));
        let rule = self.rule_for(verb, &target);

        head.headers.remove(header::HOST);
        head.headers.remove(header::ACCEPT_ENCODING);
        let upstream = self.upstream.client.request(head.method, format!("{}{target}", self.upstream.url));
        let forward = || upstream.headers(head.headers).body(body).send();
        let answer = match rule.as_ref().map(|rule| (rule, rule.effect)) {
            Some((_, Effect::Request(Fault::Refuse(code)))) => return refusal(code),
            Some((_, Effect::Request(Fault::ForwardThenAnswer(code)))) => {
                return forward().await.map(|_| refusal(code))?;
            }
            Some((rule, Effect::Request(Fault::Hold))) => {
                rule.until_released().await;
                forward().await?
            }
            Some((rule, Effect::Request(Fault::HoldAnswer))) => tokio::join!(forward(), rule.until_released()).0?,
            _ => forward().await?,
        };

        let mut response = Response::builder().status(answer.status());
        for name in [header::CONTENT_TYPE, header::RETRY_AFTER] {
            if let Some(value) = answer.headers().get(&name) {
                response = response.header(name, value);
            }
        }
        if is_watch && answer.status().is_success() {
            return Ok(response.body(self.relay(target, answer))?);
        }
        Ok(response.body(Full::new(answer.bytes().await?).boxed_unsync())?)
    }

    /// The body of a watch, whole event by whole event.
    fn relay(self: Arc<Self>, target: String, answer: reqwest::Response) -> Body {
        let (breaker, broken) = tokio::sync::oneshot::channel();
        self.watches.lock().unwrap().push((target.clone(), breaker));
        let (arrive, mut arrived) = mpsc::unbounded();
        let (mut deliver, delivered) = mpsc::unbounded::<Bytes>();
        tokio::spawn(async move {
            let reader = tokio::spawn(read_lines(answer, arrive));
            let pass_on = async {
                while let Some(line) = arrived.next().await {
                    if let Some(rule) = self.rule_for("EVENT", &target) {
                        rule.until_released().await;
                    }
                    if deliver.send(line).await.is_err() {
                        break;
                    }
                }
            };
            let is_broken = tokio::select! { biased; Ok(()) = broken => true, () = pass_on => false };
            if is_broken {
                let _ = deliver.send(format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into()).await;
            }
            reader.abort();
        });
        StreamBody::new(delivered.map(|line| Ok(Frame::data(line)))).boxed_unsync()
    }
}

async fn read_lines(mut answer: reqwest::Response, lines: mpsc::UnboundedSender<Bytes>) {
    let mut pending = bytes::BytesMut::new();
    while let Ok(Some(chunk)) = answer.chunk().await {
        pending.extend_from_slice(&chunk);
        while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
            let _ = lines.unbounded_send(pending.split_to(end + 1).freeze());
        }
    }
}

fn status(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", "code": code, "reason": reason,
        "message": "injected by the test's proxy"})
}

fn refusal(code: u16) -> anyhow::Result<Response<Body>> {
    let response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    let response = if code == 429 { response.header(header::RETRY_AFTER, "1") } else { response };
    Ok(response.body(Full::from(status(code).to_string()).boxed_unsync())?)
}
