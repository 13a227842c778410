//! The cache of values that policies derive. Each value is stored with the reads that produced it, and those count as
//! reads of every call that uses the value.

use super::View;
use crate::derived::{CachedValue, DerivedId, DerivedValue};
use crate::{Reads, Touch};

impl View<'_> {
    /// The value that is cached under `id`, if deriving it again would give the same result.
    pub fn cached_value(&mut self, id: &DerivedId) -> Option<DerivedValue> {
        let cluster = self.scene.cluster;
        let cache_user = self.cache_user();
        let look_up = |place: &mut Option<CachedValue>| {
            let cached = place.as_mut().filter(|cached| self.matches_journal(&cached.reads))?;
            let is_unrelated = |change| cached.reads.touch(cluster, change, |_| {}) == Touch::Nothing;
            let is_untouched = cached.reads.is_about_pod_alone()
                || cluster.changes_since(cached.tick).is_some_and(|mut changes| changes.all(is_unrelated));
            if !is_untouched || !cached.reads.period().contains(&self.scene.now) {
                *place = None;
                return None;
            }
            cached.tick = cluster.tick();
            self.reads.join(&cached.reads);
            if cached.reads.spans_residents() {
                self.pause_state.moves.get_or_insert_default();
            }
            Some(cached.value.clone())
        };
        cluster.derived_values.borrow_mut().with(id, cache_user, || None, look_up)
    }

    /// Records the following reads separately from the call's, until [`end_derivation`](Self::end_derivation).
    pub fn begin_derivation(&mut self) {
        let nothing = View::new(self.scene, self.access).reads;
        self.pause_state.caller_reads = Some(std::mem::replace(&mut self.reads, nothing));
    }

    /// Caches `value`, if there is one, until a change touches the reads made since
    /// [`begin_derivation`](Self::begin_derivation).
    pub fn end_derivation(&mut self, id: &DerivedId, value: Option<DerivedValue>) {
        let Some(caller_reads) = self.pause_state.caller_reads.take() else { return };
        let reads = std::mem::replace(&mut self.reads, caller_reads);
        self.reads.join(&reads);
        let Some(value) = value.filter(|_| !reads.is_untracked() && self.matches_journal(&reads)) else {
            return;
        };
        let cluster = self.scene.cluster;
        let cached = CachedValue { value, reads, tick: cluster.tick() };
        cluster.derived_values.borrow_mut().with(id, self.cache_user(), || None, |place| *place = Some(cached));
    }

    /// Whether this view answers `reads` as the cluster itself would. In a preemption trial or a paused call it can
    /// show residents that differ from the journal's, and values that depend on those must not be cached or reused.
    fn matches_journal(&self, reads: &Reads) -> bool {
        let has_old_totals = self.pause_state.moves.as_ref().is_some_and(|moves| !moves.is_empty());
        let is_trial = !self.scene.cluster.trial_residents.is_empty();
        !(has_old_totals || is_trial) || !reads.spans_residents()
    }
}
