//! Reads kube-scheduler's requests, hands them over as jobs, and encodes the answers.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, mpsc, oneshot};
use wasched_sandbox::printable;

use super::wire::{self, Echo, Question, Verb};
use crate::text_response;

/// Without `nodeCacheCapable` a request holds whole nodes: 5,000 of 13 KiB fit.
const MAX_BODY_BYTES: usize = 64 << 20;
/// Larger requests take turns, which bounds the memory that clients can take up.
const SMALL_BODY_BYTES: u64 = 1 << 20;
static LARGE_BODIES: Semaphore = Semaphore::const_new(2);
/// Twice kube-scheduler's default `httpTimeout`.
const BODY_PATIENCE: Duration = Duration::from_secs(10);

pub struct Job {
    pub verb: Verb,
    pub question: Question,
    pub reply: oneshot::Sender<(Question, Result<Judgement, String>)>,
}

pub enum Judgement {
    Verdicts(Vec<Option<wire::Refusal>>),
    Scores(Vec<u8>),
}

type Answer = Response<Full<Bytes>>;

fn refuse(status: StatusCode, why: &str) -> Box<Answer> {
    Box::new(text_response(status, printable(&why[..why.floor_char_boundary(1024)])))
}

pub async fn respond(request: Request<Incoming>, jobs: mpsc::Sender<Job>) -> Answer {
    try_respond(request, &jobs).await.unwrap_or_else(|refusal| *refusal)
}

async fn try_respond(request: Request<Incoming>, jobs: &mpsc::Sender<Job>) -> Result<Answer, Box<Answer>> {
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
    let (Question { pod, nodes, .. }, judgement) = answer.await.map_err(stopped)?;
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
