//! Starts, stops and restarts etcd and kube-apiserver.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::ensure;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::http::{client, exchange};
use crate::process::{Process, Signal, find_program, free_port};
use crate::wait::eventually;

/// Each of these admission plugins adds something to new objects that only a kubelet or a controller would act on.
const DISABLED_ADMISSION: &str =
    "DefaultTolerationSeconds,ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition";
const CERTIFICATE_FILE: &str = "certs/apiserver.crt";
const KEY_FILE: &str = "certs/apiserver.key";
const READINESS_PATHS: [&str; 3] = ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"];

/// Whether the servers keep their default runtime settings.
#[derive(Clone, Copy, PartialEq)]
pub enum Tuning {
    /// The default settings, for measurements.
    Default,
    /// etcd does not sync its files, and the API server collects garbage less often. Both start sooner.
    QuickStart,
}

/// etcd and kube-apiserver on loopback. No controller or kubelet runs, so objects stay as they are written.
///
/// Dropping this kills both servers and removes their directory.
pub struct ControlPlane {
    api_server: Process,
    etcd: Process,
    settings: Settings,
    admin_token: String,
    scheduler_token: String,
}

/// What stays the same when a server is restarted.
struct Settings {
    directory: TempDir,
    tuning: Tuning,
    etcd_port: u16,
    api_port: u16,
}

impl ControlPlane {
    /// Starts both servers with their files in `directory`, and waits until the API server is ready.
    ///
    /// The API server gets `flags` beside its usual ones, until it is restarted.
    pub fn start(directory: TempDir, tuning: Tuning, flags: &[&str]) -> Self {
        let admin_token = format!("{:x}", fastrand::u128(..));
        let scheduler_token = format!("{:x}", fastrand::u128(..));
        let users = format!(
            "{admin_token},admin,admin,system:masters\n{scheduler_token},system:kube-scheduler,system:kube-scheduler\n"
        );
        std::fs::write(directory.path().join("tokens.csv"), users).unwrap();

        let settings = Settings { directory, tuning, etcd_port: free_port(), api_port: free_port() };
        let etcd = settings.start_etcd();
        let api_server = settings.start_api_server(flags);
        let mut plane = Self { api_server, etcd, settings, admin_token, scheduler_token };
        plane.wait_until_ready();
        plane
    }

    /// The API server's URL.
    pub fn url(&self) -> String {
        self.settings.url()
    }

    /// The bearer token of a user with every right.
    pub fn admin_token(&self) -> &str {
        &self.admin_token
    }

    /// The bearer token of the user `system:kube-scheduler`.
    pub fn scheduler_token(&self) -> &str {
        &self.scheduler_token
    }

    /// A directory that lasts as long as the control plane.
    pub fn directory(&self) -> &Path {
        self.settings.directory.path()
    }

    /// The API server's certificate for 127.0.0.1, followed by that of its authority.
    pub fn certificate_file(&self) -> PathBuf {
        self.directory().join(CERTIFICATE_FILE)
    }

    /// The key of the API server's certificate.
    pub fn key_file(&self) -> PathBuf {
        self.directory().join(KEY_FILE)
    }

    /// A new HTTP client that trusts the API server.
    pub fn client(&self) -> reqwest::Client {
        self.try_client().unwrap()
    }

    /// Writes a file that lasts as long as the control plane, and returns its path.
    pub fn write(&self, content: impl AsRef<[u8]>) -> PathBuf {
        let (_, path) = NamedTempFile::new_in(self.directory()).unwrap().keep().unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes a kubeconfig that reaches `server` as `user`, and trusts the API server's certificate.
    pub fn kubeconfig(&self, server: &str, user: Value) -> PathBuf {
        let cluster = json!({"server": server, "certificate-authority": self.certificate_file()});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        self.write(config.to_string())
    }

    /// A command for a Kubernetes program, which finds none of this machine's settings.
    pub fn command(&self, name: &str) -> Command {
        self.settings.command(name)
    }

    /// Kills the API server. etcd keeps running.
    pub fn stop_api_server(&mut self) {
        self.api_server.kill();
    }

    /// Kills the API server if it runs, starts it on the same port, and waits until it is ready.
    pub fn restart_api_server(&mut self) {
        self.api_server.kill();
        self.api_server = self.settings.start_api_server(&[]);
        self.wait_until_ready();
    }

    /// Stops both servers, copies etcd's data, and starts them again.
    pub fn back_up(&mut self) {
        self.copy_data("etcd", "backup");
    }

    /// Stops both servers, puts back the data of the last backup, and starts them again.
    pub fn restore(&mut self) {
        self.copy_data("backup", "etcd");
    }

    fn copy_data(&mut self, from: &str, to: &str) {
        self.api_server.kill();
        self.etcd.signal(Signal::TERM);
        self.etcd.wait_for_exit();
        let _ = std::fs::remove_dir_all(self.directory().join(to));
        let copied = Command::new("cp").args(["-R", from, to]).current_dir(self.directory()).status().unwrap();
        assert!(copied.success(), "cannot copy {from} to {to}");
        self.etcd = self.settings.start_etcd();
        self.restart_api_server();
    }

    /// Fails until the API server has written its certificate.
    fn try_client(&self) -> anyhow::Result<reqwest::Client> {
        let roots = reqwest::Certificate::from_pem_bundle(&std::fs::read(self.certificate_file())?)?;
        Ok(client(roots)?)
    }

    fn wait_until_ready(&mut self) {
        eventually("the API server", || -> anyhow::Result<()> {
            self.etcd.assert_running();
            self.api_server.assert_running();
            let client = self.try_client()?;
            for path in READINESS_PATHS {
                let request = client.get(format!("{}{path}", self.url())).bearer_auth(&self.admin_token);
                let (status, body) = exchange(request)?;
                ensure!(status == 200, "{path}: {status} {body}");
            }
            Ok(())
        });
    }
}

impl Settings {
    fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.api_port)
    }

    fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.etcd_port)
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(find_program(name).unwrap_or_else(|problem| panic!("{problem}")));
        command.env_clear().env("HOME", self.directory.path()).current_dir(&self.directory);
        command
    }

    fn start_etcd(&self) -> Process {
        let client_url = self.etcd_url();
        let peer_url = format!("http://127.0.0.1:{}", free_port());
        let mut command = self.command("etcd");
        command.args(["--data-dir=etcd", &format!("--initial-cluster=default={peer_url}")]);
        command.args(["--listen-client-urls", &client_url, "--advertise-client-urls", &client_url]);
        command.args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url]);
        if self.tuning == Tuning::QuickStart {
            command.arg("--unsafe-no-fsync");
        }
        start_quietly(command)
    }

    fn start_api_server(&self, flags: &[&str]) -> Process {
        let mut command = self.command("kube-apiserver");
        command.args([
            &format!("--etcd-servers={}", self.etcd_url()),
            &format!("--secure-port={}", self.api_port),
            &format!("--disable-admission-plugins={DISABLED_ADMISSION}"),
            &format!("--service-account-issuer={}", self.url()),
            // The server generates its serving key before it reads these two, so one file does for all three.
            &format!("--service-account-key-file={KEY_FILE}"),
            &format!("--service-account-signing-key-file={KEY_FILE}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
        ]);
        command.args(flags);
        if self.tuning == Tuning::QuickStart {
            command.env("GOGC", "400");
        }
        start_quietly(command)
    }
}

/// Starts a server whose log is shown only if the server exits by itself.
fn start_quietly(command: Command) -> Process {
    let mut process = Process::start(command);
    process.shown_lines = 0;
    process
}
