//! Builds the URL paths under which the API server serves a kind.

use wasched_cluster::{STANDARD_KINDS, kind};

use crate::api::{Api, ApiError};
use crate::discovery::{self, Served, root};

/// A kind, in one API version.
#[derive(Clone, Debug)]
pub struct Resource {
    /// The API version, such as `v1` or `apps/v1`.
    pub api_version: String,
    /// The kind, without its group.
    pub kind: String,
    plural: String,
    /// Query parameters that narrow its lists and watches, each followed by `&`.
    selectors: String,
}

impl Resource {
    /// Guesses the resource name as the kind's regular English plural.
    pub fn new(api_version: &str, kind: &str) -> Self {
        let lower = kind.to_lowercase();
        let plural = match lower.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if lower.ends_with('s') => lower + "es",
            None => lower + "s",
        };
        Self::served_as(api_version, kind, plural)
    }

    fn served_as(api_version: &str, kind: &str, plural: String) -> Self {
        // A pod that has finished takes no room. The watch reports it as deleted.
        let unfinished = "fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed&";
        let selectors = if kind == kind::POD && api_version == "v1" { unfinished } else { "" };
        Self { api_version: api_version.to_owned(), kind: kind.to_owned(), plural, selectors: selectors.to_owned() }
    }

    /// Replaces the default selector, which leaves out finished pods. Each query parameter must be followed by `&`.
    pub(crate) fn selecting(self, selectors: String) -> Self {
        Self { selectors, ..self }
    }

    /// Returns the resource of a built-in kind, without discovery: nodes, pods, the standard kinds and those of
    /// devices. All are read as `v1`, because the earlier versions of devices and their claims have another shape.
    pub(crate) fn built_in(qualified: &str) -> Option<Self> {
        let is_of_devices = matches!(qualified, kind::DEVICE_CLASS | kind::RESOURCE_CLAIM | kind::RESOURCE_SLICE);
        if !is_of_devices && !matches!(qualified, kind::NODE | kind::POD) && !STANDARD_KINDS.contains(&qualified) {
            return None;
        }
        Some(match qualified.split_once('.') {
            Some((kind, group)) => Self::new(&format!("{group}/v1"), kind),
            None => Self::new("v1", qualified),
        })
    }

    /// Finds `Kind.group`. Fails with 404 if discovery does not list it.
    pub(crate) async fn discover(api: &Api, qualified: &str) -> Result<Self, ApiError> {
        let served = discovery::find(api, qualified).await?;
        let Served { api_version, plural } =
            served.ok_or_else(|| ApiError::new(Some(404), "the API server has no such kind"))?;
        Ok(Self::served_as(&api_version, qualified.split('.').next().unwrap_or_default(), plural))
    }

    /// `Kind.group`, or `Kind` alone in the core group.
    pub(crate) fn qualified_kind(&self) -> String {
        match self.api_version.split_once('/') {
            Some((group, _)) => format!("{}.{group}", self.kind),
            None => self.kind.clone(),
        }
    }

    /// The path of the collection in one namespace or in all, ready for query parameters to be appended.
    pub(crate) fn path(&self, namespace: Option<&str>) -> String {
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        format!("{}{scope}/{}?{}", root(&self.api_version), self.plural, self.selectors)
    }
}
