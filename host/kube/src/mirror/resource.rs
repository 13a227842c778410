//! Where the API server serves a kind.

use serde::Deserialize;
use wasched_cluster::kind;

use crate::api::{Api, ApiError, parse};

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

    /// Finds `Kind.group` in the most preferred version that has it. Fails with 404 if none does.
    pub async fn discover(api: &Api, qualified: &str) -> Result<Self, ApiError> {
        if let Some(known) = Self::built_in(qualified) {
            return Ok(known);
        }
        let (kind, versions) = match qualified.split_once('.') {
            Some((kind, group)) => {
                let Group { versions } = parse(&api.get(&format!("/apis/{group}")).await?)?;
                (kind, versions.into_iter().map(|version| version.group_version).collect())
            }
            None => (qualified, vec!["v1".to_owned()]),
        };
        for api_version in versions {
            let Served { resources } = parse(&api.get(&root(&api_version)).await?)?;
            if let Some(found) = resources.into_iter().find(|entry| entry.kind == kind && !entry.name.contains('/')) {
                return Ok(Self { api_version, kind: found.kind, plural: found.name });
            }
        }
        Err(ApiError::new(Some(404), "the API server has no such kind"))
    }

    /// The path of the collection, with the start of a query.
    pub fn path(&self) -> String {
        // A pod that has finished takes no room. The watch reports it as deleted.
        let unfinished = "fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed&";
        let selector = if self.kind == kind::POD && self.api_version == "v1" { unfinished } else { "" };
        format!("{}/{}?{selector}", root(&self.api_version), self.plural)
    }
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

#[derive(Deserialize)]
struct Group {
    /// The preferred one first.
    versions: Vec<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    group_version: String,
}

#[derive(Deserialize)]
struct Served {
    resources: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    kind: String,
}
