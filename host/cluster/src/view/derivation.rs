//! Values that a policy derives within a call. Each is kept with reads of its own, which count as the call's too.

use super::View;
use crate::derived::{DerivedId, DerivedValue, KeptValue};
use crate::{Reads, Touch};

impl View<'_> {
    /// The value that is kept under `id`, if deriving it again would give the same.
    pub fn kept_value(&mut self, id: &DerivedId) -> Option<DerivedValue> {
        let cluster = self.scene.cluster;
        let reader = self.reader();
        let look_up = |place: &mut Option<KeptValue>| {
            let kept = place.as_mut().filter(|kept| self.shows_cluster_as_it_is(&kept.reads))?;
            let leaves_alone = |change| kept.reads.touch(cluster, change, |_| {}) == Touch::Nothing;
            let is_untouched = kept.reads.is_about_pod_alone()
                || cluster.changes_since(kept.tick).is_some_and(|mut changes| changes.all(leaves_alone));
            if !is_untouched || !kept.reads.period().contains(&self.scene.now) {
                *place = None;
                return None;
            }
            kept.tick = cluster.tick();
            self.reads.join(&kept.reads);
            if kept.reads.spans_residents() {
                self.continuity.moves.get_or_insert_default();
            }
            Some(kept.value.clone())
        };
        cluster.derived_values.borrow_mut().with(id, reader, || None, look_up)
    }

    /// Records the reads that follow apart from the call's, until [`end_derivation`](Self::end_derivation).
    pub fn begin_derivation(&mut self) {
        let nothing = View::new(self.scene, self.access).reads;
        self.continuity.caller_reads = Some(std::mem::replace(&mut self.reads, nothing));
    }

    /// Keeps `value`, if there is one, for as long as the reads since [`begin_derivation`](Self::begin_derivation) hold.
    pub fn end_derivation(&mut self, id: &DerivedId, value: Option<DerivedValue>) {
        let Some(caller_reads) = self.continuity.caller_reads.take() else { return };
        let reads = std::mem::replace(&mut self.reads, caller_reads);
        self.reads.join(&reads);
        let Some(value) = value.filter(|_| !reads.is_untracked() && self.shows_cluster_as_it_is(&reads)) else {
            return;
        };
        let cluster = self.scene.cluster;
        let kept = KeptValue { value, reads, tick: cluster.tick() };
        cluster.derived_values.borrow_mut().with(id, self.reader(), || None, |place| *place = Some(kept));
    }

    /// A preemption trial and a paused call both show residents of which the journal knows nothing.
    fn shows_cluster_as_it_is(&self, reads: &Reads) -> bool {
        let has_old_totals = self.continuity.moves.as_ref().is_some_and(|moves| !moves.is_empty());
        let is_trial = !self.scene.cluster.tried_residents.is_empty();
        !(has_old_totals || is_trial) || !reads.spans_residents()
    }
}
