//! Hypervisor: the host is of the guest's type. A container also runs under a kubelet, or where it is allowed.

use crate::context::Context;
use crate::guest::KVM;
use crate::hosts::{HostRejection, Hosts, parsed_label};
use crate::{keys, values};

pub fn check(context: &Context, hosts: &mut Hosts) {
    let wanted = context.guest.hypervisor.as_str();
    hosts.check(&|host| {
        let kind = parsed_label(host, keys::HYPERVISOR, values::word)?;
        let has_kvm = || host.allocatable(keys::KVM_DEVICE) > 0;
        let mut fits = kind.as_deref().map_or_else(|| wanted == KVM && has_kvm(), |kind| kind == wanted);
        if wanted == "container" {
            fits |= kind.as_deref() == Some("kubelet");
            fits |= parsed_label(host, keys::ALLOW_CONTAINERS, values::flag)? == Some(true);
        }
        if fits {
            return Ok(());
        }
        Err(HostRejection::new("another host type", || {
            let kind = kind.as_deref().unwrap_or_else(|| if has_kvm() { KVM } else { "none" });
            format!("host type is {kind}, wanted {wanted}")
        }))
    });
}
