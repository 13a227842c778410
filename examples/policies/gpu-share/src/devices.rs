//! What a pod asks of GPUs, and what each GPU has left.

use std::fmt;

use wasched_sdk::prelude::*;

/// One GPU, in thousandths.
pub const WHOLE: u16 = 1000;

/// A node's GPUs beyond this many are not used.
pub const MAX_DEVICES: usize = 64;

/// The free thousandths of each GPU of one node.
pub type Devices = [u16];

pub fn total(free: &Devices) -> i64 {
    free.iter().map(|&milli| i64::from(milli)).sum()
}

/// `milli` thousandths on each of `count` distinct GPUs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ask {
    pub count: usize,
    pub milli: u16,
}

impl Ask {
    pub const NOTHING: Self = Self { count: 0, milli: 0 };

    /// `None` for a request such as 1500, which is neither part of one GPU nor whole ones.
    pub fn new(request: i64) -> Option<Self> {
        let whole = i64::from(WHOLE);
        match request {
            ..=0 => Some(Self::NOTHING),
            part if part < whole => Some(Self { count: 1, milli: part as u16 }),
            _ if request % whole == 0 => Some(Self { count: (request / whole).try_into().ok()?, milli: WHOLE }),
            _ => None,
        }
    }

    pub fn total(self) -> i64 {
        self.count as i64 * i64::from(self.milli)
    }

    pub fn fits(self, free: &Devices) -> bool {
        free.iter().filter(|&&milli| milli >= self.milli).count() >= self.count
    }

    /// The GPUs that it fills most nearly; of equal ones, the first.
    pub fn tightest(self, free: &Devices) -> Option<Selection> {
        (0..self.count).try_fold(Selection::default(), |chosen, _| {
            let roomy = (0..free.len()).filter(|&device| free[device] >= self.milli && !chosen.has(device));
            roomy.min_by_key(|&device| free[device]).map(|device| chosen.with(device))
        })
    }

    pub fn take(self, devices: Selection, free: &mut Devices) {
        devices.iter().for_each(|device| free[device] = free[device].saturating_sub(self.milli));
    }
}

/// Some GPUs of one node. As text, their indexes with commas between them.
#[derive(Clone, Copy, Default)]
pub struct Selection(u64);

impl Selection {
    pub fn with(self, device: usize) -> Self {
        Self(self.0 | 1 << device)
    }

    fn has(self, device: usize) -> bool {
        self.0 & 1 << device != 0
    }

    fn iter(self) -> impl Iterator<Item = usize> {
        (self.0.trailing_zeros() as usize..self.end()).filter(move |&device| self.has(device))
    }

    /// One more than the highest index.
    fn end(self) -> usize {
        (u64::BITS - self.0.leading_zeros()) as usize
    }

    fn parse(text: &str) -> Option<Self> {
        let device = |index: &str| index.trim().parse().ok().filter(|&device| device < MAX_DEVICES);
        text.split(',').try_fold(Self::default(), |chosen, index| Some(chosen.with(device(index)?)))
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.iter().map(|device| device.to_string()).collect::<Vec<_>>().join(","))
    }
}

/// The GPUs of some nodes, in one allocation.
pub struct Gpus {
    /// Node `i` has the GPUs from `bounds[i]` up to `bounds[i + 1]`.
    bounds: Vec<usize>,
    free: Vec<u16>,
}

impl Gpus {
    pub fn read(nodes: &Nodes, resource: &str, annotation: &str) -> Self {
        let mut bounds = vec![0];
        for offered in nodes.allocatable(resource) {
            let count = (offered / i64::from(WHOLE)).clamp(0, MAX_DEVICES as i64) as usize;
            bounds.push(bounds[bounds.len() - 1] + count);
        }
        let mut gpus = Self { free: vec![WHOLE; bounds[nodes.len()]], bounds };

        let query = PodQuery::new(&[]);
        query.requesting(resource);
        let pods = nodes.residents(&query);
        let records = pods.annotation(annotation).map(|text| Selection::parse(text.as_deref()?));
        let mut unrecorded = Vec::new();
        for ((node, request), record) in pods.parents().into_iter().zip(pods.request(resource)).zip(records.iter()) {
            let free = gpus.free_mut(node as usize);
            match (Ask::new(request), record) {
                (Some(ask), &Some(devices))
                    if devices.0.count_ones() as usize == ask.count && devices.end() <= free.len() =>
                {
                    ask.take(devices, free);
                }
                (ask, _) => unrecorded.push((node as usize, ask)),
            }
        }
        // A pod without a usable record, such as one that is only nominated, still needs room somewhere. If it cannot
        // be accounted for, no GPU of its node is known to be free.
        for (node, ask) in unrecorded {
            let free = gpus.free_mut(node);
            match ask.and_then(|ask| Some((ask, ask.tightest(free)?))) {
                Some((ask, devices)) => ask.take(devices, free),
                None => free.fill(0),
            }
        }
        gpus
    }

    pub fn free(&self, row: usize) -> &Devices {
        &self.free[self.bounds[row]..self.bounds[row + 1]]
    }

    fn free_mut(&mut self, row: usize) -> &mut Devices {
        &mut self.free[self.bounds[row]..self.bounds[row + 1]]
    }
}
