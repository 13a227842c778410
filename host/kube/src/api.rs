//! Sends requests to the API server, and classifies their errors. Answers stay bytes, so callers parse only what they
//! need.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasched_cluster::Key;
use wasched_driver::{WriteError, WriteFailure};
use wasched_sandbox::printable;

pub const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
/// Setting this annotation *fences* an earlier write whose outcome is unknown: the object gets a new `resourceVersion`,
/// so that the write's precondition fails. The value is the old version, and nothing reads it.
pub const FENCE_ANNOTATION: &str = "wasched.io/fenced-version";
/// This is longer than the 30 s that an admission webhook may take.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(40);
/// How often a request is sent while the API server answers 429. client-go has the same limit.
const MAX_THROTTLED_TRIES: u32 = 10;
const MAX_RETRY_AFTER_SECONDS: u64 = 10;
const MAX_MESSAGE_BYTES: usize = 512;

/// A client that adds a timeout to each request, and obeys `Retry-After`.
#[derive(Clone)]
pub struct Api(pub Client);

/// A request that did not succeed. It may still have had its effect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct ApiError {
    /// The HTTP status, if there was an answer.
    pub code: Option<u16>,
    text: String,
}

impl ApiError {
    /// `text` is untrusted, so it is cut to one printable line.
    pub(crate) fn new(code: Option<u16>, text: &str) -> Self {
        Self { code, text: printable(&text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)]) }
    }

    /// Describes `error` by its deepest cause, since the layers above that say only that something failed.
    pub(crate) fn unanswered(error: &(dyn Error + 'static)) -> Self {
        let deepest = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Self::new(None, &format!("no answer from the API server: {deepest}"))
    }

    /// The answer is not the JSON that was expected.
    pub(crate) fn malformed(error: impl std::fmt::Display) -> Self {
        Self::new(None, &format!("the API server's answer cannot be read: {error}"))
    }

    /// Builds the error from a Status object, or from whatever a proxy sent in its place.
    pub(crate) fn from_status(code: Option<u16>, body: &[u8]) -> Self {
        #[derive(Default, Deserialize)]
        struct Status {
            code: Option<u16>,
            message: Option<String>,
        }
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let code = code.or(status.code);
        let message = status.message.unwrap_or_else(|| String::from_utf8_lossy(body).trim().to_owned());
        Self::new(code, &format!("{message} (HTTP {})", code.unwrap_or_default()))
    }

    /// The object is gone, or is not the one that the request's preconditions name.
    pub fn is_stale(&self) -> bool {
        matches!(self.code, Some(404 | 409))
    }

    /// Whether the API server denied the request, which therefore certainly had no effect.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400..=403 | 405 | 413 | 415 | 422 | 429))
    }
}

impl From<ApiError> for WriteError {
    fn from(error: ApiError) -> Self {
        let failure = match error.code {
            _ if error.is_stale() => WriteFailure::Stale,
            Some(401 | 429) => WriteFailure::Deferred,
            _ if error.is_refusal() => WriteFailure::Denied,
            _ => WriteFailure::Unknown,
        };
        Self { failure, message: error.text }
    }
}

impl Api {
    pub async fn get(&self, path: &str) -> Result<Bytes, ApiError> {
        self.call(Method::GET, path, JSON, Bytes::new()).await
    }

    /// Gets a large answer and hands it to `receive` chunk by chunk, so that it is never in memory twice.
    pub async fn get_chunks(
        &self,
        path: &str,
        media: &'static str,
        mut receive: impl FnMut(&[u8]),
    ) -> Result<(), ApiError> {
        let mut body = self.stream(path, media).await?;
        with_timeout(async {
            while let Some(frame) = body.frame().await {
                receive(&frame?.into_data().unwrap_or_default());
            }
            Ok(())
        })
        .await
    }

    pub async fn post(&self, path: &str, body: &impl Serialize) -> Result<Bytes, ApiError> {
        self.call(Method::POST, path, JSON, to_bytes(body)).await
    }

    pub async fn put(&self, path: &str, body: &impl Serialize) -> Result<Bytes, ApiError> {
        self.call(Method::PUT, path, JSON, to_bytes(body)).await
    }

    pub async fn get_protobuf(&self, path: &str) -> Result<Bytes, ApiError> {
        self.call(Method::GET, path, PROTOBUF, Bytes::new()).await
    }

    /// Sends `body` as protobuf. The answer is JSON.
    pub async fn put_protobuf(&self, path: &str, body: Vec<u8>) -> Result<Bytes, ApiError> {
        self.call(Method::PUT, path, PROTOBUF, body.into()).await
    }

    /// Sends a strategic merge patch. A `resourceVersion` in `body` is a precondition.
    pub async fn patch(&self, path: &str, body: &impl Serialize) -> Result<Bytes, ApiError> {
        self.call(Method::PATCH, path, "application/strategic-merge-patch+json", to_bytes(body)).await
    }

    /// Sends a JSON merge patch, which custom resources accept too. A `resourceVersion` in `body` is a precondition.
    pub async fn merge_patch(&self, path: &str, body: &impl Serialize) -> Result<Bytes, ApiError> {
        self.call(Method::PATCH, path, "application/merge-patch+json", to_bytes(body)).await
    }

    pub async fn delete(&self, path: &str, options: &impl Serialize) -> Result<Bytes, ApiError> {
        self.call(Method::DELETE, path, JSON, to_bytes(options)).await
    }

    /// Sends a GET, and returns the body for the caller to read as it arrives.
    pub async fn stream(&self, path: &str, media: &'static str) -> Result<Body, ApiError> {
        self.open(Method::GET, path, media, Bytes::new()).await
    }

    async fn call(&self, method: Method, path: &str, media: &'static str, body: Bytes) -> Result<Bytes, ApiError> {
        with_timeout(self.open(method, path, media, body).await?.collect_bytes()).await
    }

    /// `media` is the type of the body, or for a GET the type to answer with.
    ///
    /// Only a request that gets a 429 is repeated, because only that status promises that nothing was done.
    async fn open(&self, method: Method, path: &str, media: &'static str, body: Bytes) -> Result<Body, ApiError> {
        let media_header = if method == Method::GET { ACCEPT } else { CONTENT_TYPE };
        let mut tries = 0;
        loop {
            let request = Request::builder().method(&method).uri(path);
            let request = request.header(&media_header, HeaderValue::from_static(media)).body(body.clone().into());
            let request = request.map_err(|error| ApiError::new(None, &format!("{path}: {error}")))?;
            let (head, answer) = with_timeout(self.0.send(request)).await?.into_parts();
            if head.status.is_success() {
                return Ok(answer);
            }
            let answer = with_timeout(answer.collect_bytes()).await.unwrap_or_default();
            tries += 1;
            if head.status != StatusCode::TOO_MANY_REQUESTS || tries == MAX_THROTTLED_TRIES {
                return Err(ApiError::from_status(Some(head.status.as_u16()), &answer));
            }
            let seconds = head.headers.get(RETRY_AFTER).and_then(|text| text.to_str().ok()?.parse().ok());
            tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(1).clamp(1, MAX_RETRY_AFTER_SECONDS))).await;
        }
    }
}

async fn with_timeout<T>(answer: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(REQUEST_TIMEOUT, answer).await {
        Ok(result) => result.map_err(|error| ApiError::unanswered(&error)),
        Err(elapsed) => Err(ApiError::unanswered(&elapsed)),
    }
}

fn to_bytes(body: &impl Serialize) -> Bytes {
    let mut bytes = Vec::with_capacity(1024);
    serde_json::to_writer(&mut bytes, body).expect("our bodies have strings for keys");
    bytes.into()
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(bytes).map_err(ApiError::malformed)
}

/// The `resourceVersion` of an object.
pub fn version_of(bytes: &[u8]) -> Result<String, ApiError> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        resource_version: String,
    }
    parse(bytes).map(|Object { metadata }| metadata.resource_version)
}

/// The current time in the format of `metav1.Time`.
pub fn now_as_time() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// The current time in the format of `metav1.MicroTime`.
pub fn now_as_micro_time() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

/// Percent-encodes an opaque token for a query.
pub fn escape(token: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    token.bytes().map(|byte| if plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}

/// The path of a pod, followed by `suffix`. The API server allows no name that would need escaping.
pub fn pod_path(pod: &Key, suffix: &str) -> String {
    ["/api/v1/namespaces/", &pod.namespace, "/pods/", &pod.name, suffix].concat()
}
