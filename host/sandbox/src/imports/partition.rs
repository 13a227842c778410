//! The resource `partition`. A handle is an index into the call's table of partitions.

use wasched_cluster::{self as model, ReadError, View};

use super::bindings::cluster::HostPartitionWithStore;
use super::dispatch::host_functions;
use super::types::{Nodes, Partition, PodQuery};
use crate::host_state::HostState;

host_functions!(
    impl HostPartitionWithStore for Contract {
        fn new(view: &mut View, state: &mut HostState, of: Nodes) -> Result<Partition> {
            let partition = view.partition(state.handles.nodes.get(of.rep())?)?;
            let bytes = partition.bytes();
            Ok(Partition::new_own(state.handles.partitions.insert(partition, bytes)))
        }

        fn split_by_label(view: &mut View, state: &mut HostState, handle: Partition, start: u32, key: String) -> Result<u32> {
            split(state, &handle, |partition| view.split_by_label(partition, start, &key))
        }

        fn split_by_field(view: &mut View, state: &mut HostState, handle: Partition, start: u32, pointer: String) -> Result<u32> {
            split(state, &handle, |partition| view.split_by_field(partition, start, &pointer))
        }

        fn split_by_allocatable(view: &mut View, state: &mut HostState, handle: Partition, start: u32, resource: String) -> Result<u32> {
            split(state, &handle, |partition| {
                let amounts = view.allocatable(partition.nodes(), &resource)?;
                view.split_by_values(partition, start, &amounts)
            })
        }

        fn split_by_requested(view: &mut View, state: &mut HostState, handle: Partition, start: u32, resource: String) -> Result<u32> {
            split(state, &handle, |partition| {
                let amounts = view.requested(partition.nodes(), &resource, 0)?;
                view.split_by_values(partition, start, &amounts)
            })
        }

        fn split_by_count(view: &mut View, state: &mut HostState, handle: Partition, start: u32, query: PodQuery) -> Result<u32> {
            let query = state.handles.queries.get(query.rep())?.clone();
            split(state, &handle, |partition| {
                let counts: Vec<i64> = view.count_pods(partition.nodes(), &query)?.into_iter().map(i64::from).collect();
                view.split_by_values(partition, start, &counts)
            })
        }

        fn split_by_values(view: &mut View, state: &mut HostState, handle: Partition, start: u32, values: Vec<i64>) -> Result<u32> {
            split(state, &handle, |partition| view.split_by_values(partition, start, &values))
        }

        fn firsts(view: &mut View, state: &mut HostState, handle: Partition) -> Result<Nodes> {
            let firsts = view.firsts(state.handles.partitions.get(handle.rep())?)?;
            let bytes = firsts.bytes();
            Ok(Nodes::new_own(state.handles.nodes.insert(firsts, bytes)))
        }

        fn index(view: &mut View, state: &mut HostState, handle: Partition) -> Result<Vec<u32>> {
            let index = state.handles.partitions.get(handle.rep())?.index();
            view.spend(size_of_val(index))?;
            Ok(index.to_vec())
        }

        fn spread(view: &mut View, state: &mut HostState, handle: Partition, scores: Vec<u8>) -> Result<Vec<u8>> {
            view.spread(state.handles.partitions.get(handle.rep())?, &scores)
        }

        #[delivery(Free)]
        fn drop(_: &mut View, state: &mut HostState, handle: Partition) -> Result<()> {
            state.handles.partitions.remove(handle.rep());
            Ok(())
        }
    }
);

/// Splits a partition with `by_column`, and returns how many parts it then has.
fn split(
    state: &mut HostState,
    handle: &Partition,
    by_column: impl FnOnce(&mut model::Partition) -> Result<(), ReadError>,
) -> Result<u32, ReadError> {
    state.handles.partitions.update(handle.rep(), |partition| by_column(partition).map(|()| partition.bytes()))?;
    Ok(state.handles.partitions.get(handle.rep())?.part_count() as u32)
}
