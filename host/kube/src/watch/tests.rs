//! Tests a watcher against a scripted API server, behind a real client.

use std::time::Duration;

use http::{Request, Response};
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tower::BoxError;

use super::decode::ObjectMeta;
use super::list::PAGE_SIZE;
use super::resource::Resource;
use super::update::{Delivery, Update};
use super::watcher::{Target, Watcher};

const TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_PAGE: &str = "/widgets?limit=500";
const CURRENT_VERSION: &str = "/widgets?limit=1";

/// A request that waits for its answer.
struct Call {
    uri: String,
    answer: oneshot::Sender<Response<Body>>,
}

impl Call {
    fn answer(self, code: u16, body: &Value) {
        let body = Body::from(format!("{body}\n").into_bytes());
        assert!(self.answer.send(Response::builder().status(code).body(body).unwrap()).is_ok(), "{}", self.uri);
    }
}

struct Fixture {
    watcher: Watcher,
    calls: mpsc::UnboundedReceiver<Call>,
    updates: mpsc::Receiver<Delivery<ObjectMeta>>,
}

impl Fixture {
    /// The channel of updates holds `capacity`.
    fn start(capacity: usize) -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let service = tower::service_fn(move |request: Request<Body>| {
            let (answer, answered) = oneshot::channel();
            let _ = sender.send(Call { uri: request.uri().to_string(), answer });
            async { answered.await.map_err(BoxError::from) }
        });
        let (outbox, updates) = mpsc::channel(capacity);
        let target = Target::optional(Resource::new("example.com/v1", "Widget"));
        Self { watcher: Watcher::start(Client::new(service, "default"), target, outbox), calls, updates }
    }

    /// Returns a fixture that has listed a full page at version 10, and its unanswered request for a watch.
    async fn listed() -> (Self, Call) {
        let mut fixture = Self::start(2 * PAGE_SIZE);
        fixture.call(FIRST_PAGE).await.answer(200, &page(10, PAGE_SIZE, ""));
        while fixture.update().await != "listed at 10 for 0" {}
        let watch = fixture.call("&resourceVersion=10").await;
        (fixture, watch)
    }

    /// The next request, which must end in `suffix`.
    async fn call(&mut self, suffix: &str) -> Call {
        let call = tokio::time::timeout(TIMEOUT, self.calls.recv()).await.expect(suffix).unwrap();
        assert!(call.uri.ends_with(suffix), "{} does not end in {suffix}", call.uri);
        call
    }

    async fn update(&mut self) -> String {
        match tokio::time::timeout(TIMEOUT, self.updates.recv()).await.unwrap().unwrap().update {
            Update::Listing => "listing".into(),
            Update::Applied(object) => format!("applied {}", object.name),
            Update::Deleted(object) => format!("deleted {}", object.name),
            Update::Listed { version, request } => format!("listed at {version} for {request}"),
            Update::Absent { request } => format!("absent for {request}"),
            Update::Watching { request } => format!("watching for {request}"),
            Update::Failed(verb, error) => format!("{verb:?} failed: {error}"),
        }
    }

    async fn expect(&mut self, updates: &[&str]) {
        for expected in updates {
            assert_eq!(self.update().await, *expected);
        }
    }

    /// Answers a list with 404, and then discovery without the kind.
    async fn deny_the_kind(&mut self) {
        self.call(FIRST_PAGE).await.answer(404, &json!({}));
        self.call("exclude=shutdown").await.answer(200, &json!("ok"));
        self.call("/apis").await.answer(200, &json!({"groups": []}));
    }
}

/// A full page of these is too large to be decoded on the watcher's own thread.
fn page(version: u64, count: usize, token: &str) -> Value {
    let item = |number| json!({"metadata": {"name": format!("w{number}")}, "padding": "x".repeat(200)});
    let items: Vec<Value> = (0..count).map(item).collect();
    json!({"metadata": {"resourceVersion": version.to_string(), "continue": token}, "items": items})
}

fn event(r#type: &str, name: &str, version: u64) -> Value {
    json!({"type": r#type, "object": {"metadata": {"name": name, "resourceVersion": version.to_string()}}})
}

#[tokio::test]
async fn one_page_and_no_more_is_fetched_ahead_of_the_owner() {
    let mut fixture = Fixture::start(1);
    fixture.call(FIRST_PAGE).await.answer(200, &page(10, PAGE_SIZE, "a/b"));
    fixture.call("&continue=a%2Fb").await.answer(200, &page(10, 1, "c"));
    fixture.expect(&["listing"]).await;
    for number in 0..PAGE_SIZE {
        // The watcher cannot finish the first page while two of its objects are still to be taken.
        assert!(number > PAGE_SIZE - 2 || fixture.calls.is_empty());
        assert_eq!(fixture.update().await, format!("applied w{number}"));
    }
    fixture.call("&continue=c").await.answer(200, &page(10, 0, ""));
    fixture.expect(&["applied w0", "listed at 10 for 0"]).await;
}

#[tokio::test]
async fn a_sync_request_restarts_a_list_that_has_only_begun() {
    let mut fixture = Fixture::start(8);
    let _unanswered = fixture.call(FIRST_PAGE).await;
    fixture.watcher.request_sync();
    fixture.call(FIRST_PAGE).await.answer(200, &page(10, 0, ""));
    fixture.call("&resourceVersion=10").await.answer(200, &event("ADDED", "new", 11));
    fixture.expect(&["listing", "listing", "listed at 10 for 1", "watching for 1", "applied new"]).await;
}

#[tokio::test]
async fn a_sync_request_lets_a_long_list_finish_and_then_catches_up_by_watching() {
    let mut fixture = Fixture::start(2 * PAGE_SIZE);
    let slow = fixture.call(FIRST_PAGE).await;
    tokio::time::sleep(Duration::from_millis(1100)).await;
    slow.answer(200, &page(10, PAGE_SIZE, "a"));
    let last = fixture.call("&continue=a").await;
    fixture.expect(&["listing", "applied w0"]).await;
    fixture.watcher.request_sync();
    tokio::task::yield_now().await;
    last.answer(200, &page(10, 0, ""));
    while fixture.update().await != "listed at 10 for 0" {}

    fixture.call(CURRENT_VERSION).await.answer(200, &page(12, 1, "a"));
    fixture.call("timeoutSeconds=3&resourceVersion=10").await.answer(200, &event("DELETED", "w0", 12));
    fixture.call("&resourceVersion=12").await.answer(200, &event("BOOKMARK", "", 12));
    fixture.expect(&["deleted w0", "watching for 1"]).await;
}

#[tokio::test]
async fn a_catch_up_that_falls_short_of_the_present_is_followed_by_a_list() {
    let (mut fixture, _watch) = Fixture::listed().await;
    fixture.watcher.request_sync();
    fixture.call(CURRENT_VERSION).await.answer(200, &page(12, 1, "a"));
    fixture.call("&resourceVersion=10").await.answer(200, &event("BOOKMARK", "", 11));
    fixture.call(FIRST_PAGE).await.answer(200, &page(12, 0, ""));
    fixture.expect(&["listing", "listed at 12 for 1"]).await;
}

#[tokio::test]
async fn a_relist_request_is_answered_by_a_list_however_many_objects_there_are() {
    let (mut fixture, _watch) = Fixture::listed().await;
    fixture.watcher.request_relist();
    fixture.call(FIRST_PAGE).await.answer(200, &page(10, 0, ""));
    fixture.expect(&["listing", "listed at 10 for 1"]).await;
}

#[tokio::test]
async fn a_watch_is_resumed_unless_the_server_has_gone_back_in_time() {
    let (mut fixture, watch) = Fixture::listed().await;
    watch.answer(200, &event("MODIFIED", "w0", 11));
    fixture.call(CURRENT_VERSION).await.answer(200, &page(11, 1, "a"));
    fixture.call("&resourceVersion=11").await.answer(200, &event("BOOKMARK", "", 15));
    fixture.call(CURRENT_VERSION).await.answer(200, &page(14, 1, "a"));
    fixture.call(FIRST_PAGE).await.answer(200, &page(14, 0, ""));
    fixture.expect(&["watching for 0", "applied w0", "watching for 0", "listing", "listed at 14 for 0"]).await;
}

#[tokio::test]
async fn a_kind_that_discovery_lacks_is_absent_at_once_only_if_it_has_no_objects() {
    let mut fixture = Fixture::start(8);
    fixture.deny_the_kind().await;
    fixture.expect(&["listing", "absent for 0"]).await;

    let (mut fixture, _watch) = Fixture::listed().await;
    fixture.watcher.request_relist();
    fixture.deny_the_kind().await;
    fixture.expect(&["listing", "List failed: the API server has stopped serving the kind"]).await;
}
