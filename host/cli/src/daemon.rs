//! The listener, logs and signals of `run` and `extender`, the two commands that keep running.

use std::net::{IpAddr, SocketAddr};

use anyhow::Context;
use clap::ValueEnum;
use ipnet::IpNet;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use wasched_kube::Monitor;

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
    /// Starts logging. Libraries' logs stay off, because they repeat our errors and some of them quote whole objects.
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

/// Catches SIGTERM and SIGINT from now on, and returns a future that ends at the first signal. It must be called within
/// a runtime.
pub fn terminated() -> anyhow::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Opens a listener on the current runtime, and logs the address that it got.
pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?;
    listener.set_nonblocking(true)?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    Ok(TcpListener::from_std(listener)?)
}
