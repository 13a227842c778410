//! `wasched run` or `wasched extender`, as a child process.

use std::net::IpAddr;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;

use super::{Process, eventually, exchange, free_port, wasched_process};

/// A running wasched. It is also a [`Process`], for its log, signals and exit status.
pub struct Wasched {
    process: Process,
    client: reqwest::Client,
    /// Of its listener, such as `http://127.0.0.1:20001`.
    pub url: String,
}

impl Wasched {
    /// Starts `wasched run`, and waits until it is ready.
    #[track_caller]
    pub fn run(kubeconfig: &Path, args: &[&str]) -> Self {
        Self::start(Self::command("run", kubeconfig, args)).ready()
    }

    /// A command for [`Self::start`]. Tests share compiled code, unless one sets `XDG_CACHE_HOME` on this.
    pub fn command(subcommand: &str, kubeconfig: &Path, args: &[&str]) -> Command {
        let mut command = wasched_process();
        command.arg(subcommand).arg("--kubeconfig").arg(kubeconfig).args(args);
        // Most tests kill their scheduler and start another, which would first wait for the lease to expire.
        if subcommand == "run" && !args.iter().any(|arg| arg.starts_with("--leader-elect")) {
            command.arg("--leader-elect=false");
        }
        command
    }

    /// Starts the command with `--listen` on a free port, and does not wait.
    pub fn start(mut command: Command) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        command.args(["--listen", &address]);
        let client = super::client(Vec::new()).unwrap();
        Self { process: Process::start(command), client, url: format!("http://{address}") }
    }

    /// Waits until `/readyz` answers 200.
    #[track_caller]
    pub fn ready(mut self) -> Self {
        eventually("wasched to be ready", || {
            self.process.assert_running();
            let answer = self.get("/readyz");
            if answer.0 == 200 { Ok(()) } else { Err(answer) }
        });
        self
    }

    /// The status and body of the answer. The status is 0 if there was none.
    pub fn get(&self, path: &str) -> (u16, String) {
        exchange(self.client.get(format!("{}{path}", self.url))).unwrap_or_else(|error| (0, format!("{error:?}")))
    }

    /// The status of the answer to a GET from another address, which stands for some pod's.
    pub fn status_for_stranger(&self, path: &str) -> u16 {
        let stranger =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).local_address(IpAddr::from([127, 0, 0, 2]));
        exchange(stranger.build().unwrap().get(format!("{}{path}", self.url))).unwrap().0
    }

    /// As [`Self::get`].
    pub fn post(&self, path: &str, body: impl ToString) -> (u16, String) {
        let request = self.client.post(format!("{}{path}", self.url)).body(body.to_string());
        exchange(request).unwrap_or_else(|error| (0, format!("{error:?}")))
    }

    /// The sum of a metric's series that have all these labels, which are written like `result="scheduled"`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let (status, text) = self.get("/metrics");
        assert_eq!(status, 200, "{text}");
        let samples = text.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        let named = samples.filter(|(rest, _)| rest.is_empty() || rest.starts_with('{'));
        let wanted = named.filter(|(found, _)| labels.iter().all(|label| found.contains(label)));
        wanted.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }
}

impl Deref for Wasched {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Wasched {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
