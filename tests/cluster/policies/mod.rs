//! Policies that come and go while the scheduler runs, where they come from, and what a tenant's may do.

mod artifacts;
mod built_in;
mod candidates;
mod directory;
mod explaining;
mod failures;
mod freshness;
mod holding;
mod keyless;
mod last_good;
mod logins;
mod parts;
mod refusals;
mod reloading;
mod rollout;
mod servers;
mod sources;
mod swapping;
mod tenants;
mod trials;
#[cfg(target_os = "linux")]
mod workers;

use std::sync::atomic::{AtomicU32, Ordering};

use wasched_sandbox::digest;

use crate::guests::PUPPET;
use crate::support::*;

/// The annotation that says which policies placed a pod.
const PLACED_BY: &str = "wasched.io/policies";

/// A control plane with the namespaces `shop` and `bank`, and the nodes `hdd` and `ssd`, which have that as `disk`.
fn two_disks() -> Option<Plane> {
    let plane = Plane::start()?;
    for (team, disk) in [("shop", "hdd"), ("bank", "ssd")] {
        plane.api.create(namespace(team));
        plane.api.create(node(disk, 4).labelled("disk", disk));
    }
    Some(plane)
}

/// The puppet's arguments for rejecting every node with another disk.
fn require(disk: &str) -> Value {
    json!({"filter": {"require": ["disk", disk]}})
}

/// The puppet. Each edition behaves alike and has its own digest.
fn puppet(edition: u8) -> Vec<u8> {
    let custom_section = [0, 3, 1, b'e', edition];
    [&std::fs::read(&*PUPPET).unwrap()[..], &custom_section].concat()
}

/// `NAMESPACE/NAME` is a tenant's.
fn kind_of(policy: &str) -> &'static str {
    if policy.contains('/') { "SchedulingPolicy" } else { "ClusterSchedulingPolicy" }
}

fn policy(name: &str, source: &str, args: Value) -> Value {
    object(kind_of(name), name).with(json!({"spec": {"source": source, "args": args}}))
}

/// Limits a policy to the pods that [`Policies::pod_of`] makes for this case.
fn only(case: &str) -> Value {
    json!({"spec": {"podSelector": {"matchLabels": {"case": case}}}})
}

trait Policies {
    /// Waits until the status gives this reason for the spec as it stands, and returns the status.
    fn wait_for_reason(&self, policy: &str, reason: &str) -> Value;

    /// Waits until the spec as it stands is refused, and checks what the message says.
    #[track_caller]
    fn assert_refused(&self, policy: &str, reason: &str, part: &str) -> Value {
        let status = self.wait_for_reason(policy, reason);
        assert_eq!(status["conditions"][0]["status"], "False");
        assert_contains(status["conditions"][0]["message"].as_str().unwrap(), part);
        status
    }

    /// Creates a policy or replaces its spec, and returns its name.
    fn declare(&self, policy: Value) -> String;

    /// Declares a policy, and waits until it is in force.
    #[track_caller]
    fn enforce(&self, policy: Value) -> Value {
        self.wait_for_reason(&self.declare(policy), "Loaded")
    }

    /// Creates a pod that asks for nothing and has the label `case`, and returns its name.
    fn pod_of(&self, namespace: &str, case: &str) -> String;

    /// The node that a new pod gets.
    fn place(&self, namespace: &str, case: &str) -> String;
}

impl Policies for Api {
    #[track_caller]
    fn wait_for_reason(&self, policy: &str, reason: &str) -> Value {
        let is_wanted = |found: &Value| {
            let status = &found["status"];
            status["observedGeneration"] == found["metadata"]["generation"]
                && status["conditions"][0]["reason"] == reason
        };
        self.wait_for(kind_of(policy), policy, is_wanted)["status"].take()
    }

    #[track_caller]
    fn declare(&self, mut policy: Value) -> String {
        let parts = ["namespace", "name"].map(|part| policy["metadata"][part].as_str());
        let name = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
        eventually("the policy to be written", || match self.try_get(kind_of(&name), &name) {
            Some(present) => {
                policy["metadata"] = present["metadata"].clone();
                self.request("PUT", &Api::path(kind_of(&name), &name), Some(&policy))
            }
            None => self.try_create(&policy),
        });
        name
    }

    fn pod_of(&self, namespace: &str, case: &str) -> String {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("{namespace}/{case}-{}", MADE.fetch_add(1, Ordering::Relaxed));
        self.create(pod(&name, "0").labelled("case", case));
        name
    }

    #[track_caller]
    fn place(&self, namespace: &str, case: &str) -> String {
        self.wait_until_bound(&self.pod_of(namespace, case))
    }
}

/// Checks that several new pods all go to one node, which chance alone would seldom bring about.
#[track_caller]
fn assert_placed_on(api: &Api, namespace: &str, case: &str, node: &str) {
    let pods = [(); 6].map(|()| api.pod_of(namespace, case));
    assert_eq!(pods.map(|pod| api.wait_until_bound(&pod)), [node; 6]);
}

/// Starts a scheduler as a new pod would: no last good version is on its disk. Compiled code is, to save time.
fn in_new_pod(command: std::process::Command, plane: &Plane) -> Wasched {
    let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache/wasched/compiled/last-good");
    let forget = |owner: &str| {
        let identity = digest(format!("{}/ {owner}", plane.api.url).as_bytes()).replace(':', "-");
        std::fs::remove_dir_all(cache.join(identity)).is_ok()
    };
    let were_on_disk = ["run wasched", "extender"].map(forget);
    assert!(were_on_disk.contains(&true), "the earlier scheduler's last good versions are not in {cache:?}");
    Wasched::start(command).ready()
}

/// The command for a scheduler with these `--policy-settings`.
fn scheduler(plane: &Plane, settings: Value) -> std::process::Command {
    let mut command = Wasched::command("run", &plane.kubeconfig(), &[]);
    command.arg("--policy-settings").arg(plane.write(settings.to_string()));
    command
}
