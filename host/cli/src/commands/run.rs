//! `wasched run`: wires up the scheduler that binds pods in a live cluster.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use wasched_cluster::quantity::Quantity;
use wasched_cluster::syntax::is_name;
use wasched_config::Config;
use wasched_driver::Settings;
use wasched_engine::{Options, Scheduler};
use wasched_kube::{Lease, Live, PolicyFeed};
use wasched_recording::Recorder;

use crate::daemon::{Logging, Peers, listen, terminated};
use crate::exit::bad_input;
use crate::kube_flags::KubeFlags;
use crate::policy_flags::{CycleFlags, PolicyFlags};
use crate::runtime::Background;

const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Be a cluster's scheduler, for the pods whose schedulerName is wasched
///
/// It runs the built-in plugins, then --plugin, --policy-dir and the cluster's policy objects. It stops on SIGTERM or
/// SIGINT, once the bindings that it has begun are done.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched run
  wasched run --policy-dir policies --log-level debug
  wasched run --record /var/lib/wasched/recording
  wasched run --listen 0.0.0.0:10280 --allow-from 10.0.0.0/8 --log-format json")]
pub struct Args {
    /// The schedulerName of the pods to place, unless the profiles of --config have names [default: wasched]
    #[arg(long, value_name = "NAME", value_parser = name)]
    scheduler_name: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics, without TLS or authentication
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:10280")]
    listen: SocketAddr,
    /// How long room is held for a gang that does not fit until other pods end; 0 holds none
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = hold_time)]
    gang_hold: Duration,
    #[command(flatten)]
    peers: Peers,
    #[command(flatten)]
    kube: KubeFlags,
    #[command(flatten)]
    rules: PolicyFlags,
    #[command(flatten)]
    cycles: CycleFlags,
    #[command(flatten)]
    election: Election,
    #[command(flatten)]
    record: Record,
    #[command(flatten)]
    logging: Logging,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Replicas")]
struct Election {
    /// Schedule only while holding a Lease, so that two replicas never do at once
    #[arg(
        long,
        value_name = "BOOL",
        default_value_t = true,
        action = clap::ArgAction::Set,
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true",
        value_parser = clap::builder::BoolishValueParser::new(),
        hide_possible_values = true
    )]
    leader_elect: bool,
    /// The Lease's name [default: the first profile's]
    #[arg(long, value_name = "NAME", value_parser = name)]
    lease_name: Option<String>,
    /// The Lease's namespace
    #[arg(long, value_name = "NAME", default_value = "kube-system", value_parser = name)]
    lease_namespace: String,
    /// How long a standby waits for a silent leader; the leader stops after two thirds of it
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = seconds)]
    lease_duration: u32,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Recording")]
struct Record {
    /// Keep every decision in this directory, for `explain --recording` and `compare --recording`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// The most that the recording may take; its oldest decisions go first
    #[arg(long, value_name = "SIZE", default_value = "512Mi", value_parser = size, requires = "record")]
    record_size: u64,
}

fn size(text: &str) -> Result<u64, &'static str> {
    // The built-in plugins alone take about 1.5 MiB.
    let bytes = text.parse::<Quantity>().ok().map(Quantity::value).filter(|bytes| *bytes >= 2 << 20);
    bytes.map(i64::unsigned_abs).ok_or("must be a quantity of at least 2Mi, such as 512Mi or 4Gi")
}

fn name(text: &str) -> Result<String, String> {
    match is_name(text) {
        true => Ok(text.to_owned()),
        false => Err("must be lower-case letters and digits, with '-' or '.' between them".into()),
    }
}

fn seconds(text: &str) -> Result<u32, String> {
    let duration = || u32::try_from(text.parse::<jiff::SignedDuration>().ok()?.as_secs()).ok();
    let number = text.parse().ok().or_else(duration);
    number.filter(|number| (2..=3600).contains(number)).ok_or_else(|| "must be from 2s to 3600s".into())
}

fn hold_time(text: &str) -> Result<Duration, &'static str> {
    let with_unit = || Duration::try_from(text.parse::<jiff::SignedDuration>().ok()?).ok();
    let duration = text.parse().ok().map(Duration::from_secs).or_else(with_unit);
    duration.filter(|duration| *duration <= Duration::from_secs(24 * 3600)).ok_or("must be from 0s to 24h, such as 30m")
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        self.logging.init();
        let background = Background::start()?;
        // With a long event interval, the watch tasks drain their input before the scheduling loop runs again, so the
        // loop handles events in batches.
        let runtime = tokio::runtime::Builder::new_current_thread().event_interval(1024).enable_all().build()?;
        let result = runtime.block_on(self.schedule(&background));
        runtime.shutdown_background();
        result.map(|()| ExitCode::SUCCESS)
    }

    async fn schedule(&self, background: &Background) -> anyhow::Result<()> {
        let stop = terminated()?;
        let config = self.rules.config(self.scheduler_name.as_deref().unwrap_or("wasched"))?;
        self.check_profiles(&config)?;
        let settings = self.settings(&config)?;
        let lease = self.lease(&config);
        let connection = self.kube.connect().await?;
        let profiles = self.rules.profiles(&config)?;
        let scheduler = Scheduler::new(profiles, Options { live: true, ..self.cycles.options() });
        let names = Vec::from_iter(config.profiles.iter().map(|profile| profile.name.as_str())).join(",");
        let monitor = self.peers.monitor();
        let (feed, source) = PolicyFeed::new(monitor.registry());
        {
            let _background = background.handle.enter();
            let own_namespace = connection.own_namespace().unwrap_or(&self.election.lease_namespace);
            self.rules.follow(&connection, &format!("run {names}"), Some(own_namespace), false, source)?;
            tokio::spawn(monitor.clone().serve_probes_and_metrics(listen(self.listen)?));
        }
        tracing::info!(version = env!("CARGO_PKG_VERSION"), server = connection.url(), profiles = names, "starting");
        let Record { record, record_size } = &self.record;
        let recorder = record.clone().map(|directory| Recorder::start(directory, *record_size)).transpose()?;
        Live { connection, scheduler, feed, monitor, lease, settings, recorder }.run(&background.handle, stop).await
    }

    fn check_profiles(&self, config: &Config) -> anyhow::Result<()> {
        let file = self.rules.config.clone().unwrap_or_default();
        config.check_no_extender_is_required()?;
        if let Some(wanted) = &self.scheduler_name
            && config.profiles.iter().all(|profile| profile.name != *wanted)
        {
            let text = format!("no profile has the schedulerName {wanted}, which --scheduler-name asks for");
            return Err(bad_input(format!("{}: {text}", file.display())));
        }
        for (index, profile) in config.profiles.iter().enumerate() {
            // A stock configuration file has this profile name, with which wasched would race kube-scheduler for every
            // pod.
            if profile.name == DEFAULT_SCHEDULER && self.scheduler_name.as_deref() != Some(DEFAULT_SCHEDULER) {
                return Err(bad_input(format!(
                    "{}: profiles[{index}].schedulerName: {DEFAULT_SCHEDULER} would take kube-scheduler's pods; rename \
                     the profile, or stop kube-scheduler and give --scheduler-name {DEFAULT_SCHEDULER}",
                    file.display()
                )));
            }
            name(&profile.name).map_err(|why| {
                bad_input(format!("{}: profiles[{index}].schedulerName {why}, or no pod can name it", file.display()))
            })?;
        }
        Ok(())
    }

    fn lease(&self, config: &Config) -> Option<Lease> {
        let Election { leader_elect, lease_name, lease_namespace, lease_duration } = &self.election;
        leader_elect.then(|| Lease {
            namespace: lease_namespace.clone(),
            name: lease_name.clone().unwrap_or_else(|| config.profiles[0].name.clone()),
            seconds: *lease_duration,
        })
    }

    fn settings(&self, config: &Config) -> anyhow::Result<Settings> {
        let volume_timeouts = config.profiles.iter().filter_map(|profile| {
            let seconds = profile.args.get("VolumeBinding")?.get("bindTimeoutSeconds")?.as_u64()?;
            Some((profile.name.clone(), Duration::from_secs(seconds)))
        });
        let device_timeouts = config.profiles.iter().filter_map(|profile| {
            // The plugin has validated the duration. Go accepts a zero without a unit, and jiff does not.
            let text = profile.args.get("DynamicResources")?.get("bindingTimeout")?.as_str()?;
            let timeout: jiff::SignedDuration = if text == "0" { "0s" } else { text }.parse().ok()?;
            Some((profile.name.clone(), timeout.unsigned_abs()))
        });
        Ok(Settings {
            time_share: self.rules.settings()?.time_share(),
            volume_timeouts: volume_timeouts.collect(),
            device_timeouts: device_timeouts.collect(),
            gang_hold: self.gang_hold,
            ..Settings::default()
        })
    }
}
