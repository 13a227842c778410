//! One task per kind, which lists it and then follows its changes for ever.
//!
//! ```text
//! list -> watch -> ended -> is the server at our version or later? -> watch from the same version
//!   ^        \-> broken      \-> no
//!   \------------/-------------/
//! ```
//!
//! After etcd is restored from a backup, a watch from a version that was lost is accepted and stays silent. So a watch
//! is resumed only where nothing suggests that the server has been down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};
use wasched_cluster::Key;

use super::resource::Resource;
use super::seen::{Metadata, Seen};
use crate::api::{Api, ApiError, Pauses, nonsense};
use crate::discovery;

/// Only one page of a list is in memory at a time.
const PAGE: usize = 500;
/// How long a watch lasts at least; it lasts up to twice that, so that they do not all end together.
const WATCH_SECONDS: u64 = 300;
/// The API server sends a bookmark 2 s before a watch ends, and looks for such watches once a second.
const CATCH_UP_SECONDS: u64 = 3;
/// An API server that is starting may not know its CRDs yet, and their objects must not vanish because of that.
const ABSENCE: Duration = Duration::from_secs(30);

pub enum Update {
    Present(Seen),
    Deleted(Key),
    /// A list begins.
    Listing,
    /// The list has ended, and held these.
    Listed(HashSet<Key>),
    /// All that had happened when this round of doubt began has been delivered, and changes are being followed.
    Current(u64),
    Failed(ApiError),
}

pub struct Delivery {
    /// The very `Arc` that the task was started with.
    pub kind: Arc<str>,
    pub update: Update,
}

pub struct Watcher {
    api: Api,
    kind: Arc<str>,
    outbox: mpsc::Sender<Delivery>,
    /// How far the kind has been delivered, if it has been listed.
    position: Option<(Resource, String)>,
    /// About how many objects there are.
    count: usize,
    round: u64,
    is_behind: bool,
    absence: Absence,
}

/// What is known of whether the cluster lacks the kind.
#[derive(Clone, Copy)]
enum Absence {
    NeverListed,
    Listed,
    /// It was listed before, and discovery has left it out since then.
    Since(Instant),
    Confirmed,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    object: &'a RawValue,
}

impl Watcher {
    pub fn new(api: Api, kind: Arc<str>, outbox: mpsc::Sender<Delivery>) -> Self {
        Self { api, kind, outbox, position: None, count: 0, round: 0, is_behind: false, absence: Absence::NeverListed }
    }

    /// Each change of `doubts` asks for proof that the task has not fallen behind the API server.
    pub async fn run(mut self, mut doubts: watch::Receiver<u64>) {
        let mut pauses = Pauses::default();
        loop {
            let started = Instant::now();
            let step = async {
                if let Err(error) = self.step().await {
                    self.deliver(Update::Failed(error)).await;
                } else if started.elapsed() > Duration::from_secs(1) {
                    pauses = Pauses::default();
                    return;
                }
                pauses.next().await;
            };
            tokio::select! {
                () = step => {}
                Ok(()) = doubts.changed() => (self.round, self.is_behind) = (*doubts.borrow(), true),
            }
        }
    }

    async fn step(&mut self) -> Result<(), ApiError> {
        if self.is_behind && !self.catch_up().await? {
            self.position = None;
        }
        self.is_behind = false;
        if self.position.is_none() {
            match self.list().await {
                Err(error) if error.code == Some(404) && !super::is_vital(&self.kind) => return self.miss(error).await,
                result => result?,
            }
            self.absence = Absence::Listed;
        }
        self.watch(WATCH_SECONDS + fastrand::u64(..WATCH_SECONDS), None).await?;
        let versions = self.versions().await;
        if !matches!(versions, Ok(Some((own, present))) if own <= present) {
            self.position = None;
        }
        versions.map(drop)
    }

    /// A kind that the cluster lacks has no objects, and is looked for again.
    async fn miss(&mut self, error: ApiError) -> Result<(), ApiError> {
        let was_absent = matches!(self.absence, Absence::Confirmed);
        if discovery::is_served(&self.api.0, &self.kind, was_absent).await? {
            return Err(error);
        }
        match self.absence {
            Absence::Listed => self.absence = Absence::Since(Instant::now()),
            Absence::Since(since) if since.elapsed() < ABSENCE => {}
            Absence::Since(_) | Absence::NeverListed | Absence::Confirmed => {
                self.absence = Absence::Confirmed;
                self.deliver(Update::Listed(HashSet::default())).await;
                self.deliver(Update::Current(self.round)).await;
                tokio::time::sleep(Duration::from_secs(2)).await;
                return Ok(());
            }
        }
        Err(error)
    }

    /// Without a version a list is of the present, so nothing that is known can go back in time.
    async fn list(&mut self) -> Result<(), ApiError> {
        self.deliver(Update::Listing).await;
        let resource = Resource::discover(&self.api, &self.kind).await?;
        let (mut keys, mut token) = (HashSet::default(), String::new());
        loop {
            let bytes = self.api.get(&format!("{}limit={PAGE}&continue={}", resource.path(), escape(&token))).await?;
            let Page { metadata, items } = serde_json::from_slice(&bytes).map_err(nonsense)?;
            for item in items.into_iter().flatten() {
                let seen = Seen::read(item.get(), &resource).map_err(nonsense)?;
                keys.insert(seen.object.key().clone());
                self.deliver(Update::Present(seen)).await;
            }
            token = metadata.r#continue;
            if token.is_empty() {
                self.count = keys.len();
                self.deliver(Update::Listed(keys)).await;
                self.position = Some((resource, metadata.resource_version));
                return Ok(());
            }
        }
    }

    /// Watches until the present version is reached. That spares a list, unless it returns false.
    async fn catch_up(&mut self) -> Result<bool, ApiError> {
        // A list of one page is quicker than the bookmark that a quiet watch has to wait for.
        if self.count < PAGE {
            return Ok(false);
        }
        match self.versions().await? {
            Some((own, present)) if own < present => self.watch(CATCH_UP_SECONDS, Some(present)).await,
            Some((own, present)) => Ok(own == present),
            None => Ok(false),
        }
    }

    /// The version up to which the kind has been delivered and the server's present one, if both are numbers.
    async fn versions(&self) -> Result<Option<(u64, u64)>, ApiError> {
        let Some((resource, own)) = &self.position else { return Ok(None) };
        let bytes = self.api.get(&format!("{}limit=1", resource.path())).await?;
        let Page { metadata, .. } = serde_json::from_slice(&bytes).map_err(nonsense)?;
        Ok(own.parse().ok().zip(metadata.resource_version.parse().ok()))
    }

    /// Delivers changes until the watch ends or the version `goal` is reached, and returns whether it was.
    async fn watch(&mut self, seconds: u64, goal: Option<u64>) -> Result<bool, ApiError> {
        // In case the server's own end of the watch never arrives.
        let patience = Duration::from_secs(seconds + 30);
        let result = tokio::time::timeout(patience, self.read_changes(seconds, goal)).await.unwrap_or(Ok(false));
        // A server that may have been down, a kind that is gone, or too old a version.
        if result.as_ref().is_err_and(|error| matches!(error.code, None | Some(404 | 410 | 500..))) {
            self.position = None;
        }
        result
    }

    async fn read_changes(&mut self, seconds: u64, goal: Option<u64>) -> Result<bool, ApiError> {
        let Some((resource, version)) = self.position.clone() else { return Ok(false) };
        let query = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion=");
        let mut body = self.api.stream(&(resource.path() + &query + &escape(&version))).await?;
        if goal.is_none() {
            self.deliver(Update::Current(self.round)).await;
        }
        let mut unread = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(bytes) = frame.map_err(|error| ApiError::unanswered(&error))?.into_data() else { continue };
            let mut rest = &bytes[..];
            while let Some(end) = memchr::memchr(b'\n', rest) {
                unread.extend(&rest[..end]);
                rest = &rest[end + 1..];
                let version = self.read_change(&unread, &resource).await?;
                unread.clear();
                let is_there = goal.is_some_and(|goal| version.parse().is_ok_and(|reached: u64| reached >= goal));
                self.position.iter_mut().for_each(|(_, own)| (*version).clone_into(own));
                if is_there {
                    return Ok(true);
                }
            }
            unread.extend(rest);
        }
        Ok(false)
    }

    /// Returns the version that the change leads to.
    async fn read_change(&mut self, line: &[u8], resource: &Resource) -> Result<Arc<str>, ApiError> {
        let Event { r#type, object } = serde_json::from_slice(line).map_err(nonsense)?;
        match r#type {
            "ADDED" | "MODIFIED" => {
                let seen = Seen::read(object.get(), resource).map_err(nonsense)?;
                let version = seen.version.clone();
                self.count += usize::from(r#type == "ADDED");
                self.deliver(Update::Present(seen)).await;
                Ok(version)
            }
            "DELETED" | "BOOKMARK" => {
                let metadata = Metadata::of(object.get()).map_err(nonsense)?;
                if r#type == "DELETED" {
                    self.count = self.count.saturating_sub(1);
                    self.deliver(Update::Deleted(metadata.key())).await;
                }
                Ok(metadata.resource_version.into())
            }
            _ => Err(ApiError::from_status(None, object.get().as_bytes())),
        }
    }

    async fn deliver(&self, update: Update) {
        // The mirror ends this task when it goes.
        let _ = self.outbox.send(Delivery { kind: self.kind.clone(), update }).await;
    }
}

/// Makes an opaque token fit for a query.
fn escape(token: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    token.bytes().map(|byte| if plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}
