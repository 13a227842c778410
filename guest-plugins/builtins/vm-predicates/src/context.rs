//! The inputs of one call: the guest, the hosts, and the reads that several predicates share.

use std::cell::OnceCell;

use wasched_sdk::prelude::*;

use crate::args::Args;
use crate::guest::{self, Guest};
use crate::keys;
use crate::offer::{self, Device, Offers};
use crate::residents::Residents;

/// One guest and the hosts to judge for it. Residents and devices are read on first use, at most once.
pub struct Context<'a> {
    pub args: &'a Args,
    pub pod: &'a Pod,
    pub guest: Guest,
    pub nodes: &'a Nodes<'a>,
    guests: OnceCell<Vec<Residents>>,
    device_guests: OnceCell<Vec<Residents>>,
    devices: OnceCell<Offers<Device>>,
}

impl<'a> Context<'a> {
    pub fn new(args: &'a Args, pod: &'a Pod, guest: Guest, nodes: &'a Nodes<'a>) -> Self {
        Self {
            args,
            pod,
            guest,
            nodes,
            guests: OnceCell::new(),
            device_guests: OnceCell::new(),
            devices: OnceCell::new(),
        }
    }

    /// Whether a cloud sizes the guest, so that CPU, Memory and Storage do not apply.
    pub fn is_cloud(&self) -> bool {
        self.args.cloud_hypervisors.contains(&self.guest.hypervisor)
    }

    /// Every resident guest.
    pub fn guests(&self) -> &[Residents] {
        self.guests.get_or_init(|| Residents::guests(self.nodes, |_| {}))
    }

    /// The resident guests of the pod's namespace. `narrow` adds further conditions to the query.
    pub fn namespace_guests(&self, narrow: impl Fn(&PodQuery)) -> Vec<Residents> {
        let namespace = [self.pod.namespace()];
        Residents::guests(self.nodes, |query| {
            query.in_namespaces(&namespace, None);
            narrow(query);
        })
    }

    pub fn devices(&self) -> &Offers<Device> {
        self.devices.get_or_init(|| offer::read(self.nodes))
    }

    /// For each host, the amount of a resource that its passthrough devices keep from this guest. `None` if nothing is
    /// kept on any host.
    ///
    /// Each device keeps `per_device`, less what the guests that have devices already use. `consumed` adds the use of
    /// such guests to each host's sum.
    pub fn hold(&self, per_device: i64, mut consumed: impl FnMut(&Residents, &mut [i64])) -> Option<Vec<i64>> {
        if per_device == 0 || !self.guest.devices.is_empty() {
            return None;
        }
        let set_aside = self.devices().map(|devices| per_device.saturating_mul(offer::entries(devices).len() as i64));
        if set_aside.values().iter().all(|&amount| amount == 0) {
            return None;
        }
        let mut sums = vec![0; self.nodes.len()];
        self.device_guests().iter().for_each(|guests| consumed(guests, &mut sums));
        Some(set_aside.iter().zip(sums).map(|(set_aside, consumed)| (set_aside - consumed).max(0)).collect())
    }

    /// The resident guests that ask for devices.
    fn device_guests(&self) -> &[Residents] {
        self.device_guests.get_or_init(|| {
            let asking = |guests: Residents| {
                let requests = guests.parse(keys::DEVICE_REQUESTS, guest::device_requests);
                guests.select(&requests.rows_where(|requests| requests.as_ref().is_some_and(|list| !list.is_empty())))
            };
            let annotated = Residents::guests(self.nodes, |query| query.with_annotation(keys::DEVICE_REQUESTS, true));
            annotated.into_iter().map(asking).collect()
        })
    }
}
