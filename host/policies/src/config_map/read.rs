//! Reads a component from its ConfigMap, or puts it together from its parts.

use wasched_cluster::Key;
use wasched_sandbox::digest;

use super::compression::{UnpackError, Unpacker};
use super::index::{Index, PART_KEY, part_of};
use super::location::ConfigMapLocation;
use crate::lookup::Lookup;
use crate::refusal::{LoadRefusal, Reason};
use crate::signature::SIGNATURE_SUFFIX;

/// The values of a component's key and of its signature's key.
#[derive(PartialEq)]
struct Head {
    content: Vec<u8>,
    signature: Option<Vec<u8>>,
}

/// Reads the component and its signature. The signature is not verified here.
pub async fn read_config_map(
    location: &ConfigMapLocation,
    lookup: &Lookup,
) -> Result<(Vec<u8>, Option<Vec<u8>>), LoadRefusal> {
    let head = read_head(location, lookup).await?;
    let refusal = match follow(location, lookup, &head).await {
        Ok(wasm) => return Ok((wasm, head.signature)),
        Err(refusal) => refusal,
    };
    // A push may have replaced the head since it was read, and removed its parts.
    let newer = read_head(location, lookup).await?;
    if newer == head {
        return Err(refusal);
    }
    Ok((follow(location, lookup, &newer).await?, newer.signature))
}

async fn read_head(location: &ConfigMapLocation, lookup: &Lookup) -> Result<Head, LoadRefusal> {
    let ConfigMapLocation { object, key } = location;
    let mut entries = lookup.config_map(object).await?;
    let content = entries.remove(key).ok_or_else(|| no_such_key(object, key))?;
    Ok(Head { content, signature: entries.remove(&format!("{key}{SIGNATURE_SUFFIX}")) })
}

/// Returns the head's content if that is a component, and otherwise assembles the parts that it lists.
async fn follow(location: &ConfigMapLocation, lookup: &Lookup, head: &Head) -> Result<Vec<u8>, LoadRefusal> {
    match Index::parse(&head.content) {
        None => Ok(head.content.clone()),
        Some(Ok(index)) => assemble(location, lookup, index).await,
        Some(Err(why)) => Err(index_refusal(location, Reason::InvalidComponent, &why)),
    }
}

async fn assemble(location: &ConfigMapLocation, lookup: &Lookup, index: Index) -> Result<Vec<u8>, LoadRefusal> {
    let mut unpacker = Unpacker::new(index.size);
    for (number, wanted) in index.parts.iter().enumerate() {
        let of_part = |reason, why: &str| index_refusal(location, reason, &format!("parts[{number}]: {why}"));
        let object = part_of(&location.object, wanted);
        let part = read_part(lookup, &object).await;
        let part = part.map_err(|refusal| of_part(refusal.reason, &refusal.problem.text))?;
        let (part, found) = with_digest(part).await?;
        if found != *wanted {
            let why = format!("ConfigMap {object} has been altered: its digest is {found}, not {wanted}");
            return Err(of_part(Reason::Unverified, &why));
        }
        let added = blocking(move || unpacker.add(&part).map(|()| unpacker)).await?;
        unpacker = added.map_err(|error| stream_refusal(location, &error))?;
    }
    let (wasm, found) = with_digest(unpacker.finish().map_err(|error| stream_refusal(location, &error))?).await?;
    if found != index.digest {
        // Every part matched its digest, so the index itself is wrong and a retry would not help.
        let why = format!("digest is {}, but its parts unpack to {found}", index.digest);
        return Err(index_refusal(location, Reason::InvalidComponent, &why));
    }
    Ok(wasm)
}

fn stream_refusal(location: &ConfigMapLocation, error: &UnpackError) -> LoadRefusal {
    // A very busy machine can make a valid stream slow, so that error is retried.
    let reason = if *error == UnpackError::TooSlow { Reason::Unavailable } else { Reason::InvalidComponent };
    index_refusal(location, reason, &format!("its parts {error}"))
}

fn index_refusal(location: &ConfigMapLocation, reason: Reason, why: &str) -> LoadRefusal {
    reason.at_source(format!("ConfigMap {}, key {}: {why}", location.object, location.key))
}

async fn read_part(lookup: &Lookup, object: &Key) -> Result<Vec<u8>, LoadRefusal> {
    lookup.config_map(object).await?.remove(PART_KEY).ok_or_else(|| no_such_key(object, PART_KEY))
}

fn no_such_key(object: &Key, key: &str) -> LoadRefusal {
    Reason::Unavailable.at_source(format!("ConfigMap {object} has no {key}"))
}

async fn with_digest(bytes: Vec<u8>) -> Result<(Vec<u8>, String), LoadRefusal> {
    blocking(move || {
        let found = digest(&bytes);
        (bytes, found)
    })
    .await
}

/// Runs `work` on a new thread of low priority, since a tenant's input decides how long it takes. A pooled thread would
/// keep that priority.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, LoadRefusal> {
    let (sender, result) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().name("unpack".into()).spawn(move || {
        wasched_sandbox::lower_thread_priority();
        let _ = sender.send(work());
    });
    thread.map_err(|error| Reason::Unavailable.at_source(format!("no thread can be started to unpack it: {error}")))?;
    result.await.map_err(|error| Reason::Unavailable.at_source(error.to_string()))
}
