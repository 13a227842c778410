//! Writes a component into ConfigMaps, so that a reader finds one whole version at every moment.
//!
//! ```text
//! read or create the head -> write the parts -> list all parts -> replace the head -> delete those that it does not need
//! ```
//!
//! Pushes may overlap. Replacing the head and deleting a part are conditional on the `resourceVersion` that was read,
//! and a push writes the head and every part that it needs. So one push wins, and no other deletes its parts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use wasched_cluster::Key;
use wasched_sandbox::digest;

use super::compression::pack;
use super::index::{Index, MAX_HEAD_NAME_BYTES, PART_BYTES, PART_KEY, is_part_of, part_of};
use super::location::ConfigMapLocation;
use crate::cluster::describe;
use crate::signature::{MAX_SIGNATURE_BYTES, SIGNATURE_SUFFIX};

/// Labels the ConfigMaps that a push has made. A push never changes or deletes any other.
const PUSHED: &str = "wasched.io/pushed";
const HEAD: &str = "head";
const PART: &str = "part";
/// This annotation holds the time, so that every push changes the `resourceVersion`.
const PUSHED_AT: &str = "wasched.io/pushed-at";
/// The timeout for one request, which may carry a part over a slow link.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// Why a push failed. The head still names one whole version, or none yet.
#[derive(Debug, thiserror::Error)]
pub enum PushError {
    /// The push would overwrite data that no push wrote, or its name or signature is too long.
    #[error("{0}")]
    Invalid(String),
    /// Somebody else changed one of the ConfigMaps after the push had read it.
    #[error("ConfigMap {0} was changed during the push; push again")]
    Conflict(Key),
    /// A request has failed.
    #[error("{0}")]
    Request(String),
}

/// The result of a successful push.
pub struct Pushed {
    /// How many parts hold the component.
    pub parts: usize,
    /// Problems that did not stop the push, to show to the user.
    pub warnings: Vec<String>,
}

/// A component that is ready to be pushed.
pub struct Packed {
    stream: Vec<u8>,
    index: Index,
}

impl Packed {
    /// Compresses the component, which blocks for a while if it is large.
    pub fn new(wasm: &[u8]) -> Self {
        let stream = pack(wasm);
        let parts = stream.chunks(PART_BYTES).map(digest).collect();
        Self { index: Index::new(digest(wasm), wasm.len(), parts, None), stream }
    }

    /// The compressed size, in bytes.
    pub fn size(&self) -> usize {
        self.stream.len()
    }
}

/// What a push writes besides a component.
#[derive(Default)]
pub struct Extras<'a> {
    pub signature: Option<&'a [u8]>,
    /// Labels for the head and the parts.
    pub labels: BTreeMap<String, String>,
    /// The annotations, data and owner are written to the head in the same update as the index.
    pub annotations: BTreeMap<String, String>,
    pub data: BTreeMap<String, String>,
    pub owner: Option<OwnerReference>,
}

/// Pushes a component, with only the rights of a namespace's `edit` role. It compresses on the calling thread.
pub async fn push_config_map(
    location: &ConfigMapLocation,
    client: &Client,
    wasm: &[u8],
    signature: Option<&[u8]>,
) -> Result<Pushed, PushError> {
    push_packed(location, client, &Packed::new(wasm), Extras { signature, ..Extras::default() }).await
}

/// As [`push_config_map`], for a component that is compressed already.
pub async fn push_packed(
    location: &ConfigMapLocation,
    client: &Client,
    packed: &Packed,
    extras: Extras<'_>,
) -> Result<Pushed, PushError> {
    let Extras { signature, labels, annotations, data, owner } = extras;
    if location.object.name.len() > MAX_HEAD_NAME_BYTES {
        let text = format!("the ConfigMap's name must have at most {MAX_HEAD_NAME_BYTES} characters");
        return Err(PushError::Invalid(text));
    }
    if signature.is_some_and(|signature| signature.len() > MAX_SIGNATURE_BYTES) {
        return Err(PushError::Invalid(format!("a signature must have at most {MAX_SIGNATURE_BYTES} bytes")));
    }
    let mut index = packed.index.clone();
    index.signature = signature.map(digest);
    let push = Push {
        api: Api::namespaced(client.clone(), &location.object.namespace),
        location,
        time: jiff::Timestamp::now().to_string(),
        labels,
    };

    let mut head = push.open_head().await?;
    let mut warnings = Vec::from_iter(push.edit_head(&mut head, index.clone(), signature)?);
    head.annotations_mut().extend(annotations);
    head.data.get_or_insert_default().extend(data);
    head.metadata.owner_references = owner.map(|owner| vec![owner]).or(head.metadata.owner_references);
    for (digest, part) in index.parts.iter().zip(packed.stream.chunks(PART_BYTES)) {
        push.write_part(&head, &part_of(&location.object, digest), part).await?;
    }
    let unneeded = push.unneeded_parts(&head).await?;
    request("update", &location.object, push.api.replace(&location.object.name, &PostParams::default(), &head)).await?;
    for (part, version) in unneeded {
        if let Err(error) = push.delete_part(&part, version).await {
            warnings.push(format!("{error}; nothing needs it, and the next push will try again"));
        }
    }
    Ok(Pushed { parts: index.parts.len(), warnings })
}

struct Push<'a> {
    api: Api<ConfigMap>,
    location: &'a ConfigMapLocation,
    time: String,
    labels: BTreeMap<String, String>,
}

impl Push<'_> {
    /// Reads the head, or creates it empty. It must exist first, because its parts name its UID as their owner.
    async fn open_head(&self) -> Result<ConfigMap, PushError> {
        let object = &self.location.object;
        if let Some(head) = request("get", object, self.api.get_opt(&object.name)).await? {
            return check_is_pushed(object, &head.metadata, HEAD).map(|()| head);
        }
        let empty = ConfigMap { metadata: self.metadata(object, HEAD), ..ConfigMap::default() };
        request("create", object, self.api.create(&PostParams::default(), &empty)).await
    }

    /// Puts the index and the signature into the local copy of the head, and keeps its other keys. Returns a warning if
    /// the signature is dropped or may be stale.
    fn edit_head(
        &self,
        head: &mut ConfigMap,
        mut index: Index,
        signature: Option<&[u8]>,
    ) -> Result<Option<String>, PushError> {
        let ConfigMapLocation { object, key } = self.location;
        let earlier = take_entry(head, key).map(|bytes| Index::parse(&bytes).ok_or_else(|| not_pushed(object, key)));
        let earlier = earlier.transpose()?.and_then(Result::ok);
        let signature_key = format!("{key}{SIGNATURE_SUFFIX}");
        let present = entry(head, &signature_key).map(digest);
        let is_replaceable = present.is_none() || earlier.as_ref().is_some_and(|earlier| earlier.signature == present);
        let mut warning = None;
        match (signature, earlier) {
            (Some(signature), _) if is_replaceable || present == index.signature => {
                take_entry(head, &signature_key);
                head.binary_data.get_or_insert_default().insert(signature_key, ByteString(signature.to_vec()));
            }
            (Some(_), _) => return Err(not_pushed(object, &signature_key)),
            (None, _) if present.is_none() => {}
            // The component is the same, so its signature still holds.
            (None, Some(earlier)) if earlier.digest == index.digest => index.signature = earlier.signature,
            (None, _) if is_replaceable => {
                take_entry(head, &signature_key);
                warning = Some("the earlier version was signed, and this one is not".into());
            }
            (None, _) => {
                warning = Some(format!("ConfigMap {object} keeps its {signature_key}, which may sign another version"));
            }
        }
        head.data.get_or_insert_default().insert(key.clone(), json!(index).to_string());
        head.annotations_mut().insert(PUSHED_AT.into(), self.time.clone());
        Ok(warning)
    }

    async fn write_part(&self, head: &ConfigMap, object: &Key, bytes: &[u8]) -> Result<(), PushError> {
        let owner = OwnerReference {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            name: head.name_any(),
            uid: head.uid().unwrap_or_default(),
            ..OwnerReference::default()
        };
        let mut part = ConfigMap {
            metadata: ObjectMeta { owner_references: Some(vec![owner]), ..self.metadata(object, PART) },
            binary_data: Some([(PART_KEY.to_owned(), ByteString(bytes.to_vec()))].into()),
            ..ConfigMap::default()
        };
        let Some(present) = request("get", object, self.api.get_metadata_opt(&object.name)).await? else {
            return request("create", object, self.api.create(&PostParams::default(), &part)).await.map(drop);
        };
        check_is_pushed(object, &present.metadata, PART)?;
        part.metadata.resource_version = present.metadata.resource_version;
        let patch = Patch::Merge(part);
        request("patch", object, self.api.patch_metadata(&object.name, &PatchParams::default(), &patch)).await.map(drop)
    }

    /// Lists the head's parts that none of its indexes names, each with the preconditions for deleting it.
    async fn unneeded_parts(&self, head: &ConfigMap) -> Result<Vec<(Key, Preconditions)>, PushError> {
        let object = &self.location.object;
        let keys = head.data.iter().flat_map(|data| data.keys());
        let keys = keys.chain(head.binary_data.iter().flat_map(|data| data.keys()));
        let indexes = keys.filter_map(|key| Index::parse(entry(head, key)?)?.ok());
        let needed: BTreeSet<Key> =
            indexes.flat_map(|index| index.parts).map(|digest| part_of(object, &digest)).collect();
        let selector = ListParams::default().labels(&format!("{PUSHED}={PART}"));
        let listed = request("list the parts of", object, self.api.list_metadata(&selector)).await?;
        let parts = listed.into_iter().map(|part| {
            let version = Preconditions { resource_version: part.resource_version(), uid: part.uid() };
            (Key::new(&object.namespace, &part.name_any()), version)
        });
        Ok(parts.filter(|(part, _)| is_part_of(object, part) && !needed.contains(part)).collect())
    }

    async fn delete_part(&self, object: &Key, version: Preconditions) -> Result<(), PushError> {
        let params = DeleteParams::default().preconditions(version);
        match request("delete", object, self.api.delete_opt(&object.name, &params)).await {
            // A conflict means that a later push has written the part, and needs it.
            Ok(_) | Err(PushError::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn metadata(&self, object: &Key, role: &str) -> ObjectMeta {
        ObjectMeta {
            name: Some(object.name.to_string()),
            labels: Some(self.labels.clone().into_iter().chain([(PUSHED.to_owned(), role.to_owned())]).collect()),
            annotations: Some([(PUSHED_AT.to_owned(), self.time.clone())].into()),
            ..ObjectMeta::default()
        }
    }
}

fn check_is_pushed(object: &Key, metadata: &ObjectMeta, role: &str) -> Result<(), PushError> {
    if metadata.labels.as_ref().and_then(|labels| labels.get(PUSHED)).is_some_and(|found| found == role) {
        return Ok(());
    }
    Err(PushError::Invalid(format!(
        "ConfigMap {object} exists and lacks the label {PUSHED}={role}, so `wasched plugin push` did not make it; \
         delete it, or push to another name"
    )))
}

fn not_pushed(object: &Key, key: &str) -> PushError {
    PushError::Invalid(format!(
        "ConfigMap {object} has a key {key} that `wasched plugin push` did not write; remove that, or push to another key"
    ))
}

/// The value of a key, binary or not.
fn entry<'a>(map: &'a ConfigMap, key: &str) -> Option<&'a [u8]> {
    let plain = map.data.as_ref().and_then(|data| data.get(key)).map(String::as_bytes);
    plain.or_else(|| Some(&map.binary_data.as_ref()?.get(key)?.0))
}

fn take_entry(map: &mut ConfigMap, key: &str) -> Option<Vec<u8>> {
    let plain = map.data.as_mut().and_then(|data| data.remove(key)).map(String::into_bytes);
    plain.or_else(|| Some(map.binary_data.as_mut()?.remove(key)?.0))
}

/// Awaits a request about a ConfigMap, with a timeout. `verb` and `object` are for the error.
pub async fn request<T>(verb: &str, object: &Key, call: impl Future<Output = kube::Result<T>>) -> Result<T, PushError> {
    let why = match tokio::time::timeout(REQUEST_TIMEOUT, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => return Err(PushError::Conflict(object.clone())),
        Ok(Err(error)) => describe(&error),
        Err(_) => "the API server does not answer".into(),
    };
    Err(PushError::Request(format!("cannot {verb} ConfigMap {object}: {why}")))
}
