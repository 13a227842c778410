//! The arguments and answers of reads, as a trace shows them.

use wasmtime::component::Resource;

use super::bindings::{cluster, describer_types, grouper_types, predicate_types, proposer_types, reserver_types, wit};
use crate::holdings::Holdings;
use crate::text::brief;

/// A longer list is shown by its start.
const MAX_ITEMS: usize = 8;

/// An argument or an answer of an imported function.
pub trait Shown {
    /// Printable, and of bounded length.
    fn shown(&self, held: &Holdings) -> String;

    /// A handle is left out among arguments: the reads before it show what it stands for.
    fn shown_as_argument(&self, held: &Holdings) -> Option<String> {
        Some(self.shown(held))
    }

    /// Its first text, which tells one read of a function from another.
    fn subject(&self) -> Option<&str> {
        None
    }
}

macro_rules! by_debug {
    ($($type:ty),*) => {
        $(impl Shown for $type {
            fn shown(&self, _: &Holdings) -> String {
                brief(&format!("{self:?}"))
            }
        })*
    };
}
by_debug!(bool, u8, i32, u32, i64, wit::Claim, wit::Group, wit::Owner, wit::Taint, wit::Toleration);
by_debug!(wit::NodeSelectorTerm, wit::PreferredNodeTerm, wit::ResourceClaim);

impl Shown for wit::AffinityKind {
    fn shown(&self, _: &Holdings) -> String {
        let name = match self {
            Self::RequiredAffinity => "required-affinity",
            Self::RequiredAntiAffinity => "required-anti-affinity",
            Self::PreferredAffinity => "preferred-affinity",
            Self::PreferredAntiAffinity => "preferred-anti-affinity",
        };
        name.into()
    }
}

macro_rules! tuple {
    ($($member:ident $index:tt),*) => {
        impl<$($member: Shown),*> Shown for ($($member,)*) {
            fn shown(&self, held: &Holdings) -> String {
                format!("({})", self.shown_as_argument(held).unwrap_or_default())
            }

            fn shown_as_argument(&self, held: &Holdings) -> Option<String> {
                let members = [$(self.$index.shown_as_argument(held)),*];
                Some(members.into_iter().flatten().collect::<Vec<_>>().join(", "))
            }

            fn subject(&self) -> Option<&str> {
                None$(.or(self.$index.subject()))*
            }
        }
    };
}
tuple!(A 0);
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);

impl Shown for () {
    fn shown(&self, _: &Holdings) -> String {
        "done".into()
    }

    fn shown_as_argument(&self, _: &Holdings) -> Option<String> {
        None
    }
}

impl Shown for String {
    fn shown(&self, _: &Holdings) -> String {
        // JSON would be unreadable with its quotes escaped.
        if self.starts_with(['{', '[', '"']) { brief(self) } else { format!("\"{}\"", brief(self)) }
    }

    fn subject(&self) -> Option<&str> {
        Some(self)
    }
}

impl<T: Shown> Shown for Option<T> {
    fn shown(&self, held: &Holdings) -> String {
        self.as_ref().map_or("absent".into(), |value| value.shown(held))
    }
}

impl<T: Shown> Shown for Vec<T> {
    fn shown(&self, held: &Holdings) -> String {
        format!("[{}]", listed(self.iter().map(|item| item.shown(held))))
    }
}

impl Shown for wit::ObjectName {
    fn shown(&self, _: &Holdings) -> String {
        brief(&if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) })
    }
}

impl Shown for wit::Requirement {
    fn shown(&self, held: &Holdings) -> String {
        format!("{} {} {}", brief(&self.key), brief(&self.operator), self.values.shown(held))
    }
}

impl Shown for wit::TextColumn {
    fn shown(&self, held: &Holdings) -> String {
        column(&self.values, &self.index, held)
    }
}

impl Shown for wit::TaintColumn {
    fn shown(&self, held: &Holdings) -> String {
        column(&self.values, &self.index, held)
    }
}

impl Shown for wit::Selections {
    fn shown(&self, _: &Holdings) -> String {
        format!("{} distinct selectors, which pick {}", self.ends.len(), rows(self.rows.len()))
    }
}

impl Shown for wit::TermGroup {
    fn shown(&self, _: &Holdings) -> String {
        format!("{} with weight {} on {}", brief(&self.topology_key), self.weight, rows(self.rows.len()))
    }
}

/// A resource of the contract.
pub trait Held {
    /// What a new handle stands for.
    fn shown(_handle: u32, _held: &Holdings) -> Option<String> {
        None
    }
}

impl<T: Held + 'static> Shown for Resource<T> {
    fn shown(&self, held: &Holdings) -> String {
        T::shown(self.rep(), held).unwrap_or_else(|| ().shown(held))
    }

    fn shown_as_argument(&self, _: &Holdings) -> Option<String> {
        None
    }
}

impl Held for cluster::Partition {}
impl Held for cluster::Pod {}
impl Held for cluster::PodQuery {}
impl Held for describer_types::Description {}
impl Held for grouper_types::Membership {}
impl Held for predicate_types::Verdicts {}
impl Held for proposer_types::Proposals {}
impl Held for reserver_types::Effects {}

impl Held for cluster::Nodes {
    fn shown(handle: u32, held: &Holdings) -> Option<String> {
        Some(rows(held.handles.nodes.get(handle).ok()?.count()))
    }
}

impl Held for cluster::Objects {
    fn shown(handle: u32, held: &Holdings) -> Option<String> {
        let objects = held.handles.objects.get(handle).ok()?;
        Some(match (objects.count() as usize, objects.missing()) {
            (1, 1) => "absent".to_owned(),
            (count, 0) => rows(count),
            (count, missing) => format!("{}, of which {missing} absent", rows(count)),
        })
    }
}

fn rows(count: usize) -> String {
    if count == 1 { "1 row".into() } else { format!("{count} rows") }
}

fn column<T: Shown>(values: &[T], index: &[u32], held: &Holdings) -> String {
    let mut counts = vec![0; values.len()];
    // A plugin's own column is shown before it is checked.
    for &value in index {
        counts.get_mut(value as usize).into_iter().for_each(|count| *count += 1);
    }
    let counted = |(value, count): (&T, usize)| match count {
        1 => value.shown(held),
        _ => format!("{} ({})", value.shown(held), rows(count)),
    };
    if values.is_empty() { rows(0) } else { listed(values.iter().zip(counts).map(counted)) }
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let rest = items.len().checked_sub(MAX_ITEMS).filter(|&rest| rest > 0).map(|rest| format!("and {rest} more"));
    items.take(MAX_ITEMS).chain(rest).collect::<Vec<_>>().join(", ")
}
