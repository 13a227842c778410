//! Finds a registry login in a Docker configuration or a Kubernetes pull secret.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Reference;

const DOCKER_HUB: &str = "docker.io";
/// The name under which Docker keeps the login for Docker Hub.
const DOCKER_HUB_SERVER: &str = "https://index.docker.io/v1/";

/// A login for a registry. The type has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub enum Credentials {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth 2 refresh token, which the registry's token service exchanges for access.
    IdentityToken(String),
    /// A token that the registry itself accepts.
    RegistryToken(String),
}

impl Credentials {
    /// Picks the login in a Docker configuration's `auths` whose key fits the artifact most closely.
    pub fn in_config(config: &Value, reference: &Reference) -> Option<Self> {
        let auths = config["auths"].as_object()?.iter();
        let fitting = auths.filter_map(|(key, entry)| Some((fit(key, reference)?, Self::in_entry(entry)?)));
        fitting.max_by_key(|(fit, _)| *fit).map(|(_, login)| login)
    }

    fn in_entry(entry: &Value) -> Option<Self> {
        let text = |field: &str| entry[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let token = text("registrytoken").map(Self::RegistryToken).or(text("identitytoken").map(Self::IdentityToken));
        if token.is_some() {
            return token;
        }
        if let (Some(user), Some(password)) = (text("username"), text("password")) {
            return Some(Self::Password { user, password });
        }
        let pair = String::from_utf8(BASE64_STANDARD.decode(text("auth")?).ok()?).ok()?;
        pair.split_once(':').map(|(user, password)| Self::Password { user: user.into(), password: password.into() })
    }

    /// Finds the login that `docker login` or `oras login` has stored for the current user.
    pub fn of_user(reference: &Reference) -> Result<Option<Self>, String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let Some(directory) = variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")?.join(".docker"))) else {
            return Ok(None);
        };
        let path = directory.join("config.json");
        let config: Value = match std::fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        };
        let host = &*reference.host;
        let server = if canonical(host) == DOCKER_HUB { DOCKER_HUB_SERVER } else { host };
        let helpers = [&config["credHelpers"][host], &config["credHelpers"][server], &config["credsStore"]];
        match helpers.into_iter().find_map(Value::as_str).filter(|name| !name.is_empty()) {
            Some(helper) => {
                let program = format!("docker-credential-{helper}");
                Self::from_helper(&program, server).map_err(|error| format!("cannot run {program}: {error}"))
            }
            None => Ok(Self::in_config(&config, reference)),
        }
    }

    fn from_helper(program: &str, server: &str) -> io::Result<Option<Self>> {
        let mut child = Command::new(program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.take().map(|mut input| input.write_all(server.as_bytes())).transpose()?;
        // A helper that has no login for the server prints a sentence instead of JSON.
        let answer: Value = serde_json::from_slice(&child.wait_with_output()?.stdout).unwrap_or_default();
        Ok(answer["Username"].as_str().zip(answer["Secret"].as_str()).map(|(user, secret)| match user {
            "<token>" => Self::IdentityToken(secret.into()),
            _ => Self::Password { user: user.into(), password: secret.into() },
        }))
    }
}

/// How closely a key of `auths` matches an artifact. The fields are compared in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Closeness {
    path_matches: bool,
    host_is_exact: bool,
    path_length: usize,
}

/// Ranks a key of `auths` for an artifact; a greater value is a closer match. Returns `None` if the key is for another
/// host.
///
/// As for the kubelet, a key is a host whose labels may hold `*`, and then the start of repositories' names. Docker
/// ignores that path, so a key that names this very host with another path is the last resort.
fn fit(key: &str, reference: &Reference) -> Option<Closeness> {
    let address = key.rsplit("://").next().unwrap_or_default();
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    let path = path.strip_prefix("v1/").or(path.strip_prefix("v2/")).unwrap_or(path);
    let is_exact = canonical(host) == canonical(&reference.host);
    let has_path = format!("{}/", reference.repository).starts_with(path);
    let is_match = is_exact || (has_path && matches_host(host, &reference.host));
    is_match.then_some(Closeness { path_matches: has_path, host_is_exact: is_exact, path_length: path.len() })
}

/// Matches a host against a pattern, in which `*` stands for any part of one label. Ports must be equal.
fn matches_host(pattern: &str, host: &str) -> bool {
    let (pattern, pattern_port) = pattern.split_once(':').unwrap_or((pattern, ""));
    let (host, port) = host.split_once(':').unwrap_or((host, ""));
    pattern_port == port
        && pattern.split('.').count() == host.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(|(pattern, label)| matches_label(pattern, label))
}

fn matches_label(pattern: &str, label: &str) -> bool {
    let Some((start, others)) = pattern.split_once('*') else { return pattern == label };
    let (middle, end) = others.rsplit_once('*').unwrap_or(("", others));
    let between = label.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

/// Docker Hub goes by several names.
fn canonical(host: &str) -> &str {
    match host {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        host => host,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_artifact_gets_the_closest_login_for_its_own_host() {
        let login = |user: &str| json!({"auth": BASE64_STANDARD.encode(format!("{user}:pass:word"))});
        let config = json!({"auths": {
            DOCKER_HUB_SERVER: login("hub"),
            "r.example:5000": {"username": "port", "password": "pass:word"},
            "teams.example": login("anybody"),
            "teams.example/a": login("a"),
            "https://teams.example/v2/b/": login("b"),
            "*.cloud.example": login("wildcard"),
            "eu-*.cloud.example/team": login("europe"),
            "empty.cloud.example": {},
        }});
        for (artifact, wanted) in [
            ("docker.io/library/p", Some("hub")),
            ("r.example:5000/p", Some("port")),
            ("r.example/p", None),
            ("teams.example/a/p", Some("a")),
            ("teams.example/b/p", Some("b")),
            ("teams.example/c/p", Some("anybody")),
            ("us.cloud.example/team/p", Some("wildcard")),
            ("eu-1.cloud.example/team/p", Some("europe")),
            ("empty.cloud.example/p", Some("wildcard")),
            ("a.b.cloud.example/p", None),
            ("us.cloud.example:5000/p", None),
            ("us.cloud.example.other/p", None),
        ] {
            let user = match Credentials::in_config(&config, &artifact.parse().unwrap()) {
                Some(Credentials::Password { user, password }) if password == "pass:word" => Some(user),
                _ => None,
            };
            assert_eq!(user.as_deref(), wanted, "{artifact}");
        }
    }
}
