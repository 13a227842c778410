//! Turns each request of the driver into calls, in the order and with the retries of `host/kube/src/live`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use wasched_cluster::{Object, kind};
use wasched_driver::{Answer, Evictions, Request, VolumeWrite, WriteError, WriteFailure};

use super::calls::{Call, CallError, Reply};
use super::claim_writer::{release_all, reserve_all};
use super::objects::{SELECTED_NODE, selected_node, volume_of};
use super::server::{uid_of, version_of};

pub const MAX_RETRIES: u32 = 7;

/// Where one request leaves its next call, and finds the reply when it is next polled.
#[derive(Default)]
pub struct Api {
    /// With the pause before it.
    pub call: Cell<Option<(Duration, Call)>>,
    pub reply: RefCell<Option<Reply>>,
}

impl Api {
    pub async fn call(&self, call: Call) -> Reply {
        self.retry(0, call).await
    }

    /// Pauses first, unless `failures` is 0.
    pub async fn retry(&self, failures: u32, call: Call) -> Reply {
        let pause = failures.checked_sub(1).map_or(0, |doublings| 250 << doublings.min(4));
        self.call.set(Some((Duration::from_millis(pause), call)));
        std::future::poll_fn(|_| self.reply.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

impl From<CallError> for WriteError {
    fn from(error: CallError) -> Self {
        let failure = match error {
            CallError::NotFound | CallError::Conflict => WriteFailure::Stale,
            CallError::Forbidden => WriteFailure::Denied,
            CallError::TooManyRequests => WriteFailure::Deferred,
            CallError::Timeout => WriteFailure::Unknown,
        };
        Self { failure, message: format!("{error:?}") }
    }
}

pub async fn make(api: Rc<Api>, request: Arc<Request>) -> Answer {
    let written = |reply: Reply| Answer::Written(reply.map(drop).map_err(WriteError::from));
    match &*request {
        Request::Bind { pod, version, node, annotations } => {
            let pod = pod.key().clone();
            let call =
                Call::Bind { pod, version: version.clone(), node: node.clone(), annotations: annotations.clone() };
            written(api.call(call).await)
        }
        Request::Status(write) => {
            let reply = api.call(Call::PatchStatus(write.clone())).await;
            Answer::Status(reply.map(|pod| *version_of(&pod) != *write.version).map_err(WriteError::from))
        }
        Request::Evict { victims, .. } => Answer::Evicted(evict_all(&api, victims).await),
        Request::WriteVolumes(_, writes) => Answer::Written(write_all(&api, writes).await.map_err(WriteError::from)),
        Request::UndoVolumes(_, writes) => {
            let mut has_moved_on = Vec::new();
            for write in writes {
                has_moved_on.push(undo(&api, write).await.map_err(WriteError::from));
            }
            Answer::Undone(has_moved_on)
        }
        Request::ReserveClaims(pod, writes) => Answer::Claims(reserve_all(&api, pod, writes).await),
        Request::ReleaseClaims(pod, releases) => Answer::Claims(release_all(&api, pod, releases).await),
        Request::Deallocate(pod, release) => {
            Answer::Claims(release_all(&api, pod, std::slice::from_ref(release)).await)
        }
        Request::Event(_) => written(api.call(Call::CreateEvent).await),
    }
}

async fn evict_all(api: &Api, victims: &[Arc<Object>]) -> Evictions {
    let mut evictions = Evictions::default();
    if victims.len() > 1 {
        for victim in victims {
            match delete(api, victim, true).await {
                Ok(_) => evictions.untouched.push(victim.clone()),
                Err(error) => evictions.failed.push((victim.clone(), error.into())),
            }
        }
        if !evictions.failed.is_empty() {
            return evictions;
        }
        evictions.untouched.clear();
    }
    for victim in victims {
        match evict(api, victim).await {
            Ok(was_deleted) => evictions.deleted.extend(was_deleted.then(|| victim.clone())),
            Err(error) => evictions.failed.push((victim.clone(), error.into())),
        }
    }
    evictions
}

/// Returns whether this is what deleted the victim.
async fn evict(api: &Api, victim: &Arc<Object>) -> Result<bool, CallError> {
    match api.call(Call::Mark { victim: victim.clone(), is_marked: true }).await {
        Err(CallError::NotFound) => return Ok(false),
        reply => reply?,
    };
    let deleted = delete(api, victim, false).await;
    if deleted == Err(CallError::Forbidden) {
        let _ = api.call(Call::Mark { victim: victim.clone(), is_marked: false }).await;
    }
    deleted
}

async fn delete(api: &Api, victim: &Arc<Object>, is_dry_run: bool) -> Result<bool, CallError> {
    if victim.is_terminating() {
        return Ok(false);
    }
    match api.call(Call::Delete { victim: victim.clone(), is_dry_run }).await {
        Err(CallError::NotFound) => Ok(false),
        reply => reply.map(|_| true),
    }
}

async fn write_all(api: &Api, writes: &[VolumeWrite]) -> Result<(), CallError> {
    for write in writes {
        write_one(api, write).await?;
    }
    Ok(())
}

async fn write_one(api: &Api, write: &VolumeWrite) -> Result<(), CallError> {
    let mut failures = 0;
    loop {
        match api
            .retry(failures, Call::PatchStorage { like: write.after.clone(), version: write.version.clone() })
            .await
        {
            Err(CallError::NotFound | CallError::Conflict) if failures > 0 => return Ok(()),
            Err(CallError::Timeout) if failures < MAX_RETRIES => failures += 1,
            Err(_) if failures > 0 => return Err(CallError::Timeout),
            reply => return reply.map(drop),
        }
    }
}

async fn undo(api: &Api, write: &VolumeWrite) -> Result<bool, CallError> {
    let mut failures = 0;
    loop {
        match try_undo(api, write, failures).await {
            Err(CallError::NotFound) => return Ok(true),
            Err(CallError::Timeout | CallError::Conflict) if failures < MAX_RETRIES => failures += 1,
            result => return result,
        }
    }
}

async fn try_undo(api: &Api, write: &VolumeWrite, failures: u32) -> Result<bool, CallError> {
    let present = api.retry(failures, Call::Get(write.after.clone())).await?;
    if write.needs_fence && *version_of(&present) == *write.version {
        let fence = Call::FenceStorage { like: write.after.clone(), version: write.version.clone() };
        return api.call(fence).await.map(|_| true);
    }
    let is_undoable = if write.after.kind() == kind::CLAIM {
        selected_node(&present) == write.after.annotations().get(SELECTED_NODE) && volume_of(&present).is_none()
    } else {
        let claim = write.after.field("/spec/claimRef/uid");
        present["spec"]["claimRef"]["uid"].as_str() == claim.as_deref() && present["status"]["phase"] != "Bound"
    };
    if is_undoable && uid_of(&present) == write.after.uid() {
        api.call(Call::PatchStorage { like: write.before.clone(), version: version_of(&present).into() }).await?;
    }
    Ok(*version_of(&present) != *write.version)
}
