//! etcd and kube-apiserver on loopback. No controller or kubelet runs, so objects stay as they are written.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Condvar, Mutex, PoisonError};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, PATIENCE, Process, Proxy, Signal, eventually, free_port, object, program, repository, stdout};

/// Each of these adds something to new objects that only a kubelet or a controller would act on.
const DISABLED_ADMISSION: &str =
    "DefaultTolerationSeconds,ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition";
const PROGRAMS: [&str; 5] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
const CERTIFICATE: &str = "certs/apiserver.crt";

/// A running control plane. A test has at most one at a time.
pub struct Plane {
    /// A client with every right.
    pub api: Api,
    server: Process,
    etcd: Process,
    ports: Ports,
    directory: TempDir,
    _slot: Slot,
}

#[derive(Clone, Copy)]
struct Ports {
    etcd: u16,
    server: u16,
}

impl Plane {
    /// `None` if a program is missing, which has then been reported.
    pub fn start() -> Option<Self> {
        Self::start_with(&[])
    }

    /// As [`Self::start`], with further flags for the API server until it is restarted.
    pub fn start_with(flags: &[&str]) -> Option<Self> {
        PROGRAMS.into_iter().try_for_each(|name| program(name).map(drop))?;
        let slot = Slot::take();
        let directory = TempDir::with_prefix("control-plane-").unwrap();
        let (ports, token) = (Ports { etcd: free_port(), server: free_port() }, format!("{:x}", fastrand::u128(..)));
        std::fs::write(directory.path().join("tokens.csv"), format!("{token},admin,admin,system:masters\n")).unwrap();
        let mut etcd = start_etcd(directory.path(), ports.etcd);
        let mut server = start_server(directory.path(), ports, flags);
        let api = connect(directory.path(), ports, &token, [&mut etcd, &mut server]);
        Some(Self { api, server, etcd, ports, directory, _slot: slot })
    }

    /// Kills the API server. etcd stays.
    pub fn stop_api_server(&mut self) {
        self.server.kill();
    }

    /// Kills the API server if it runs, starts it on the same port, and waits until it is ready.
    pub fn restart_api_server(&mut self) {
        self.server.kill();
        self.server = start_server(self.directory.path(), self.ports, &[]);
        self.api = connect(self.directory.path(), self.ports, &self.api.token, [&mut self.etcd, &mut self.server]);
    }

    /// Copies etcd's data, while etcd and the API server are stopped.
    pub fn back_up(&mut self) {
        self.copy_data("etcd", "backup");
    }

    /// Puts etcd's data back as it was at the last backup, revision and all.
    pub fn restore(&mut self) {
        self.copy_data("backup", "etcd");
    }

    fn copy_data(&mut self, from: &str, to: &str) {
        self.server.kill();
        self.etcd.signal(Signal::TERM);
        self.etcd.wait_for_exit();
        let _ = std::fs::remove_dir_all(self.directory.path().join(to));
        assert!(Command::new("cp").args(["-R", from, to]).current_dir(&self.directory).status().unwrap().success());
        self.etcd = start_etcd(self.directory.path(), self.ports.etcd);
        self.restart_api_server();
    }

    /// Writes a file that lasts as long as the control plane, and returns its path.
    pub fn write(&self, content: impl AsRef<[u8]>) -> PathBuf {
        let (_, path) = tempfile::NamedTempFile::new_in(&self.directory).unwrap().keep().unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The API server's certificate for 127.0.0.1, followed by that of its authority; and its key.
    pub fn tls_files(&self) -> (PathBuf, PathBuf) {
        let certificate = self.directory.path().join(CERTIFICATE);
        (certificate.clone(), certificate.with_extension("key"))
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_for(&self.api)
    }

    /// A kubeconfig that leads to the same server with the same rights as `api`.
    pub fn kubeconfig_for(&self, api: &Api) -> PathBuf {
        self.kubeconfig_with(&api.url, json!({"token": api.token}))
    }

    /// A kubeconfig with this `user`, such as one with an exec plugin.
    pub fn kubeconfig_with(&self, server: &str, user: Value) -> PathBuf {
        let (authority, _) = self.tls_files();
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": authority}}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        self.write(config.to_string())
    }

    /// A client that is the service account `[NAMESPACE/]NAME`, which is created if it is missing.
    pub fn service_account(&self, name: &str) -> Api {
        if self.api.try_get("ServiceAccount", name).is_none() {
            self.api.create(object("ServiceAccount", name));
        }
        let path = format!("{}/token", Api::path("ServiceAccount", name));
        let granted = self.api.request("POST", &path, Some(&json!({"spec": {}}))).unwrap();
        Api { token: granted["status"]["token"].as_str().unwrap().to_owned(), ..self.api.clone() }
    }

    /// A proxy to the API server, with the administrator's kubeconfig that leads through it.
    pub fn proxy(&self) -> (Proxy, PathBuf) {
        let proxy = Proxy::start(&self.api);
        let kubeconfig = self.kubeconfig_for(&proxy.lead(&self.api));
        (proxy, kubeconfig)
    }

    /// A program that runs in the root of the checkout, and finds no settings of this machine.
    fn command(&self, name: &str) -> Command {
        let mut command = isolated(name, self.directory.path());
        command.current_dir(repository());
        command
    }

    /// kubectl as the administrator. `words` are split at spaces.
    pub fn kubectl(&self, words: &str) -> assert_cmd::Command {
        let mut command = assert_cmd::Command::from_std(self.command("kubectl"));
        command.arg("--kubeconfig").arg(self.kubeconfig()).args(words.split_whitespace()).timeout(PATIENCE);
        command
    }

    /// `kubectl apply` of YAML or JSON.
    #[track_caller]
    pub fn apply(&self, manifests: impl ToString) {
        stdout(self.kubectl("apply -f -").write_stdin(manifests.to_string()));
    }

    /// Installs the definitions of the two policy kinds, and waits until they are served.
    pub fn install_crds(&self) {
        stdout(&mut self.kubectl("create -f deploy/helm/wasched/crds"));
        self.wait_for_crds();
    }

    pub fn wait_for_crds(&self) {
        for kind in ["SchedulingPolicy", "ClusterSchedulingPolicy"] {
            eventually(kind, || self.api.request("GET", &Api::collection(kind, None), None));
        }
    }

    /// Starts kube-controller-manager with only these controllers, such as `persistentvolume-binder-controller`.
    pub fn controller_manager(&self, controllers: &str) -> Process {
        let mut command = self.command("kube-controller-manager");
        command.arg("--kubeconfig").arg(self.kubeconfig()).arg(format!("--controllers={controllers}"));
        command.args(["--secure-port=0", "--leader-elect=false"]);
        command.arg("--flex-volume-plugin-dir").arg(self.directory.path().join("flex"));
        Process::start(command)
    }

    /// Starts kube-scheduler. `config` holds the fields of its configuration that matter, such as `extenders`.
    pub fn kube_scheduler(&self, mut config: Value) -> Process {
        config["apiVersion"] = json!("kubescheduler.config.k8s.io/v1");
        config["kind"] = json!("KubeSchedulerConfiguration");
        config["clientConnection"] = json!({"kubeconfig": self.kubeconfig()});
        config["leaderElection"] = json!({"leaderElect": false});
        let mut command = self.command("kube-scheduler");
        command.arg("--config").arg(self.write(config.to_string())).arg("--secure-port=0");
        Process::start(command)
    }
}

fn isolated(name: &str, home: &Path) -> Command {
    let mut command = Command::new(program(name).expect("it was found at the start"));
    command.env_clear().env("HOME", home).current_dir(home);
    command
}

/// Starts a server whose log is of interest only if it ends by itself.
fn start_quiet(command: Command) -> Process {
    let mut process = Process::start(command);
    process.shown_lines = 0;
    process
}

fn start_etcd(directory: &Path, port: u16) -> Process {
    let (clients, peers) = (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{}", free_port()));
    let mut command = isolated("etcd", directory);
    command.args(["--data-dir=etcd", "--unsafe-no-fsync", &format!("--initial-cluster=default={peers}")]);
    command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
    command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
    start_quiet(command)
}

fn start_server(directory: &Path, ports: Ports, flags: &[&str]) -> Process {
    let mut command = isolated("kube-apiserver", directory);
    // Collecting garbage less often takes a good part off its start.
    command.env("GOGC", "400").args(flags).args([
        &format!("--etcd-servers=http://127.0.0.1:{}", ports.etcd),
        &format!("--secure-port={}", ports.server),
        &format!("--disable-admission-plugins={DISABLED_ADMISSION}"),
        &format!("--service-account-issuer=https://127.0.0.1:{}", ports.server),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--cert-dir=certs",
        "--token-auth-file=tokens.csv",
        "--anonymous-auth=false",
        "--authorization-mode=RBAC",
        // The server generates its serving key before it reads these, so one file does for all.
        "--service-account-key-file=certs/apiserver.key",
        "--service-account-signing-key-file=certs/apiserver.key",
        "--service-cluster-ip-range=10.96.0.0/16",
    ]);
    start_quiet(command)
}

/// Waits until the API server is ready.
fn connect(directory: &Path, ports: Ports, token: &str, mut processes: [&mut Process; 2]) -> Api {
    eventually("the API server", || -> anyhow::Result<Api> {
        processes.iter_mut().for_each(|process| process.assert_running());
        let roots = reqwest::Certificate::from_pem_bundle(&std::fs::read(directory.join(CERTIFICATE))?)?;
        let url = format!("https://127.0.0.1:{}", ports.server);
        let api = Api { client: super::client(roots)?, url, token: token.to_owned() };
        for path in ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"] {
            api.request("GET", path, None).map_err(|refused| anyhow::anyhow!("{path}: {refused:?}"))?;
        }
        Ok(api)
    })
}

/// The right to run a control plane. With more of them than the cores can carry, leases and timeouts lapse.
struct Slot;

static TAKEN: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

impl Slot {
    fn take() -> Self {
        let most = std::thread::available_parallelism().map_or(2, |cores| (cores.get() / 2).clamp(2, 6));
        *TAKEN.1.wait_while(TAKEN.0.lock().unwrap(), |taken| *taken >= most).unwrap() += 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *TAKEN.0.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        TAKEN.1.notify_one();
    }
}
