//! Asks the API server's discovery endpoints which kinds it serves.
//!
//! A 404 proves nothing: a proxy, or an API server that is starting, gives one for kinds that exist. A kind is absent
//! only if discovery answers with a list that lacks it.

use serde::Deserialize;

use crate::api::{Api, ApiError, parse};

/// Where a kind is served.
pub struct Served {
    pub api_version: String,
    pub plural: String,
}

#[derive(Deserialize)]
struct GroupList {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    /// The preferred version comes first.
    versions: Vec<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    group_version: String,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    kind: String,
}

/// The path prefix of an API version's resources, such as `/apis/apps/v1`.
pub fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// Finds `Kind.group` in the most preferred version that has it.
pub async fn find(api: &Api, qualified: &str) -> Result<Option<Served>, ApiError> {
    let (kind, versions) = match qualified.split_once('.') {
        Some((kind, group)) => {
            let GroupList { groups } = parse(&api.get("/apis").await?)?;
            let versions = groups.into_iter().filter(|listed| listed.name == group).flat_map(|listed| listed.versions);
            (kind, versions.map(|version| version.group_version).collect())
        }
        None => (qualified, vec!["v1".to_owned()]),
    };
    for api_version in versions {
        let ResourceList { resources } = parse(&api.get(&root(&api_version)).await?)?;
        if let Some(found) = resources.into_iter().find(|entry| entry.kind == kind && !entry.name.contains('/')) {
            return Ok(Some(Served { api_version, plural: found.name }));
        }
    }
    Ok(None)
}

/// Returns the `kinds`, written as `Kind.group`, that are served in any version. Only API groups that exist are
/// queried.
pub async fn served_among<'a>(api: &Api, kinds: &[&'a str]) -> Result<Vec<&'a str>, ApiError> {
    let GroupList { groups } = parse(&api.get("/apis").await?)?;
    let mut served = Vec::new();
    for Group { name, versions } in groups {
        let in_group = |qualified: &&'a str| Some((qualified.strip_suffix(&name)?.strip_suffix('.')?, *qualified));
        let mut sought = Vec::from_iter(kinds.iter().filter_map(in_group).filter(|(kind, _)| !kind.contains('.')));
        for Version { group_version } in versions {
            if sought.is_empty() {
                break;
            }
            let ResourceList { resources } = parse(&api.get(&root(&group_version)).await?)?;
            let found = sought.extract_if(.., |(kind, _)| resources.iter().any(|entry| entry.kind == *kind));
            served.extend(found.map(|(_, qualified)| qualified));
        }
    }
    Ok(served)
}

/// Succeeds if a list of `Kind.group` failed with `error` because the cluster does not serve the kind.
///
/// Unless the kind `was_absent` already, this fails while the API server is starting, as discovery is then incomplete.
pub async fn confirm_absent(api: &Api, qualified: &str, error: ApiError, was_absent: bool) -> Result<(), ApiError> {
    // Access is checked before existence, so a missing CRD may well show as "forbidden".
    if !matches!(error.code, Some(403 | 404)) {
        return Err(error);
    }
    let served = async {
        if !was_absent {
            check_started(api).await?;
        }
        find(api, qualified).await
    };
    match served.await {
        Ok(None) => Ok(()),
        Ok(Some(_)) => Err(error),
        Err(why) => Err(ApiError::new(error.code, &format!("{error}; cannot tell whether the kind is served: {why}"))),
    }
}

/// Fails while the API server is starting. Until it has read its CRDs, its discovery leaves them out.
pub async fn check_started(api: &Api) -> Result<(), ApiError> {
    match api.get("/readyz?exclude=etcd&exclude=etcd-readiness&exclude=shutdown").await {
        // Some clusters hide this path.
        Err(error) if matches!(error.code, Some(401..=405)) => Ok(()),
        Err(ApiError { code: Some(code), .. }) => Err(ApiError::new(Some(code), "the API server is still starting")),
        answer => answer.map(drop),
    }
}
