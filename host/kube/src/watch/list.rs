//! Consistent lists, read page by page.
//!
//! No list names a `resourceVersion`, so each shows the present and nothing that is known can go back in time. An API
//! server serves such a list from its watch cache if it can prove the cache fresh, and from etcd if not. A list at
//! version 0, as client-go makes first, may be arbitrarily stale. One that is `NotOlderThan` the present fails after
//! 3 s wherever the cache cannot be proved fresh and the kind is quiet.

use std::ops::Range;
use std::sync::Arc;

use kube::Client;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::decode::Decode;
use super::resource::Resource;
use crate::api::{Api, ApiError, JSON, escape};
use crate::discovery;

/// As in client-go. Larger pages are served no faster, and two are in memory at a time.
pub const PAGE_SIZE: usize = 500;
/// A page up to this size is decoded in about a millisecond, which is not worth waking another thread for.
const MAX_INLINE_BYTES: usize = 64 << 10;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// All objects of a kind at one moment.
pub struct List<T> {
    /// In the API server's order.
    pub items: Vec<T>,
    /// The list's `resourceVersion`.
    pub version: String,
}

/// One answer of the API server, with its items still as JSON.
struct Page {
    metadata: ListMeta,
    body: String,
    /// Where each item is in `body`.
    items: Vec<Range<usize>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMeta {
    resource_version: String,
    r#continue: String,
}

/// Lists a kind as it is now, in one namespace or in all.
pub async fn list<T: Decode>(
    client: &Client,
    resource: &Resource,
    namespace: Option<&str>,
) -> Result<List<T>, ApiError> {
    let mut items = Vec::new();
    let collect = |page| {
        items.extend(page);
        std::future::ready(())
    };
    let version = for_each_page(&Api(client.clone()), resource, namespace, collect).await?;
    Ok(List { items, version })
}

/// Lists a kind in all namespaces, or returns `None` if discovery says that the cluster does not serve it.
pub async fn list_if_served<T: Decode>(client: &Client, resource: &Resource) -> Result<Option<List<T>>, ApiError> {
    match list(client, resource, None).await {
        Ok(list) => Ok(Some(list)),
        Err(error) => {
            discovery::confirm_absent(&Api(client.clone()), &resource.qualified_kind(), error, false).await?;
            Ok(None)
        }
    }
}

/// Hands each page's objects to `consume`, in order, and returns the list's `resourceVersion`.
///
/// The next page is fetched while this one is decoded and consumed, but no further one, which bounds memory.
pub async fn for_each_page<T: Decode, F: Future<Output = ()>>(
    api: &Api,
    resource: &Resource,
    namespace: Option<&str>,
    mut consume: impl FnMut(Vec<T>) -> F,
) -> Result<String, ApiError> {
    let path = format!("{}limit={PAGE_SIZE}", resource.path(namespace));
    let resource = Arc::new(resource.clone());
    let media = if T::METADATA_ONLY { METADATA_LIST } else { JSON };
    let mut page = fetch(api, &path, media, Vec::new()).await?;
    // Two buffers take turns. The allocator would keep freed ones, of megabytes each, for a while.
    let mut spare_buffer = Vec::new();
    loop {
        let Page { metadata, body, items } = page;
        let fetch_next = async {
            match metadata.r#continue.as_str() {
                "" => Ok(None),
                token => fetch(api, &format!("{path}&continue={}", escape(token)), media, spare_buffer).await.map(Some),
            }
        };
        let resource = resource.clone();
        let consume_this = async {
            let (objects, body) = offload(body.len(), move || Ok((decode(&body, items, &resource)?, body))).await?;
            consume(objects).await;
            Ok(body.into_bytes())
        };
        let (next, used_buffer) = tokio::try_join!(fetch_next, consume_this)?;
        let Some(next) = next else { return Ok(metadata.resource_version) };
        page = next;
        spare_buffer = used_buffer;
    }
}

/// The `resourceVersion` that a list would have now.
pub async fn current_version(api: &Api, resource: &Resource) -> Result<String, ApiError> {
    let page = fetch(api, &format!("{}limit=1", resource.path(None)), METADATA_LIST, Vec::new()).await?;
    Ok(page.metadata.resource_version)
}

async fn fetch(api: &Api, path: &str, media: &'static str, mut buffer: Vec<u8>) -> Result<Page, ApiError> {
    buffer.clear();
    api.get_into(path, media, &mut buffer).await?;
    offload(buffer.len(), move || split(buffer).map_err(ApiError::malformed)).await
}

/// Finds a page's metadata and items without decoding the items, so that the next page can be asked for early.
fn split(body: Vec<u8>) -> serde_json::Result<Page> {
    #[derive(Deserialize)]
    struct RawPage<'a> {
        metadata: ListMeta,
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    let body = String::from_utf8(body).map_err(serde::de::Error::custom)?;
    let RawPage { metadata, items } = serde_json::from_str(&body)?;
    let range_in_body = |item: &RawValue| {
        let start = item.get().as_ptr().addr() - body.as_ptr().addr();
        start..start + item.get().len()
    };
    let items = items.into_iter().flatten().map(range_in_body).collect();
    Ok(Page { metadata, body, items })
}

fn decode<T: Decode>(body: &str, items: Vec<Range<usize>>, resource: &Resource) -> Result<Vec<T>, ApiError> {
    items.into_iter().map(|item| T::decode(&body[item], resource).map_err(ApiError::malformed)).collect()
}

/// Runs `work` on another thread if it has many bytes to parse, so that this one goes on reading and applying.
async fn offload<R: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<R, ApiError> + Send + 'static,
) -> Result<R, ApiError> {
    if bytes <= MAX_INLINE_BYTES {
        return work();
    }
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| ApiError::new(None, &format!("a page of the list was not decoded: {error}")))?
}
