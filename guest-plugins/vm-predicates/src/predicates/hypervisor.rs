//! Hypervisor: the host is of the guest's type. A container also runs under a kubelet, or where it is allowed.

use crate::case::Case;
use crate::guest::KVM;
use crate::hosts::{Cure, Hosts};
use crate::{keys, values};

pub fn check(case: &Case, hosts: &mut Hosts) {
    let (nodes, wanted) = (case.nodes, case.guest.hypervisor.as_str());
    let is_container = wanted == "container";
    let labels = nodes.label(keys::HYPERVISOR);
    hosts.fail_malformed(keys::HYPERVISOR, &labels.map(|text| text.as_deref().map(values::word).transpose()));

    let has_kvm = |row: usize| labels.get(row).is_none() && nodes.allocatable(keys::KVM_DEVICE)[row] > 0;
    let mut others = labels
        .rows_where(|kind| !kind.as_deref().is_some_and(|kind| kind == wanted || (is_container && kind == "kubelet")));
    if wanted == KVM {
        others.retain(|&row| !has_kvm(row as usize));
    }
    if is_container {
        let allowed = nodes.label(keys::ALLOW_CONTAINERS).map(|text| text.as_deref().map_or(Ok(false), values::flag));
        hosts.fail_malformed(keys::ALLOW_CONTAINERS, &allowed);
        others.retain(|&row| *allowed.get(row as usize) != Ok(true));
    }
    hosts.fail(others, "another host type", Cure::Never, |row| {
        let kind = labels.text(row).unwrap_or(if has_kvm(row) { KVM } else { "none" });
        format!("host type is {kind}, wanted {wanted}")
    });
}
