//! Formats the arguments and answers of reads for a trace.

use wasmtime::component::Resource;

use super::bindings::{cluster, describer_types, grouper_types, predicate_types, proposer_types, reserver_types, wit};
use crate::host_state::HostState;
use crate::text::brief;

/// Only this many items of a list are shown.
const MAX_ITEMS: usize = 8;

/// An argument or an answer of an imported function.
pub trait Shown {
    /// The value as printable text of bounded length.
    fn shown(&self, state: &HostState) -> String;

    /// The value as an argument. Handles give `None`, because earlier lines of the trace show what they stand for.
    fn shown_as_argument(&self, state: &HostState) -> Option<String> {
        Some(self.shown(state))
    }

    /// The first string among the arguments, which distinguishes one read through a function from another.
    fn subject(&self) -> Option<&str> {
        None
    }
}

macro_rules! by_debug {
    ($($type:ty),*) => {
        $(impl Shown for $type {
            fn shown(&self, _: &HostState) -> String {
                brief(&format!("{self:?}"))
            }
        })*
    };
}
by_debug!(bool, u8, i32, u32, i64, wit::Claim, wit::Group, wit::Owner, wit::Taint, wit::Toleration);
by_debug!(wit::NodeSelectorTerm, wit::PreferredNodeTerm, wit::ResourceClaim);

impl Shown for wit::AffinityKind {
    fn shown(&self, _: &HostState) -> String {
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
            fn shown(&self, state: &HostState) -> String {
                format!("({})", self.shown_as_argument(state).unwrap_or_default())
            }

            fn shown_as_argument(&self, state: &HostState) -> Option<String> {
                let members = [$(self.$index.shown_as_argument(state)),*];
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
    fn shown(&self, _: &HostState) -> String {
        "done".into()
    }

    fn shown_as_argument(&self, _: &HostState) -> Option<String> {
        None
    }
}

impl Shown for String {
    fn shown(&self, _: &HostState) -> String {
        // JSON would be unreadable with its quotes escaped.
        if self.starts_with(['{', '[', '"']) { brief(self) } else { format!("\"{}\"", brief(self)) }
    }

    fn subject(&self) -> Option<&str> {
        Some(self)
    }
}

impl<T: Shown> Shown for Option<T> {
    fn shown(&self, state: &HostState) -> String {
        self.as_ref().map_or("absent".into(), |value| value.shown(state))
    }
}

impl<T: Shown> Shown for Vec<T> {
    fn shown(&self, state: &HostState) -> String {
        format!("[{}]", listed(self.iter().map(|item| item.shown(state))))
    }
}

impl Shown for wit::ObjectName {
    fn shown(&self, _: &HostState) -> String {
        brief(&if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) })
    }
}

impl Shown for wit::Requirement {
    fn shown(&self, state: &HostState) -> String {
        format!("{} {} {}", brief(&self.key), brief(&self.operator), self.values.shown(state))
    }
}

impl Shown for wit::TextColumn {
    fn shown(&self, state: &HostState) -> String {
        column(&self.values, &self.index, state)
    }
}

impl Shown for wit::TaintColumn {
    fn shown(&self, state: &HostState) -> String {
        column(&self.values, &self.index, state)
    }
}

impl Shown for wit::Selections {
    fn shown(&self, _: &HostState) -> String {
        format!("{} distinct selectors, which pick {}", self.ends.len(), rows(self.rows.len()))
    }
}

impl Shown for wit::TermGroup {
    fn shown(&self, _: &HostState) -> String {
        format!("{} with weight {} on {}", brief(&self.topology_key), self.weight, rows(self.rows.len()))
    }
}

/// A resource of the contract.
pub trait ShownResource {
    /// Describes the value behind a new handle.
    fn shown(_handle: u32, _held: &HostState) -> Option<String> {
        None
    }
}

impl<T: ShownResource + 'static> Shown for Resource<T> {
    fn shown(&self, state: &HostState) -> String {
        T::shown(self.rep(), state).unwrap_or_else(|| ().shown(state))
    }

    fn shown_as_argument(&self, _: &HostState) -> Option<String> {
        None
    }
}

impl ShownResource for cluster::Partition {}
impl ShownResource for cluster::Pod {}
impl ShownResource for cluster::PodQuery {}
impl ShownResource for describer_types::Description {}
impl ShownResource for grouper_types::Membership {}
impl ShownResource for predicate_types::Verdicts {}
impl ShownResource for proposer_types::Proposals {}
impl ShownResource for reserver_types::Effects {}

impl ShownResource for cluster::Nodes {
    fn shown(handle: u32, state: &HostState) -> Option<String> {
        Some(rows(state.handles.nodes.get(handle).ok()?.count()))
    }
}

impl ShownResource for cluster::Objects {
    fn shown(handle: u32, state: &HostState) -> Option<String> {
        let objects = state.handles.objects.get(handle).ok()?;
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

fn column<T: Shown>(values: &[T], index: &[u32], state: &HostState) -> String {
    let mut counts = vec![0; values.len()];
    // A plugin's own column is shown before it is checked.
    for &value in index {
        counts.get_mut(value as usize).into_iter().for_each(|count| *count += 1);
    }
    let counted = |(value, count): (&T, usize)| match count {
        1 => value.shown(state),
        _ => format!("{} ({})", value.shown(state), rows(count)),
    };
    if values.is_empty() { rows(0) } else { listed(values.iter().zip(counts).map(counted)) }
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let rest = items.len().checked_sub(MAX_ITEMS).filter(|&rest| rest > 0).map(|rest| format!("and {rest} more"));
    items.take(MAX_ITEMS).chain(rest).collect::<Vec<_>>().join(", ")
}
