//! A test's control plane, with the clients and the other Kubernetes programs that tests run against it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Condvar, Mutex, PoisonError};

use serde_json::{Value, json};
use tempfile::TempDir;
use wasched_control_plane::{ControlPlane, Tuning};

use super::{Api, PATIENCE, Process, Proxy, eventually, object, program, repository, stdout};

const PROGRAMS: [&str; 5] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// A running control plane. A test has at most one at a time.
pub struct Plane {
    /// A client with every right.
    pub api: Api,
    servers: ControlPlane,
    _slot: Slot,
}

impl Plane {
    /// Returns `None` if a program is missing, after reporting the test as skipped.
    pub fn start() -> Option<Self> {
        Self::start_with(&[])
    }

    /// As [`Self::start`], with further flags for the API server until it is restarted.
    pub fn start_with(flags: &[&str]) -> Option<Self> {
        PROGRAMS.into_iter().try_for_each(|name| program(name).map(drop))?;
        let slot = Slot::take();
        let directory = TempDir::with_prefix("control-plane-").unwrap();
        let servers = ControlPlane::start(directory, Tuning::QuickStart, flags);
        Some(Self { api: connect(&servers), servers, _slot: slot })
    }

    /// Kills the API server. etcd keeps running.
    pub fn stop_api_server(&mut self) {
        self.servers.stop_api_server();
    }

    /// Kills the API server if it runs, starts it on the same port, and waits until it is ready.
    pub fn restart_api_server(&mut self) {
        self.servers.restart_api_server();
        self.api = connect(&self.servers);
    }

    /// Copies etcd's data, while etcd and the API server are stopped.
    pub fn back_up(&mut self) {
        self.servers.back_up();
        self.api = connect(&self.servers);
    }

    /// Puts etcd's data back as it was at the last backup, including its revision.
    pub fn restore(&mut self) {
        self.servers.restore();
        self.api = connect(&self.servers);
    }

    /// Writes a file that lasts as long as the control plane, and returns its path.
    pub fn write(&self, content: impl AsRef<[u8]>) -> PathBuf {
        self.servers.write(content)
    }

    /// The API server's certificate for 127.0.0.1, followed by that of its authority; and its key.
    pub fn tls_files(&self) -> (PathBuf, PathBuf) {
        (self.servers.certificate_file(), self.servers.key_file())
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
        self.servers.kubeconfig(server, user)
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
        let mut command = self.servers.command(name);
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
        command.arg("--flex-volume-plugin-dir").arg(self.servers.directory().join("flex"));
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

/// A new client with every right, which has no connection to an earlier run of the API server.
fn connect(servers: &ControlPlane) -> Api {
    Api { client: servers.client(), url: servers.url(), token: servers.admin_token().to_owned() }
}

/// A permit to run a control plane. With more control planes than the cores can carry, leases and timeouts lapse.
struct Slot;

static SLOTS_TAKEN: Mutex<usize> = Mutex::new(0);
static SLOT_FREED: Condvar = Condvar::new();

impl Slot {
    fn take() -> Self {
        let limit = std::thread::available_parallelism().map_or(2, |cores| (cores.get() / 2).clamp(2, 6));
        let mut taken = SLOT_FREED.wait_while(SLOTS_TAKEN.lock().unwrap(), |taken| *taken >= limit).unwrap();
        *taken += 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *SLOTS_TAKEN.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        SLOT_FREED.notify_one();
    }
}
