//! Has the pods that share a ResourceClaim write to it one after another.
//!
//! A gang's members are placed at the same moment. Their writes would nearly all conflict, and one that ran out of tries
//! would undo the whole gang.

use std::collections::VecDeque;

use foldhash::HashSet;
use wasched_cluster::Key;

use crate::action::{ClaimWrite, Request};

#[derive(Default)]
pub struct ClaimTurns {
    /// The claims of the requests that have been let through, and are not answered yet.
    being_written: HashSet<Key>,
    waiting: VecDeque<Request>,
}

impl ClaimTurns {
    /// Returns the request if it may be sent now, and otherwise keeps it.
    pub fn admit(&mut self, request: Request) -> Option<Request> {
        let Request::ReserveClaims(_, writes) = &request else { return Some(request) };
        if writes.iter().any(|write| self.being_written.contains(&write.effect.claim)) {
            self.waiting.push_back(request);
            return None;
        }
        self.being_written.extend(writes.iter().map(|write| write.effect.claim.clone()));
        Some(request)
    }

    /// These writes have ended. Returns the requests that may now be sent.
    pub fn finish(&mut self, writes: &[ClaimWrite]) -> Vec<Request> {
        for write in writes {
            self.being_written.remove(&write.effect.claim);
        }
        std::mem::take(&mut self.waiting).into_iter().filter_map(|request| self.admit(request)).collect()
    }
}
