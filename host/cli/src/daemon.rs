//! What the commands that talk to a cluster share: credentials, and for those that keep running, logs and signals.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;
use ipnet::IpNet;
use tokio::net::TcpListener;
use tokio::runtime::{Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use wasched_kube::{Connection, Monitor};

use crate::failure::bad_input;

/// The flags that choose a cluster.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Kube {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context in the kubeconfig [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Kube {
    /// Reads and checks the credentials. No request is made.
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let connection = Connection::open(self.kubeconfig.as_deref(), self.context.as_deref()).await;
        connection.and_then(|connection| connection.client().map(|_| connection)).map_err(bad_input)
    }
}

/// The flag that says who may use the listener.
#[derive(Debug, clap::Args)]
pub struct Peers {
    /// Give other addresses than these, such as 127.0.0.1,10.0.0.0/8, only the statuses of /healthz and /readyz
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    allow_from: Vec<IpNet>,
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let address = || text.parse::<IpAddr>().map(IpNet::from);
    text.parse().or_else(|_| address()).map_err(|_| "must be an IP address, or a range such as 10.0.0.0/8")
}

impl Peers {
    pub fn monitor(&self) -> Monitor {
        Monitor::new(&self.allow_from)
    }
}

/// The flags for logs, which go to standard error.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Logging {
    /// How to write each line
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// The least that is logged; debug adds a line for each attempt
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

impl Logging {
    /// Libraries' own logs stay off: they repeat our errors, and some quote whole objects.
    pub fn init(&self) {
        let level = match self.log_level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
        };
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = lines.log_internal_errors(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(Targets::new().with_target("wasched", level)).init();
    }
}

/// A runtime on a thread of its own, for all that must go on during a long cycle.
pub struct Background {
    pub handle: Handle,
    runtime: Option<Runtime>,
}

impl Background {
    pub fn start() -> anyhow::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("background").enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Background {
    /// Does not wait for a component that is being compiled.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Catches SIGTERM and SIGINT from now on, and returns what waits for the first of them. Call it within a runtime.
pub fn terminated() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Opens a port for the runtime that is entered, and logs which it got.
pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?;
    listener.set_nonblocking(true)?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    Ok(TcpListener::from_std(listener)?)
}
