//! Leader election on a Lease.
//!
//! Every write is conditional on the version read, and no clock is compared with another machine's. A standby takes a
//! lease that it has seen unchanged for its whole duration. The holder's right to write ends two thirds of a duration
//! after it *sent* its last successful renewal, which leaves a third for requests that are under way to end.
//!
//! With the default of 15 s, the leader renews and the others look every 2 s. The leader stops writing after 10 s, even
//! if it was frozen meanwhile. A standby takes over after 15 s, and schedules once its watches have caught up.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use crate::api::{Api, ApiError, now_as_micro_time, parse};
use crate::monitor::Monitor;

const DENIAL_HINT: &str = "; choose another --lease-namespace, or run a lone replica with --leader-elect=false";

/// The Lease that replicas compete for.
#[derive(Clone, Debug)]
pub struct Lease {
    /// The Lease's namespace.
    pub namespace: String,
    /// The Lease's name.
    pub name: String,
    /// How long standbys wait for a leader that has stopped renewing.
    pub seconds: u32,
}

/// The right to write to the cluster, until a deadline that renewals extend. A guard that has lapsed never holds again.
#[derive(Clone, Debug)]
pub struct LeaseGuard(Option<Arc<Mutex<Instant>>>);

impl LeaseGuard {
    pub const WITHOUT_LEASE: Self = Self(None);

    fn until(end: Instant) -> Self {
        Self(Some(Arc::new(Mutex::new(end))))
    }

    pub fn can_lapse(&self) -> bool {
        self.0.is_some()
    }

    pub fn holds(&self) -> bool {
        self.0.as_ref().is_none_or(|end| Instant::now() < *end.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Moves the deadline, unless it has passed already.
    fn move_end(&self, new: Instant) {
        if let Some(mut end) = self.0.as_ref().map(|end| end.lock().unwrap_or_else(PoisonError::into_inner))
            && Instant::now() < *end
        {
            *end = new;
        }
    }
}

pub struct LeaderElector {
    api: Api,
    lease: Lease,
    identity: String,
    /// Publishes the guard while this replica leads.
    guards: watch::Sender<Option<LeaseGuard>>,
    /// The Lease as it was last seen, and when its spec was first seen in that state.
    seen: Option<(Value, Instant)>,
    /// A write of ours that got no clear answer may have taken the lease, although no guard was issued for it.
    may_have_won: bool,
}

impl LeaderElector {
    pub fn new(api: Api, lease: Lease, identity: String, guards: watch::Sender<Option<LeaseGuard>>) -> Self {
        Self { api, lease, identity, guards, seen: None, may_have_won: false }
    }

    /// Competes for the lease until `resign` fires, and then releases it. If the sender is dropped instead, the lease
    /// is left to expire.
    pub async fn run(mut self, monitor: Monitor, resign: oneshot::Receiver<()>) {
        let duration = Duration::from_secs(self.lease.seconds.into());
        let election = async {
            let mut last_failure = None;
            loop {
                // For kube-scheduler's default duration of 15 s, this gives its retry period of 2 s.
                let next = tokio::time::sleep(duration * 2 / 15);
                let round = tokio::time::timeout(duration / 3, self.round(duration * 2 / 3)).await;
                let failure = round.unwrap_or_else(|elapsed| Err(ApiError::unanswered(&elapsed))).err();
                let denial = failure.as_ref().filter(|error| matches!(error.code, Some(403 | 404)));
                let hint = if denial.is_some() { DENIAL_HINT } else { "" };
                if let Some(error) = failure.as_ref().filter(|error| last_failure != Some(error.code)) {
                    tracing::warn!(lease = self.lease.name, %error, "cannot take or renew the lease; trying again{hint}");
                }
                monitor.set_lease_problem(denial.map(|error| format!("cannot take the lease: {error}{hint}")));
                last_failure = failure.map(|error| error.code);
                next.await;
            }
        };
        let is_resigning = tokio::select! { answer = resign => answer.is_ok(), never = election => never };
        self.release_guard();
        if is_resigning && let Err(error) = self.release().await {
            tracing::warn!(lease = self.lease.name, %error, "cannot give up the lease; it will expire");
        }
    }

    /// Reads the Lease, and acquires or renews it if possible. A successful write gives the right to write for `term`.
    async fn round(&mut self, term: Duration) -> Result<(), ApiError> {
        let lease = self.read().await?;
        let guard = self.guards.borrow().clone().filter(LeaseGuard::holds);
        let is_ours = lease.as_ref().is_some_and(|lease| self.is_holder(lease));
        // If the Lease has been deleted, its holder creates it again. The other replicas wait for its duration first.
        let guard = guard.filter(|_| is_ours || lease.is_none());
        if guard.is_none() {
            self.release_guard();
            if !(self.is_free() || is_ours && self.may_have_won) {
                return Ok(());
            }
            self.may_have_won = true;
        }
        let sent = Instant::now();
        match self.acquire_or_renew(lease, guard.is_some()).await {
            Err(error) if error.code == Some(409) => return Ok(()),
            written => self.seen = Some((written?, Instant::now())),
        }
        self.may_have_won = false;
        match guard {
            Some(guard) => guard.move_end(sent + term),
            None => drop(self.guards.send_replace(Some(LeaseGuard::until(sent + term)))),
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Value>, ApiError> {
        let lease: Value = match self.api.get(&self.path()).await {
            Err(error) if error.code == Some(404) => return Ok(None),
            answer => Value::Object(parse(&answer?)?),
        };
        if self.seen.as_ref().is_none_or(|(seen, _)| seen["spec"] != lease["spec"]) {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        Ok(Some(lease))
    }

    /// Whether the lease has no holder, or has expired. A replica also waits out its own lapsed lease, so that its
    /// earlier requests have time to end.
    fn is_free(&self) -> bool {
        self.seen.as_ref().is_none_or(|(lease, since)| {
            let seconds = lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(self.lease.seconds.into());
            lease["spec"]["holderIdentity"].as_str().is_none_or(str::is_empty) || since.elapsed().as_secs() >= seconds
        })
    }

    async fn acquire_or_renew(&self, lease: Option<Value>, is_renewal: bool) -> Result<Value, ApiError> {
        let exists = lease.is_some();
        let now = now_as_micro_time();
        let mut lease = lease.unwrap_or_else(|| json!({"metadata": {"name": self.lease.name}}));
        let is_transition = exists && !self.is_holder(&lease);
        let old = lease["spec"].take();
        lease["spec"] = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.lease.seconds,
            "acquireTime": old["acquireTime"].as_str().filter(|_| is_renewal).unwrap_or(&now),
            "renewTime": now,
            "leaseTransitions": old["leaseTransitions"].as_u64().unwrap_or(0) + u64::from(is_transition),
        });
        match exists {
            true => parse(&self.api.put(&self.path(), &lease).await?),
            false => parse(&self.api.post(&self.collection(), &lease).await?),
        }
    }

    async fn release(&mut self) -> Result<(), ApiError> {
        // A renewal that was cut short may land between the read and the write.
        for _ in 0..2 {
            let Some(mut lease) = self.read().await?.filter(|lease| self.is_holder(lease)) else { break };
            lease["spec"]["holderIdentity"] = "".into();
            match self.api.put(&self.path(), &lease).await {
                Err(error) if error.is_stale() => {}
                answer => return answer.map(drop),
            }
        }
        Ok(())
    }

    fn release_guard(&self) {
        self.guards.send_if_modified(|held| held.take().map(|guard| guard.move_end(Instant::now())).is_some());
    }

    fn is_holder(&self, lease: &Value) -> bool {
        lease["spec"]["holderIdentity"] == self.identity
    }

    fn collection(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.lease.namespace)
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.lease.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_that_is_answered_too_late_does_not_revive_a_guard() {
        let now = Instant::now();
        let hour = Duration::from_secs(3600);
        for (end, holds) in [(now + hour, true), (now, false)] {
            let guard = LeaseGuard::until(end);
            guard.move_end(now + 2 * hour);
            assert_eq!(guard.holds(), holds);
        }
    }
}
