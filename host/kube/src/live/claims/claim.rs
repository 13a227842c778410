//! Single requests that read or change one ResourceClaim.

use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{Allocation, ClaimEffect, Key, Object};

use super::protobuf::{Message, field};
use crate::api::{Api, ApiError, FENCE_ANNOTATION, parse, pod_path, version_of};

/// A ResourceClaim at one `resourceVersion`.
pub struct Claim {
    pub object: Arc<Object>,
    pub version: Arc<str>,
}

/// A change that leaves the claim's spec and allocation as they are.
#[derive(Clone, Copy)]
pub enum Edit<'a> {
    AddFinalizer,
    RemoveFinalizer,
    /// Makes a new version, so that an earlier write with an unknown outcome can no longer land.
    Fence,
    AddConsumer(&'a Object),
    RemoveConsumer(&'a Object),
}

impl Claim {
    pub async fn get(api: &Api, key: &Key) -> Result<Self, ApiError> {
        Self::parse(&api.get(&path(key)).await?)
    }

    pub async fn create(api: &Api, key: &Key, claim: &Value) -> Result<Self, ApiError> {
        Self::parse(&api.post(&collection(key), claim).await?)
    }

    fn parse(answer: &[u8]) -> Result<Self, ApiError> {
        let object = Object::from_json(parse(answer)?).map_err(ApiError::malformed)?;
        Ok(Self { object: Arc::new(object), version: version_of(answer)?.into() })
    }

    pub fn allocation(&self) -> Option<&Allocation> {
        self.object.resource_claim().allocation.as_ref()
    }

    pub fn has_finalizer(&self) -> bool {
        let finalizers = self.object.field("/metadata/finalizers").unwrap_or_default();
        let finalizers: Vec<String> = serde_json::from_str(&finalizers).unwrap_or_default();
        finalizers.iter().any(|finalizer| finalizer == ClaimEffect::FINALIZER)
    }

    pub fn belongs_to(&self, pod: &Object) -> bool {
        self.object.resource_claim().controller.as_deref() == Some(pod.uid())
    }

    /// Patches the status. Fails with a conflict unless the claim is still at this version.
    pub async fn patch_status(&self, api: &Api, status: Value) -> Result<Self, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": self.version}, "status": status});
        Self::parse(&api.patch(&(path(self.object.key()) + "/status"), &patch).await?)
    }

    pub async fn delete(&self, api: &Api) -> Result<(), ApiError> {
        let options = json!({"preconditions": {"uid": self.object.uid()}});
        api.delete(&path(self.object.key()), &options).await.map(drop)
    }

    /// Makes one edit, by a patch if possible.
    ///
    /// A device driver's opaque parameters are immutable byte for byte, and JSON does not keep their bytes. So if the
    /// API server finds the patch invalid, the claim is read and written back as protobuf, as kube-scheduler does.
    pub async fn edit(&self, api: &Api, edit: Edit<'_>) -> Result<Self, ApiError> {
        let whole = path(self.object.key());
        let is_of_status = matches!(edit, Edit::AddConsumer(_) | Edit::RemoveConsumer(_));
        let target = if is_of_status { format!("{whole}/status") } else { whole.clone() };
        match api.patch(&target, &self.patch_for(edit)).await {
            Err(error) if error.code == Some(422) => {}
            answer => return Self::parse(&answer?),
        }
        let unreadable = || ApiError::malformed("it is not a ResourceClaim in protobuf");
        let mut envelope = Message::from_body(&api.get_protobuf(&whole).await?).ok_or_else(unreadable)?;
        let mut claim = envelope.part(field::RAW).ok_or_else(unreadable)?;
        let metadata = claim.part(field::METADATA).ok_or_else(unreadable)?;
        if metadata.bytes(field::RESOURCE_VERSION) != self.version.as_bytes() {
            return Err(ApiError::new(Some(409), "the claim keeps changing"));
        }
        let number = if is_of_status { field::STATUS } else { field::METADATA };
        let mut part = claim.part(number).ok_or_else(unreadable)?;
        self.apply(edit, &mut part);
        claim.replace(number, &part);
        envelope.replace(field::RAW, &claim);
        Self::parse(&api.put_protobuf(&target, envelope.to_body()).await?)
    }

    fn patch_for(&self, edit: Edit) -> Value {
        let version = &self.version;
        match edit {
            Edit::AddFinalizer => {
                json!({"metadata": {"resourceVersion": version, "finalizers": [ClaimEffect::FINALIZER]}})
            }
            Edit::RemoveFinalizer => json!({"metadata": {
                "resourceVersion": version,
                "$deleteFromPrimitiveList/finalizers": [ClaimEffect::FINALIZER],
            }}),
            Edit::Fence => {
                json!({"metadata": {"resourceVersion": version, "annotations": {FENCE_ANNOTATION: version}}})
            }
            // This patch has no version precondition, so that pods which share a claim do not conflict. Each pod checks
            // the allocation again before it is bound.
            Edit::AddConsumer(pod) => json!({
                "metadata": {"uid": self.object.uid()},
                "status": {"reservedFor": [ClaimEffect::consumer(pod)]},
            }),
            Edit::RemoveConsumer(pod) => json!({
                "metadata": {"resourceVersion": version},
                "status": {"reservedFor": [{"$patch": "delete", "uid": pod.uid()}]},
            }),
        }
    }

    /// Makes the edit in protobuf. `part` is the claim's metadata or its status, whichever the edit changes.
    fn apply(&self, edit: Edit, part: &mut Message) {
        let finalizer = ClaimEffect::FINALIZER.as_bytes();
        let remove_consumer = |status: &mut Message, pod: &Object| {
            let is_the_pod = |consumer: Message| consumer.bytes(field::CONSUMER_UID) == pod.uid().as_bytes();
            status.remove(field::RESERVED_FOR, |consumer| Message::parse(consumer).is_some_and(is_the_pod));
        };
        match edit {
            Edit::AddFinalizer => part.push(field::FINALIZERS, finalizer.to_vec()),
            Edit::RemoveFinalizer => part.remove(field::FINALIZERS, |name| name == finalizer),
            Edit::Fence => {
                // If a protobuf map has a key twice, the later entry wins.
                let entry = Message::of_texts([(field::MAP_KEY, FENCE_ANNOTATION), (field::MAP_VALUE, &self.version)]);
                part.push(field::ANNOTATIONS, entry.encode());
            }
            Edit::AddConsumer(pod) => {
                let consumer = Message::of_texts([
                    (field::CONSUMER_RESOURCE, "pods"),
                    (field::CONSUMER_NAME, pod.name()),
                    (field::CONSUMER_UID, pod.uid()),
                ]);
                remove_consumer(part, pod);
                part.push(field::RESERVED_FOR, consumer.encode());
            }
            Edit::RemoveConsumer(pod) => remove_consumer(part, pod),
        }
    }
}

/// Writes the pod's `status.extendedResourceClaimStatus`, and returns the value that the API server has stored.
pub async fn set_extended_claim_status(api: &Api, pod: &Object, status: Value) -> Result<Value, ApiError> {
    let patch = json!({"metadata": {"uid": pod.uid()}, "status": {"extendedResourceClaimStatus": status}});
    let mut stored: Value = parse(&api.patch(&pod_path(pod.key(), "/status"), &patch).await?)?;
    Ok(stored.pointer_mut("/status/extendedResourceClaimStatus").map(Value::take).unwrap_or_default())
}

fn collection(claim: &Key) -> String {
    format!("/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims", claim.namespace)
}

fn path(claim: &Key) -> String {
    format!("{}/{}", collection(claim), claim.name)
}
