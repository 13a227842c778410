//! Consistent lists, read page by page.
//!
//! No list names a `resourceVersion`, so each shows the present and nothing that is known can go back in time. An API
//! server serves such a list from its watch cache if it can prove the cache fresh, and from etcd if not. A list at
//! version 0, as client-go makes first, may be arbitrarily stale. One that is `NotOlderThan` the present fails after
//! 3 s wherever the cache cannot be proved fresh and the kind is quiet.

use std::sync::Arc;

use kube::Client;

use super::decode::Decode;
use super::page::Download;
use super::resource::Resource;
use crate::api::{Api, ApiError, JSON, escape};
use crate::discovery;

/// The same as client-go's. Larger pages are served no faster, and two are in memory at a time.
pub const PAGE_SIZE: usize = 500;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// All objects of a kind at one moment.
pub struct List<T> {
    /// The objects, in the API server's order.
    pub items: Vec<T>,
    /// The list's `resourceVersion`.
    pub version: String,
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

/// Lists `Kind.group` in all namespaces, wherever the cluster serves it. One that it does not serve has no objects.
pub async fn list_kind<T: Decode>(client: &Client, qualified: &str) -> Result<Vec<T>, ApiError> {
    match Resource::discover(&Api(client.clone()), qualified).await {
        Ok(resource) => Ok(list(client, &resource, None).await?.items),
        Err(error) => {
            discovery::confirm_absent(&Api(client.clone()), qualified, error, false).await.map(|()| Vec::new())
        }
    }
}

/// Hands each page's objects to `consume`, in order, and returns the list's `resourceVersion`.
///
/// The next page is fetched while this one is received, decoded and consumed, but no further one, which bounds memory.
pub async fn for_each_page<T: Decode, F: Future<Output = ()>>(
    api: &Api,
    resource: &Resource,
    namespace: Option<&str>,
    mut consume: impl FnMut(Vec<T>) -> F,
) -> Result<String, ApiError> {
    let path = format!("{}limit={PAGE_SIZE}", resource.path(namespace));
    let resource = Arc::new(resource.clone());
    let media = if T::METADATA_ONLY { METADATA_LIST } else { JSON };
    let mut download = Download::start(api, path.clone(), media, Vec::new());
    // Two buffers are reused in turn, because the allocator would hold on to freed ones, of megabytes each, for a
    // while.
    let mut spare_buffer = Vec::new();
    loop {
        let (metadata, page) = download.metadata().await?;
        let next = match metadata.r#continue.as_str() {
            "" => None,
            token => Some(Download::start(api, format!("{path}&continue={}", escape(token)), media, spare_buffer)),
        };
        let resource = resource.clone();
        let (objects, used_buffer) = page.await?.decode(move |text| T::decode(text, &resource)).await?;
        consume(objects).await;
        let Some(next) = next else { return Ok(metadata.resource_version) };
        download = next;
        spare_buffer = used_buffer;
    }
}

/// The `resourceVersion` that a list would have now.
pub async fn current_version(api: &Api, resource: &Resource) -> Result<String, ApiError> {
    let download = Download::start(api, format!("{}limit=1", resource.path(None)), METADATA_LIST, Vec::new());
    let (metadata, page) = download.metadata().await?;
    page.await?;
    Ok(metadata.resource_version)
}
