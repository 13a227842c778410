//! Keeps a value for each topology domain, such as a count of pods for each zone.
//!
//! Domains are identified by number and not by the label's value, since `kubernetes.io/hostname` would cost a string
//! for each node. A *position* is a node's row in [`Nodes::all`].

use wasched_sdk::prelude::*;

/// The domain number that [`Nodes::domains`] gives to nodes that lack the label.
const UNLABELLED: usize = 0;

/// A value for each domain of one topology key, and one more for the nodes that lack the label.
pub struct ByDomain<'a, T> {
    /// For each position, the number of its domain.
    domains: &'a [u32],
    values: Vec<T>,
}

impl<'a, T: Copy> ByDomain<'a, T> {
    /// Gives every domain of `key` the same value. `all` must be the whole cluster.
    pub fn new(all: &'a Nodes<'a>, key: &str, value: T) -> Self {
        Self::numbered(all.domains(key), value)
    }

    fn numbered(domains: &'a [u32], value: T) -> Self {
        let greatest = domains.iter().fold(0, |greatest, &domain| domain.max(greatest));
        Self { domains, values: vec![value; greatest as usize + 1] }
    }

    /// The value of a node's domain.
    pub fn of(&self, node: Node) -> T {
        self.at(node.position())
    }

    /// The value of each node's domain, in order.
    #[inline]
    pub fn of_each(&self, nodes: &Nodes) -> impl ExactSizeIterator<Item = T> {
        self.at_each(nodes.positions())
    }

    /// The value of the domain of the node at each position.
    #[inline]
    pub fn at_each(&self, positions: &[u32]) -> impl ExactSizeIterator<Item = T> {
        let domains = self.domains;
        let values = self.values.as_slice();
        positions.iter().map(move |&position| values[domains[position as usize] as usize])
    }

    /// The value of the domain of the node at a position.
    #[inline]
    pub fn at(&self, position: usize) -> T {
        self.values[self.domains[position] as usize]
    }

    /// As [`at`](Self::at), but mutable.
    #[inline]
    pub fn at_mut(&mut self, position: usize) -> &mut T {
        &mut self.values[self.domains[position] as usize]
    }

    /// Whether the node at a position has the label.
    #[inline]
    pub fn is_labelled(&self, position: usize) -> bool {
        self.domains[position] as usize != UNLABELLED
    }

    /// The value of each domain, without that of the nodes that lack the label.
    pub fn labelled(&self) -> &[T] {
        &self.values[UNLABELLED + 1..]
    }

    /// The value of the nodes that lack the label.
    pub fn unlabelled(&self) -> T {
        self.values[UNLABELLED]
    }

    /// Gives the nodes that lack the label this value.
    #[must_use]
    pub fn with_unlabelled(mut self, value: T) -> Self {
        self.values[UNLABELLED] = value;
        self
    }

    /// The same domains, each with its value converted.
    #[inline]
    pub fn map<U>(&self, convert: impl Fn(T) -> U) -> ByDomain<'a, U> {
        ByDomain { domains: self.domains, values: self.values.iter().copied().map(convert).collect() }
    }
}

impl ByDomain<'_, bool> {
    /// Sets to true the domain of each node whose entry in `mask` is true. `mask` is indexed by position.
    pub fn mark(&mut self, mask: &[bool]) {
        let unlabelled = self.unlabelled();
        for (&domain, &is_marked) in self.domains.iter().zip(mask) {
            // To avoid a branch, unmarked nodes write to the `UNLABELLED` entry, which is restored afterwards.
            self.values[(domain * u32::from(is_marked)) as usize] = true;
        }
        self.values[UNLABELLED] = unlabelled;
    }
}

/// Whether any of these nodes lacks the label.
pub fn any_unlabelled(nodes: &Nodes, key: &str) -> bool {
    // Unlike `contains`, a fold is vectorized.
    nodes.domains(key).iter().fold(1, |least, &domain| domain.min(least)) as usize == UNLABELLED
}

/// Whether every node has the label, with a value that no other node has.
pub fn are_single_nodes(nodes: &Nodes, key: &str) -> bool {
    // Domains are numbered from 1 in order of first appearance.
    let domains = nodes.domains(key);
    domains.last().is_some_and(|&last| last as usize == domains.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two nodes in one zone, one without a zone, and one in another.
    const ZONES: [u32; 4] = [1, 0, 1, 2];

    #[test]
    fn nodes_of_a_domain_share_its_value_and_those_without_the_label_share_another() {
        let mut totals = ByDomain::numbered(&ZONES, 0);
        for (position, count) in [1, 10, 100, 1000].into_iter().enumerate() {
            *totals.at_mut(position) += count;
        }
        assert_eq!(totals.labelled(), [101, 1000]);
        assert_eq!(Vec::from_iter(totals.at_each(&[3, 2, 1])), [1000, 101, 10]);
        assert_eq!(totals.with_unlabelled(0).at(1), 0);
    }

    #[test]
    fn one_marked_node_marks_its_domain() {
        let mut marked = ByDomain::numbered(&ZONES, false);
        marked.mark(&[true, true, false, false]);
        assert_eq!(marked.labelled(), [true, false]);
        assert!(!marked.unlabelled());
    }
}
