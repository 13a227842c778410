//! Nest: a guest that runs virtual machines itself needs a host that passes on its virtualization extensions.

use crate::case::Case;
use crate::hosts::{Failure, Hosts, parsed_label};
use crate::{keys, values};

const LABELS: [&str; 3] = [keys::VMX, keys::SVM, keys::NESTED];

pub fn check(case: &Case, hosts: &mut Hosts) {
    if !case.guest.nested {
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
        Err(Failure::new("no nested virtualization", || format!("none of {} is \"true\"", LABELS.join(", "))))
    });
}
