//! Logins, as Docker's configuration and Kubernetes' pull secrets hold them.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Credentials {
    pub user: String,
    pub password: String,
}

impl Credentials {
    /// From the `auths` of a Docker configuration.
    pub fn in_config(config: &Value, host: &str) -> Option<Self> {
        let (_, entry) = config["auths"].as_object()?.iter().find(|(server, _)| host_of(server) == host_of(host))?;
        if let (Some(user), Some(password)) = (entry["username"].as_str(), entry["password"].as_str()) {
            return Some(Self { user: user.into(), password: password.into() });
        }
        let pair = String::from_utf8(BASE64_STANDARD.decode(entry["auth"].as_str()?).ok()?).ok()?;
        pair.split_once(':').map(|(user, password)| Self { user: user.into(), password: password.into() })
    }

    /// What `docker login` or `oras login` has kept for this user.
    pub fn of_user(host: &str) -> Result<Option<Self>, String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let Some(directory) = variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")?.join(".docker"))) else {
            return Ok(None);
        };
        let path = directory.join("config.json");
        let config: Value = match std::fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        };
        match config["credHelpers"][host].as_str().or(config["credsStore"].as_str()).filter(|name| !name.is_empty()) {
            Some(helper) => {
                let program = format!("docker-credential-{helper}");
                Self::from_helper(&program, host).map_err(|error| format!("cannot run {program}: {error}"))
            }
            None => Ok(Self::in_config(&config, host)),
        }
    }

    fn from_helper(program: &str, host: &str) -> io::Result<Option<Self>> {
        let server = if host_of(host) == "docker.io" { "https://index.docker.io/v1/" } else { host };
        let mut child = Command::new(program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.take().map(|mut input| input.write_all(server.as_bytes())).transpose()?;
        // A helper that has no login for the server prints a sentence instead of JSON.
        let answer: Value = serde_json::from_slice(&child.wait_with_output()?.stdout).unwrap_or_default();
        let login = answer["Username"].as_str().zip(answer["Secret"].as_str());
        Ok(login.map(|(user, password)| Self { user: user.into(), password: password.into() }))
    }
}

/// Old configurations name a server by a URL, and Docker Hub goes by several names.
fn host_of(server: &str) -> &str {
    match server.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default() {
        "index.docker.io" | "registry-1.docker.io" => "docker.io",
        host => host,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_is_given_to_its_own_host_alone() {
        let config = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:pass:word")},
            "r.example:5000": {"username": "me", "password": "secret"},
        }});
        let login = |host| Credentials::in_config(&config, host).map(|found| [found.user, found.password].join(" "));
        assert_eq!(login("docker.io").unwrap(), "hub pass:word");
        assert_eq!(login("r.example:5000").unwrap(), "me secret");
        assert_eq!(login("r.example"), None);
    }
}
