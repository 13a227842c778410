//! Makes the pods that share a ResourceClaim write to it one after another.
//!
//! A gang's members are placed at the same moment. Their writes would nearly all conflict, and a member that ran out of
//! tries would undo the whole gang.

use std::collections::VecDeque;

use foldhash::HashSet;
use wasched_cluster::Key;

use crate::action::{ClaimWrite, Request};

#[derive(Default)]
pub struct ClaimTurns {
    /// The claims of the requests that are admitted and not yet answered.
    being_written: HashSet<Key>,
    waiting: VecDeque<Request>,
}

impl ClaimTurns {
    /// Returns the request if it may be sent now. Otherwise it waits for a later [`finish`](Self::finish).
    pub fn admit(&mut self, request: Request) -> Option<Request> {
        let Request::ReserveClaims(_, writes) = &request else { return Some(request) };
        if writes.iter().any(|write| self.being_written.contains(&write.effect.claim)) {
            self.waiting.push_back(request);
            return None;
        }
        self.being_written.extend(writes.iter().map(|write| write.effect.claim.clone()));
        Some(request)
    }

    /// Frees the claims of writes that have ended. Returns the waiting requests that may now be sent.
    pub fn finish(&mut self, writes: &[ClaimWrite]) -> Vec<Request> {
        for write in writes {
            self.being_written.remove(&write.effect.claim);
        }
        std::mem::take(&mut self.waiting).into_iter().filter_map(|request| self.admit(request)).collect()
    }
}
