//! A worker's client for the scheduler, through which the guest's imported functions run.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::FailureKind;
use crate::job::Ending;
use crate::protocol::{self, Delivery, FromWorker, MAX_POSTED_BYTES, MAX_REQUESTS, Reply, Request, Served};

/// The limit on one call's cached answers. Beyond it, further answers are requested every time.
const MAX_REMEMBERED_BYTES: usize = 1 << 20;

pub struct SchedulerClient {
    pub channel: File,
    /// The requests that go out with the next message.
    posted: Vec<Request>,
    posted_bytes: usize,
    /// The answers to this call's `Remembered` requests, by function and arguments.
    remembered: HashMap<(&'static str, Vec<u8>), Remembered>,
    remembered_bytes: usize,
}

struct Remembered {
    /// The fuel that the request cost.
    cost: u64,
    answer: Vec<u8>,
}

impl SchedulerClient {
    pub fn new(channel: File) -> Self {
        Self { channel, posted: Vec::new(), posted_bytes: 0, remembered: HashMap::new(), remembered_bytes: 0 }
    }

    /// Asks the scheduler to run an imported function, and subtracts the cost from `fuel`.
    ///
    /// If the fuel may not suffice, the request is always sent and awaited, so that only the scheduler writes the
    /// failure's message.
    pub fn request<R: DeserializeOwned>(
        &mut self,
        function: &'static str,
        delivery: Delivery,
        fuel: &mut u64,
        price: usize,
        arguments: &impl Serialize,
    ) -> Result<R, FailureKind> {
        let key = (function, protocol::encode(arguments));
        if let Some(Remembered { cost, answer }) = self.remembered.get(&key).filter(|known| known.cost <= *fuel) {
            *fuel -= cost;
            return protocol::decode(answer);
        }
        self.posted_bytes += key.1.len();
        self.posted.push(Request { function: function.to_owned(), fuel: *fuel, arguments: key.1.clone() });
        let has_room = self.posted.len() < MAX_REQUESTS && self.posted_bytes < MAX_POSTED_BYTES;
        if !delivery.is_awaited() && has_room && price as u64 <= *fuel {
            *fuel -= price as u64;
            return protocol::decode(&[]);
        }
        let Served { fuel_left, answer } = self.exchange()?;
        let cost = std::mem::replace(fuel, fuel_left).saturating_sub(fuel_left);
        let value = protocol::decode(&answer);
        if delivery == Delivery::Remembered && self.remembered_bytes < MAX_REMEMBERED_BYTES {
            self.remembered_bytes += 128 + key.1.len() + answer.len();
            self.remembered.insert(key, Remembered { cost, answer });
        }
        value
    }

    /// Clears the cached answers, so that the following reads reach the scheduler, which records a derivation's reads
    /// separately from its caller's.
    pub fn forget_answers(&mut self) {
        self.remembered.clear();
        self.remembered_bytes = 0;
    }

    /// Reports the end of a call to the scheduler, and clears the call's state.
    pub fn end_call(&mut self, ending: Ending) -> io::Result<()> {
        self.forget_answers();
        let message = FromWorker::Ended(self.take_posted(), ending);
        protocol::send(&mut self.channel, &message)
    }

    fn exchange(&mut self) -> Reply {
        let message = FromWorker::Requests(self.take_posted());
        let sent = protocol::send(&mut self.channel, &message);
        let reply = sent.and_then(|()| protocol::receive(&mut self.channel, usize::MAX));
        protocol::decode(&reply.map_err(|error| FailureKind::Host(error.to_string()))?)?
    }

    fn take_posted(&mut self) -> Vec<Request> {
        self.posted_bytes = 0;
        std::mem::take(&mut self.posted)
    }
}
