//! Where the API server serves a kind.

use wasched_cluster::kind;

use crate::api::{Api, ApiError};
use crate::discovery::{self, Served, root};

#[derive(Clone, Debug)]
pub struct Resource {
    pub api_version: String,
    /// Without its group.
    pub kind: String,
    plural: String,
}

impl Resource {
    /// For nodes, pods and the standard kinds, all of which are served as `v1` under a regular plural.
    pub fn built_in(qualified: &str) -> Option<Self> {
        if !super::always_followed().any(|known| known == qualified) {
            return None;
        }
        let (kind, api_version) = match qualified.split_once('.') {
            Some((kind, group)) => (kind, format!("{group}/v1")),
            None => (qualified, "v1".to_owned()),
        };
        let lower = kind.to_lowercase();
        let plural = match lower.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if lower.ends_with('s') => lower + "es",
            None => lower + "s",
        };
        Some(Self { api_version, kind: kind.to_owned(), plural })
    }

    /// Finds `Kind.group`. Fails with 404 if discovery does not list it.
    pub async fn discover(api: &Api, qualified: &str) -> Result<Self, ApiError> {
        if let Some(known) = Self::built_in(qualified) {
            return Ok(known);
        }
        let served = discovery::find(api, qualified).await?;
        let Served { api_version, plural } =
            served.ok_or_else(|| ApiError::new(Some(404), "the API server has no such kind"))?;
        let kind = qualified.split('.').next().unwrap_or_default().to_owned();
        Ok(Self { api_version, kind, plural })
    }

    /// The path of the collection, with the start of a query.
    pub fn path(&self) -> String {
        // A pod that has finished takes no room. The watch reports it as deleted.
        let unfinished = "fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed&";
        let selector = if self.kind == kind::POD && self.api_version == "v1" { unfinished } else { "" };
        format!("{}/{}?{selector}", root(&self.api_version), self.plural)
    }
}
