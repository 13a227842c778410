//! Status: the host is running, online and enabled. Tolerations do not help.

use wasched_sdk::Node;

use crate::context::Context;
use crate::hosts::{HostRejection, Hosts, Outcome};
use crate::keys::SCHEDULABLE;

pub fn check(_: &Context, hosts: &mut Hosts) {
    hosts.check_all(&[&running, &online, &enabled]);
}

fn running(host: Node) -> Outcome {
    match host.label(SCHEDULABLE) {
        None | Some("true") => Ok(()),
        Some(value) => Err(HostRejection::new(format!("{SCHEDULABLE} is not true"), || {
            format!("label {SCHEDULABLE} is {value:?}, expected \"true\"")
        })),
    }
}

fn online(host: Node) -> Outcome {
    // Whole conditions carry times, which would make every node's value distinct.
    let list = |pointer| -> Vec<Option<String>> {
        host.field(pointer).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    };
    let types = list("/status/conditions/*/type");
    let statuses = list("/status/conditions/*/status");
    let ready = types.iter().zip(&statuses).find(|(kind, _)| kind.as_deref() == Some("Ready"));
    match ready.and_then(|(_, status)| status.as_deref()).unwrap_or("absent") {
        "True" => Ok(()),
        status => Err(HostRejection::new("not Ready", || format!("condition Ready is {status}, expected True"))),
    }
}

fn enabled(host: Node) -> Outcome {
    match host.field("/spec/unschedulable") {
        Some("true") => Err(HostRejection::new("cordoned", || "spec.unschedulable is true, expected false".to_owned())),
        _ => Ok(()),
    }
}
