//! A real registry, and the tools that fill it. All of them stay on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

pub const USER: &str = "author";
pub const PASSWORD: &str = "open-sesame";
const HTPASSWD: &str = "author:$2b$04$gDzidnCO5TQt.cRSn6NigObu8q8dcAaxeXG6.T4SrIrXI.w3mQscq\n";

/// `docker-registry`, and a home directory for its users.
pub struct Registry {
    pub host: String,
    pub files: Files,
    process: Option<Process>,
}

impl Registry {
    /// `None` if a program is missing, which has then been reported.
    pub fn start() -> Option<Self> {
        ["docker-registry", "oras", "cosign"].into_iter().try_for_each(|name| program(name).map(drop))?;
        let mut registry = Self { host: format!("127.0.0.1:{}", free_port()), files: Files::new(), process: None };
        registry.restart(json!({}));
        Some(registry)
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Keeps its address and contents, and takes more configuration.
    pub fn restart(&mut self, more: Value) {
        self.stop();
        let storage = json!({"filesystem": {"rootdirectory": self.files.path("storage")}});
        let config = json!({"version": "0.1", "storage": storage, "http": {"addr": self.host}}).with(more);
        let mut command = Command::new(program("docker-registry").unwrap());
        command.env_clear().arg("serve").arg(self.files.write("registry.json", config.to_string()));
        let process = self.process.insert(Process::start(command));
        process.shown_lines = 5;
        eventually("the registry", || {
            process.assert_running();
            std::net::TcpStream::connect(&self.host)
        });
    }

    /// From now on it wants the login of [`USER`].
    pub fn require_login(&mut self) {
        let path = self.files.write("htpasswd", HTPASSWD);
        self.restart(json!({"auth": {"htpasswd": {"realm": "test", "path": path}}}));
    }

    /// wasched, as a user whose home and working directory are [`Self::files`].
    pub fn wasched(&self) -> assert_cmd::Command {
        let mut command = wasched();
        command.current_dir(self.files.path("")).env("DOCKER_CONFIG", self.files.path(".docker"));
        command
    }

    /// Pushes with wasched, and returns the reference by digest.
    pub fn push(&self, name: &str, wasm: &[u8]) -> String {
        let reference = format!("{}/{name}", self.host);
        let file = self.files.write("pushed.wasm", wasm);
        stdout(self.wasched().args(["plugin", "push", "--plain-http", &reference]).arg(file)).trim().to_owned()
    }

    /// Runs oras or cosign as that same user. `words` are split at spaces, and `HOST` stands for the registry.
    ///
    /// Whatever the program sends beyond loopback would go to a proxy, which refuses it and fails the test.
    #[track_caller]
    pub fn tool(&self, words: &str) -> String {
        let words = words.replace("oci://", "").replace("HOST", &self.host);
        let proxy = Mock::start(|_| None);
        let (name, arguments) = words.split_once(' ').unwrap();
        let mut command = assert_cmd::Command::new(program(name).unwrap());
        command.env_clear().env("HOME", self.files.path("")).env("COSIGN_PASSWORD", "");
        command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|variable| (variable, format!("http://{}", proxy.host))));
        let output = stdout(command.current_dir(self.files.path("")).args(arguments.split(' ')).timeout(PATIENCE));
        assert_eq!(proxy.requests(), [""; 0], "{words}");
        output
    }

    /// Makes `NAME.key`, and returns the text of its public key.
    pub fn generate_key(&self, name: &str) -> String {
        self.tool(&format!("cosign generate-key-pair --output-key-prefix {name}"));
        std::fs::read_to_string(self.files.path(&format!("{name}.pub"))).unwrap()
    }

    /// `cosign` with this subcommand and key, and with no transparency log.
    #[track_caller]
    pub fn cosign(&self, subcommand: &str, key: &str, rest: &str) {
        self.tool(&format!(
            "cosign {subcommand} --key {key}.key --use-signing-config=false --tlog-upload=false -y {rest}"
        ));
    }

    /// The file in which the registry keeps a blob or manifest.
    pub fn stored(&self, digest: &str) -> PathBuf {
        let hex = digest.rsplit(':').next().unwrap();
        self.files.path(&format!("storage/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    /// A pull secret, as `kubectl create secret docker-registry` makes it.
    pub fn secret(&self, name: &str, password: &str) -> Value {
        let config = json!({"auths": {&self.host: {"auth": BASE64_STANDARD.encode(format!("{USER}:{password}"))}}});
        let data = json!({".dockerconfigjson": config.to_string()});
        object("Secret", name).with(json!({"type": "kubernetes.io/dockerconfigjson", "stringData": data}))
    }
}

/// Changes one byte near the end of a file, and leaves its length.
pub fn alter(path: &Path) {
    let mut bytes = std::fs::read(path).unwrap();
    let index = bytes.len() - 12;
    bytes[index] ^= 1;
    std::fs::write(path, bytes).unwrap();
}
