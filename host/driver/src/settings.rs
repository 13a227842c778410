//! How a driver is set up.

use std::time::Duration;

/// How a [`Driver`](crate::Driver) works.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The share of time, above 0 and at most 1, that one namespace's policies may use.
    pub time_share: f64,
    /// By profile, how long a pod waits for its volumes, where that is not the usual ten minutes.
    pub volume_timeouts: Vec<(String, Duration)>,
    /// Likewise for its devices' binding conditions.
    pub device_timeouts: Vec<(String, Duration)>,
    /// For how long room is held for a gang that does not fit yet. It is never held unless the driver is paced.
    pub gang_hold: Duration,
    /// It takes every pending pod, and not only those that name one of its profiles and are not being deleted.
    pub takes_every_pod: bool,
    /// It spaces out its reads, retries and writes to spare the API server. Without this it needs no time to pass,
    /// except to try again after a failure.
    pub is_paced: bool,
}

impl Default for Settings {
    /// Those of a live scheduler.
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
    /// `pause`, unless the driver is not paced.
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
