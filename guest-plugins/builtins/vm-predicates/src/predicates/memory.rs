//! Memory: the guest's memory fits the host's, which is not overcommitted unless the host says so.

use super::sizing::{self, Dimension};
use crate::context::Context;
use crate::hosts::Hosts;
use crate::keys;
use crate::values::{self, Ratio};

const MEMORY: Dimension = Dimension {
    resource: "memory",
    size_key: keys::MEMORY,
    parse: values::bytes,
    overcommit_key: keys::MEMORY_OVERCOMMIT,
    default_overcommit: Ratio::whole(1),
    to_size: |bytes| bytes,
    show: values::show_bytes,
    reason: "too little free memory",
};

pub fn check(context: &Context, hosts: &mut Hosts) {
    sizing::check(&MEMORY, context.guest.memory, context.args.hold_per_device.memory.0, context, hosts);
}
