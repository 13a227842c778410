//! Downloads one page of a list, and splits it into its items.
//!
//! The API server first fetches all of a page's objects, and then spends as long again on writing their JSON. The token
//! for the next page comes before that JSON, so the server can be fetching one page while it writes the last.

use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::api::{Api, ApiError};

/// A page up to this size is decoded in about a millisecond, which is not worth waking another thread for.
const MAX_INLINE_BYTES: usize = 64 << 10;
/// A list's `kind`, `apiVersion` and `metadata` take far less than this.
const MAX_HEAD_BYTES: usize = 4 << 10;

/// The `metadata` of a list.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: String,
    /// Empty on the last page.
    pub r#continue: String,
}

/// A page that is being received. Dropping it ends the request.
///
/// A separate task reads the answer, because unread answers would use up the HTTP/2 window of the whole connection.
pub struct Download {
    metadata: oneshot::Receiver<ListMeta>,
    task: JoinSet<Result<Page, ApiError>>,
}

/// One answer of the API server, with its items still as JSON.
pub struct Page {
    body: String,
    /// Where each item is in `body`.
    items: Vec<Range<usize>>,
}

impl Download {
    /// `buffer` is emptied and used for the answer.
    pub fn start(api: &Api, path: String, media: &'static str, buffer: Vec<u8>) -> Self {
        let (announce, metadata) = oneshot::channel();
        let mut task = JoinSet::new();
        task.spawn(receive(api.clone(), path, media, buffer, announce));
        Self { metadata, task }
    }

    /// Waits for the page's `metadata`. Returns it with the future of the whole page.
    pub async fn metadata(self) -> Result<(ListMeta, impl Future<Output = Result<Page, ApiError>>), ApiError> {
        let Self { metadata, mut task } = self;
        let page = async move { task.join_next().await.expect("there is one task").map_err(ApiError::malformed)? };
        match metadata.await {
            Ok(metadata) => Ok((metadata, page)),
            Err(_) => Err(page.await.err().expect("a page that is whole has announced its metadata")),
        }
    }
}

impl Page {
    /// Decodes each item with `decode`. Also returns the page's buffer, so that another page can reuse it.
    pub async fn decode<T: Send + 'static>(
        self,
        decode: impl Fn(&str) -> serde_json::Result<T> + Send + 'static,
    ) -> Result<(Vec<T>, Vec<u8>), ApiError> {
        let Self { body, items } = self;
        offload(body.len(), move || {
            let objects = items.into_iter().map(|item| decode(&body[item])).collect::<serde_json::Result<_>>()?;
            Ok((objects, body.into_bytes()))
        })
        .await
    }
}

async fn receive(
    api: Api,
    path: String,
    media: &'static str,
    mut body: Vec<u8>,
    announce: oneshot::Sender<ListMeta>,
) -> Result<Page, ApiError> {
    let mut announce = Some(announce);
    let mut announce_once = |metadata| drop(announce.take().map(|announce| announce.send(metadata)));
    body.clear();
    let append = |piece: &[u8]| {
        let is_in_head = body.len() < MAX_HEAD_BYTES;
        body.extend_from_slice(piece);
        if is_in_head && let Some(metadata) = metadata_before_items(&body) {
            announce_once(metadata);
        }
    };
    api.get_chunks(&path, media, append).await?;
    let (metadata, page) = offload(body.len(), move || split(body)).await?;
    announce_once(metadata);
    Ok(page)
}

/// Reads the `metadata` from the start of a page. A list of custom resources has it after the items instead.
fn metadata_before_items(start: &[u8]) -> Option<ListMeta> {
    #[derive(Deserialize)]
    struct Head {
        metadata: ListMeta,
    }
    let end = memchr::memmem::find(&start[..start.len().min(MAX_HEAD_BYTES)], br#","items":"#)?;
    let Head { metadata } = serde_json::from_slice(&[&start[..end], b"}"].concat()).ok()?;
    Some(metadata)
}

/// Finds a page's metadata and items, without decoding the items.
fn split(body: Vec<u8>) -> serde_json::Result<(ListMeta, Page)> {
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
    Ok((metadata, Page { body, items }))
}

/// Runs `parse` on another thread if the input is large, so that this thread can go on receiving and applying objects.
async fn offload<R: Send + 'static>(
    bytes: usize,
    parse: impl FnOnce() -> serde_json::Result<R> + Send + 'static,
) -> Result<R, ApiError> {
    let parsed = match bytes {
        ..=MAX_INLINE_BYTES => parse(),
        _ => tokio::task::spawn_blocking(parse).await.map_err(ApiError::malformed)?,
    };
    parsed.map_err(ApiError::malformed)
}

#[cfg(test)]
mod tests {
    use super::metadata_before_items;

    #[test]
    fn the_token_is_read_early_only_from_the_lists_own_metadata() {
        let token = |start: &str| metadata_before_items(start.as_bytes()).map(|metadata| metadata.r#continue);
        assert_eq!(token(r#"{"kind":"PodList","metadata":{"continue":"next"},"items":[{"me"#).unwrap(), "next");
        assert_eq!(token(r#"{"kind":"PodList","metadata":{"continue":"ne"#), None);
        assert_eq!(token(r#"{"apiVersion":"a.b/v1","items":[{"metadata":{"continue":"x"},"items":["#), None);
        assert_eq!(token(r#"{"items":[{"metadata":{"continue":"x"},"items":["#), None);
    }
}
