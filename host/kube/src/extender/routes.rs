//! The extender's HTTP routes. They parse kube-scheduler's requests, pass them to the scheduling thread as jobs, and
//! encode the results.
//!
//! | Problem | Status |
//! | --- | --- |
//! | The body is malformed, or its `Pod` or `NodeNames` is over 4 MiB | 400 |
//! | The body takes over 10 s to arrive | 408 |
//! | The body is over 64 MiB | 413 |
//! | The extender is not ready, or a required policy fails or is not loaded | 503; `/filter` gives 200 and sets `Error` |

use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http_body_util::LengthLimitError;
use tokio::sync::{Semaphore, mpsc, oneshot};
use wasched_sandbox::printable;

use super::wire::{self, NodeRejection, ResponseItems, Verb, VerbRequest};

/// Without `nodeCacheCapable` a request holds whole nodes. This fits 5,000 nodes of 13 KiB.
const MAX_BODY_BYTES: usize = 64 << 20;
/// A request that may be larger than this needs a permit from [`LARGE_BODIES`].
const SMALL_BODY_BYTES: u64 = 1 << 20;
/// Only two large requests are in memory at a time, which bounds the memory that clients can take up.
static LARGE_BODIES: Semaphore = Semaphore::const_new(2);
/// Twice kube-scheduler's default `httpTimeout`.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REASON_BYTES: usize = 1024;

/// One request, on its way to the scheduling thread.
pub struct Job {
    pub verb: Verb,
    pub request: VerbRequest,
    pub reply: oneshot::Sender<(VerbRequest, Result<VerbResult, String>)>,
}

/// The result of a verb, with one item for each node of the request.
pub enum VerbResult {
    Verdicts(Vec<Option<NodeRejection>>),
    Scores(Vec<u8>),
}

/// An HTTP status, and its reason in plain text.
type HttpError = (StatusCode, String);

/// The reason may quote the request, so it is cut to one short, printable line.
fn http_error(status: StatusCode, reason: &str) -> HttpError {
    (status, printable(&reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]))
}

/// Routes the three verbs to `jobs`.
pub fn router(jobs: mpsc::Sender<Job>) -> Router {
    let route = |verb: Verb| {
        let jobs = jobs.clone();
        post(move |body: Body| respond(verb, body, jobs))
            .fallback((StatusCode::METHOD_NOT_ALLOWED, "a verb takes a POST"))
    };
    Router::new()
        .route("/filter", route(Verb::Filter))
        .route("/prioritize", route(Verb::Prioritize))
        .route("/preempt", route(Verb::Preempt))
        .fallback((StatusCode::NOT_FOUND, "the verbs are /filter, /prioritize and /preempt"))
}

async fn respond(verb: Verb, body: Body, jobs: mpsc::Sender<Job>) -> Result<Response, HttpError> {
    let is_small = body.size_hint().upper().is_some_and(|most| most <= SMALL_BODY_BYTES);
    let _permit = if is_small { None } else { LARGE_BODIES.acquire().await.ok() };
    // kube-scheduler shows only the status of an HTTP error, so the reason has to be in our log.
    let log = |(_, error): &HttpError| tracing::warn!(?verb, error, "refused a request");
    let (request, items) = read(verb, body).await.inspect_err(log)?;

    let (reply, answer) = oneshot::channel();
    let _ = jobs.send(Job { verb, request, reply }).await;
    let stopped = |_| http_error(StatusCode::SERVICE_UNAVAILABLE, "wasched is stopping");
    let (VerbRequest { pod, nodes, .. }, result) = answer.await.map_err(stopped)?;
    let pod = printable(&pod.key().to_string());
    tracing::debug!(?verb, pod, nodes = nodes.len(), "asked");
    let body = match result {
        Ok(VerbResult::Verdicts(verdicts)) => wire::verdicts(&nodes, items, &verdicts),
        Ok(VerbResult::Scores(scores)) => wire::priorities(&nodes, &scores),
        Err(error) => {
            tracing::warn!(?verb, pod, error, "cannot judge");
            if verb != Verb::Filter {
                return Err(http_error(StatusCode::SERVICE_UNAVAILABLE, &error));
            }
            wire::filter_error(&error)
        }
    };
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

async fn read(verb: Verb, body: Body) -> Result<(VerbRequest, ResponseItems), HttpError> {
    let too_large = || {
        let reason = format!("the request is larger than {} MiB; set nodeCacheCapable", MAX_BODY_BYTES >> 20);
        http_error(StatusCode::PAYLOAD_TOO_LARGE, &reason)
    };
    // A Content-Length over the limit is answered before any of the body is read.
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let received = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
    let received = received.map_err(|_| http_error(StatusCode::REQUEST_TIMEOUT, "the request came too slowly"))?;
    match received.map_err(axum::Error::into_inner) {
        Ok(bytes) => wire::parse(verb, &bytes).map_err(|reason| http_error(StatusCode::BAD_REQUEST, &reason)),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(http_error(StatusCode::BAD_REQUEST, &error.to_string())),
    }
}
