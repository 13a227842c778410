//! The driver's settings, and their defaults.

use std::time::Duration;

/// The settings of a [`Driver`](crate::Driver).
#[derive(Clone, Debug)]
pub struct Settings {
    /// The share of time, above 0 and at most 1, that one namespace's policies may use.
    pub time_share: f64,
    /// How long a pod waits for its volumes, by profile. Profiles that are not listed get ten minutes.
    pub volume_timeouts: Vec<(String, Duration)>,
    /// How long a pod waits for its devices' binding conditions, by profile, with the same default.
    pub device_timeouts: Vec<(String, Duration)>,
    /// For how long room is held for a gang that does not fit yet. It is never held unless the driver is paced.
    pub gang_hold: Duration,
    /// The driver takes every pending pod, and not only those that name one of its profiles and are not being deleted.
    pub takes_every_pod: bool,
    /// The driver spaces out its reads, retries and writes to spare the API server. An unpaced driver needs no time to
    /// pass, except to try again after a failure.
    pub is_paced: bool,
}

impl Default for Settings {
    /// The settings of a live scheduler.
    fn default() -> Self {
        Self {
            time_share: 1.0,
            volume_timeouts: Vec::new(),
            device_timeouts: Vec::new(),
            gang_hold: Duration::from_secs(10 * 60),
            takes_every_pod: false,
            is_paced: true,
        }
    }
}

impl Settings {
    /// Returns `pause`, or zero if the driver is not paced.
    pub(crate) fn paced(&self, pause: Duration) -> Duration {
        if self.is_paced { pause } else { Duration::ZERO }
    }

    pub(crate) fn volume_timeout(&self, profile: &str) -> Duration {
        timeout(&self.volume_timeouts, profile)
    }

    pub(crate) fn device_timeout(&self, profile: &str) -> Duration {
        timeout(&self.device_timeouts, profile)
    }
}

fn timeout(by_profile: &[(String, Duration)], profile: &str) -> Duration {
    /// kube-scheduler's default for both `bindTimeoutSeconds` and `bindingTimeout`.
    const USUAL: Duration = Duration::from_secs(600);
    by_profile.iter().find(|(name, _)| name == profile).map_or(USUAL, |(_, timeout)| *timeout)
}
