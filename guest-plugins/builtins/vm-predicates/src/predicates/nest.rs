//! Nest: a guest that runs virtual machines itself needs a host that passes on its virtualization extensions.

use crate::context::Context;
use crate::hosts::{HostRejection, Hosts, parsed_label};
use crate::{keys, values};

const LABELS: [&str; 3] = [keys::VMX, keys::SVM, keys::NESTED];

pub fn check(context: &Context, hosts: &mut Hosts) {
    if !context.guest.nested {
        return;
    }
    hosts.check(&|host| {
        let mut can_nest = false;
        for key in LABELS {
            can_nest |= parsed_label(host, key, values::flag)? == Some(true);
        }
        if can_nest {
            return Ok(());
        }
        Err(HostRejection::new("no nested virtualization", || format!("none of {} is \"true\"", LABELS.join(", "))))
    });
}
