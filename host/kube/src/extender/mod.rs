//! Serves policies to a stock kube-scheduler. It follows the cluster itself, and writes nothing to it.
//!
//! ```text
//! background runtime: read and parse a request --+              +-> encode the answer
//! calling thread:     watches, new policies -----+-> a Judge ---+
//! ```

mod judge;
mod wire;

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};
use wasched_engine::Scheduler;
use wasched_sandbox::printable;

use self::judge::Judge;
use self::wire::{Echo, Question, Verb};
use crate::{Mirror, Monitor, PolicyFeed, text_response};

/// Without `nodeCacheCapable` a request holds whole nodes: 5,000 of 13 KiB fit.
const MAX_BODY_BYTES: usize = 64 << 20;
/// Larger requests take turns, which bounds the memory that clients can take up.
const SMALL_BODY_BYTES: u64 = 1 << 20;
static LARGE_BODIES: Semaphore = Semaphore::const_new(2);
/// Twice kube-scheduler's default `httpTimeout`.
const BODY_PATIENCE: Duration = Duration::from_secs(10);

/// The half of an extender that calls plugins.
pub struct Extender {
    scheduler: Scheduler,
    mirror: Mirror,
    feed: PolicyFeed,
    monitor: Monitor,
    jobs: mpsc::Receiver<Job>,
    has_policies: bool,
}

struct Job {
    verb: Verb,
    question: Question,
    reply: oneshot::Sender<(Question, Result<Judgement, String>)>,
}

enum Judgement {
    Verdicts(Vec<Option<wire::Refusal>>),
    Scores(Vec<u8>),
}

impl Extender {
    /// Also returns the half that answers on `listener`, to be run on another thread. No policy may have a reserve step.
    pub fn new(
        scheduler: Scheduler,
        mirror: Mirror,
        feed: PolicyFeed,
        monitor: Monitor,
        listener: TcpListener,
    ) -> (Self, impl Future<Output = ()> + Send) {
        let (sender, jobs) = mpsc::channel(1);
        let server = monitor.clone().serve(listener, move |request| {
            let sender = sender.clone();
            async move { respond(request, &sender).await.unwrap_or_else(|refusal| *refusal) }
        });
        (Self { scheduler, mirror, feed, monitor, jobs, has_policies: false }, server)
    }

    /// Runs on the runtime of its mirror, and ends only if the other half or the source of policies does.
    pub async fn run(mut self) {
        let mut beats = tokio::time::interval(Duration::from_secs(5));
        loop {
            let job = tokio::select! {
                _ = beats.tick() => None,
                () = self.mirror.changed() => None,
                changed = self.feed.sets.changed() => match changed {
                    Ok(()) => {
                        self.feed.sets.mark_changed();
                        None
                    }
                    Err(_) => return,
                },
                job = self.jobs.recv() => match job {
                    Some(job) => Some(job),
                    None => return,
                },
            };
            let ready = self.refresh();
            self.monitor.beat();
            self.monitor.set_ready(ready.clone());
            // kube-scheduler may have given up by now.
            if let Some(Job { verb, question, reply }) = job.filter(|job| !job.reply.is_closed()) {
                let ready = ready.map_err(|why| format!("wasched is not ready: {why}"));
                let judgement = ready.and_then(|()| self.judge(verb, &question));
                self.monitor.publish_costs(&self.scheduler);
                let _ = reply.send((question, judgement));
            }
        }
    }

    /// Takes in all that has changed, and says whether questions can be answered.
    fn refresh(&mut self) -> Result<(), String> {
        self.mirror.changed().now_or_never();
        if self.mirror.take_kinds_changed() | self.feed.sets.has_changed().unwrap_or(false) {
            let declared = self.feed.sets.borrow_and_update().clone();
            if let Some(declared) = declared {
                let admitted = self.mirror.admit(&declared);
                self.scheduler.set_policies(admitted.policies, admitted.awaited);
                self.monitor.publish_costs(&self.scheduler);
                self.has_policies = true;
            }
        }
        self.mirror.readiness()?;
        if self.has_policies { Ok(()) } else { Err("policies are still being read".into()) }
    }

    fn judge(&mut self, verb: Verb, question: &Question) -> Result<Judgement, String> {
        let now = jiff::Timestamp::now().as_second();
        let mut judge = Judge { scheduler: &mut self.scheduler, cluster: self.mirror.cluster(), now };
        match verb {
            Verb::Filter | Verb::Preempt => judge.filter(question).map(Judgement::Verdicts),
            Verb::Prioritize => judge.prioritize(question).map(Judgement::Scores),
        }
    }
}

type Answer = Response<Full<Bytes>>;

fn refuse(status: StatusCode, why: &str) -> Box<Answer> {
    Box::new(text_response(status, printable(&why[..why.floor_char_boundary(1024)])))
}

async fn respond(request: Request<Incoming>, jobs: &mpsc::Sender<Job>) -> Result<Answer, Box<Answer>> {
    let Some(verb) = Verb::at(request.uri().path()) else {
        return Err(refuse(StatusCode::NOT_FOUND, "the verbs are /filter, /prioritize and /preempt"));
    };
    if request.method() != Method::POST {
        let mut refusal = refuse(StatusCode::METHOD_NOT_ALLOWED, "a verb takes a POST");
        refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
        return Err(refusal);
    }
    let is_small = request.body().size_hint().upper().is_some_and(|most| most <= SMALL_BODY_BYTES);
    let _turn = if is_small { None } else { LARGE_BODIES.acquire().await.ok() };
    // kube-scheduler shows only the status of a refusal, so the reason has to be in our log.
    let (question, echo) = read(verb, request.into_body()).await.map_err(|(status, why)| {
        let error = printable(&why[..why.floor_char_boundary(1024)]);
        tracing::warn!(?verb, error, "refused a request");
        refuse(status, &why)
    })?;

    let (reply, answer) = oneshot::channel();
    let _ = jobs.send(Job { verb, question, reply }).await;
    let stopped = |_| refuse(StatusCode::SERVICE_UNAVAILABLE, "wasched is stopping");
    let (Question { pod, nodes }, judgement) = answer.await.map_err(stopped)?;
    let pod = printable(&pod.key().to_string());
    tracing::debug!(?verb, pod, nodes = nodes.len(), "asked");
    let body = match judgement {
        Ok(Judgement::Verdicts(verdicts)) => wire::verdicts(&nodes, echo, &verdicts),
        Ok(Judgement::Scores(scores)) => wire::priorities(&nodes, &scores),
        Err(error) => {
            tracing::warn!(?verb, pod, error, "cannot judge");
            if verb != Verb::Filter {
                return Err(refuse(StatusCode::SERVICE_UNAVAILABLE, &error));
            }
            wire::filter_error(&error)
        }
    };
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

async fn read(verb: Verb, body: Incoming) -> Result<(Question, Echo), (StatusCode, String)> {
    let too_large = || {
        let why = format!("the request is larger than {} MiB; set nodeCacheCapable", MAX_BODY_BYTES >> 20);
        (StatusCode::PAYLOAD_TOO_LARGE, why)
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let bytes = match tokio::time::timeout(BODY_PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(collected)) => collected.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(error)) => return Err((StatusCode::BAD_REQUEST, error.to_string())),
        Err(_) => return Err((StatusCode::REQUEST_TIMEOUT, "the request came too slowly".into())),
    };
    wire::parse(verb, &bytes).map_err(|why| (StatusCode::BAD_REQUEST, why))
}
