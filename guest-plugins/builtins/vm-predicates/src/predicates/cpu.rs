//! CPU: the guest's vCPUs fit the host's overcommitted cores.

use super::sizing::{self, Dimension};
use crate::context::Context;
use crate::hosts::Hosts;
use crate::keys;
use crate::values::{self, Ratio};

const CPU: Dimension = Dimension {
    resource: "cpu",
    size_key: keys::VCPUS,
    parse: values::count,
    overcommit_key: keys::CPU_OVERCOMMIT,
    default_overcommit: Ratio::whole(8),
    to_size: |millicores| millicores / 1000,
    show: |vcpus| vcpus.to_string(),
    reason: "too few free vCPUs",
};

pub fn check(context: &Context, hosts: &mut Hosts) {
    sizing::check(&CPU, context.guest.vcpus, context.args.hold_per_device.vcpus.into(), context, hosts);
}
