//! The single HTTP calls that wasched makes, and what the API server does about each.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{ClaimEffect, Key, Object, kind};
use wasched_driver::StatusWrite;

use super::devices::{consumers_of, devices_of, is_reserved_for};
use super::objects::{BOUND_BY_CONTROLLER, SELECTED_NODE};
use super::server::{Server, is_terminating, node_of, set_condition, uid_of, version_of};

#[derive(Clone)]
pub enum Call {
    Bind {
        pod: Key,
        version: Arc<str>,
        node: String,
        annotations: BTreeMap<String, String>,
    },
    PatchStatus(StatusWrite),
    /// Sets or removes the pod's `DisruptionTarget` condition.
    Mark {
        victim: Arc<Object>,
        is_marked: bool,
    },
    Delete {
        victim: Arc<Object>,
        is_dry_run: bool,
    },
    /// Reads the present version of an object.
    Get(Arc<Object>),
    /// Gives a claim the selected node of `like`, or a volume its `claimRef`.
    PatchStorage {
        like: Arc<Object>,
        version: Arc<str>,
    },
    /// Makes a new version of a claim or volume, and changes nothing that matters.
    FenceStorage {
        like: Arc<Object>,
        version: Arc<str>,
    },
    SetClaimStatus {
        claim: Arc<Object>,
        version: Arc<str>,
        status: Value,
    },
    /// Adds the pod to `reservedFor`, at whichever version the claim is.
    JoinClaim {
        claim: Arc<Object>,
        pod: Arc<Object>,
    },
    CreateEvent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallError {
    /// 404, or the 422 for a patch that names another UID.
    NotFound,
    Conflict,
    Forbidden,
    TooManyRequests,
    /// The call may have had its effect, or may yet.
    Timeout,
}

/// On success, the object as it is after the call, or null.
pub type Reply = Result<Rc<Value>, CallError>;

impl Call {
    pub fn execute(&self, server: &mut Server) -> Reply {
        let Some((kind, key)) = self.target() else { return Ok(Rc::default()) };
        let object = server.get(kind, key).ok_or(CallError::NotFound)?.clone();
        self.check_preconditions(&object)?;
        let now = server.timestamp();
        match self {
            Self::Bind { node, annotations, .. } => server.bind(&object, node, annotations),
            Self::PatchStatus(write) => server.update(&object, |pod| patch_status(pod, write, &now)),
            Self::Mark { is_marked, .. } => {
                let mark = json!({"status": "True", "reason": "PreemptionByScheduler", "lastTransitionTime": now});
                server.update(&object, |pod| set_condition(pod, "DisruptionTarget", is_marked.then_some(mark)));
            }
            Self::Delete { is_dry_run: false, .. } => server.delete_pod(&object),
            Self::PatchStorage { like, .. } => server.update(&object, |storage| patch_storage(storage, like)),
            Self::FenceStorage { version, .. } => server.update(&object, |storage| {
                storage["metadata"]["annotations"]["wasched.io/fenced-version"] = (**version).into();
            }),
            Self::SetClaimStatus { status, .. } => server.update(&object, |claim| claim["status"] = status.clone()),
            Self::JoinClaim { pod, .. } if is_reserved_for(&object, pod.uid()) => {}
            Self::JoinClaim { pod, .. } => server.update(&object, |claim| {
                claim["status"]["reservedFor"] = [consumers_of(claim), &[ClaimEffect::consumer(pod)]].concat().into();
            }),
            Self::Delete { is_dry_run: true, .. } | Self::Get(_) | Self::CreateEvent => {}
        }
        Ok(server.get(kind, key).cloned().unwrap_or_default())
    }

    fn target(&self) -> Option<(&str, &Key)> {
        match self {
            Self::Bind { pod, .. } | Self::PatchStatus(StatusWrite { pod, .. }) => Some((kind::POD, pod)),
            Self::Mark { victim, .. } | Self::Delete { victim, .. } => Some((kind::POD, victim.key())),
            Self::Get(storage)
            | Self::PatchStorage { like: storage, .. }
            | Self::FenceStorage { like: storage, .. } => Some((storage.kind(), storage.key())),
            Self::SetClaimStatus { claim, .. } | Self::JoinClaim { claim, .. } => Some((claim.kind(), claim.key())),
            Self::CreateEvent => None,
        }
    }

    fn check_preconditions(&self, object: &Value) -> Result<(), CallError> {
        match self {
            Self::Bind { version, .. }
            | Self::PatchStatus(StatusWrite { version, .. })
            | Self::PatchStorage { version, .. }
            | Self::FenceStorage { version, .. }
            | Self::SetClaimStatus { version, .. }
                if **version != *version_of(object) =>
            {
                Err(CallError::Conflict)
            }
            Self::Bind { .. } if node_of(object).is_some() || is_terminating(object) => Err(CallError::Conflict),
            Self::Mark { victim, .. } if victim.uid() != uid_of(object) => Err(CallError::NotFound),
            Self::Delete { victim, .. } if victim.uid() != uid_of(object) => Err(CallError::Conflict),
            Self::JoinClaim { claim, .. } if claim.uid() != uid_of(object) || devices_of(object).is_empty() => {
                Err(CallError::Conflict)
            }
            _ => Ok(()),
        }
    }
}

fn patch_status(pod: &mut Value, write: &StatusWrite, now: &str) {
    if let Some(new) = &write.condition {
        let mut fields = json!({"status": "False", "reason": new.reason, "message": new.message});
        if write.is_fence {
            fields["lastProbeTime"] = now.into();
        }
        if write.is_first_condition {
            fields["lastTransitionTime"] = now.into();
        }
        set_condition(pod, "PodScheduled", Some(fields));
    }
    if let Some(node) = &write.nomination {
        pod["status"]["nominatedNodeName"] = node.as_deref().into();
    }
}

fn patch_storage(storage: &mut Value, like: &Object) {
    let key = if like.kind() == kind::CLAIM { SELECTED_NODE } else { BOUND_BY_CONTROLLER };
    storage["metadata"]["annotations"][key] = like.annotations().get(key).into();
    storage["spec"]["claimRef"] = like.to_json()["spec"]["claimRef"].take();
}

impl fmt::Display for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let verb = match self {
            Self::Bind { .. } => "bind",
            Self::PatchStatus(_) => "patch the status of",
            Self::Mark { is_marked: true, .. } => "mark",
            Self::Mark { is_marked: false, .. } => "unmark",
            Self::Delete { is_dry_run: true, .. } => "try deleting",
            Self::Delete { is_dry_run: false, .. } => "delete",
            Self::Get(_) => "get",
            Self::PatchStorage { .. } => "patch",
            Self::FenceStorage { .. } => "fence",
            Self::SetClaimStatus { .. } => "set the status of",
            Self::JoinClaim { .. } => "join",
            Self::CreateEvent => "create an event",
        };
        formatter.write_str(verb)?;
        self.target().map_or(Ok(()), |(_, key)| write!(formatter, " {key}"))
    }
}
