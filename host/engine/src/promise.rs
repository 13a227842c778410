//! Holds a plugin to its promise of independent rows.
//!
//! An answer that is pieced together from several calls, or that serves another batch than it was made for, is right
//! only if the promise is true. A sample of such answers is compared with a whole call. After one difference, nothing
//! that this version of the policy answers is reused.

use std::sync::Arc;

use wasched_cluster::Trial;

use crate::answer::Answer;
use crate::cycle::Cycle;
use crate::reuse::Asked;
use crate::rows::Rows;
use crate::{BrokenPromise, PolicyFailure};

/// Most false promises show in the first few answers, so each of those is checked.
const ALWAYS_CHECKED: u64 = 8;
/// A whole call takes five to ten times as long as one about a changed row, so this adds about a tenth to those.
const CHECK_INTERVAL: u64 = 64;

impl Cycle<'_> {
    /// Returns `pieced`, or the answer of a whole call if it was among the sample and turned out wrong.
    pub fn check_promise<A: Answer>(
        &mut self,
        runner: usize,
        pieced: Asked<A>,
        rows: &Rows,
        capacity: Option<&[u32]>,
    ) -> Result<Asked<A>, PolicyFailure> {
        let count = &mut self.runners[runner].pieced_answers[A::HOOK as usize];
        *count += 1;
        if *count > ALWAYS_CHECKED && !count.is_multiple_of(CHECK_INTERVAL) {
            return Ok(pieced);
        }
        let batch = rows.list(self.cluster);
        let called = self.call::<A>(runner, &Trial::default(), batch, capacity)?;
        self.runners[runner].stats[A::HOOK as usize].checking_calls += 1;
        let whole = A::new(called.answer, batch, self.cluster.node_count());
        if whole.agrees_with(&pieced.answer, batch) {
            return Ok(pieced);
        }
        self.runners[runner].stop_reusing();
        self.broken_promises.push(BrokenPromise { policy: self.policy(runner).clone(), hook: A::HOOK });
        Ok(Asked { answer: Arc::new(whole), reads: Arc::new(called.reads), independent: false })
    }
}
