//! The resource `partition`. A handle is an index into the call's table of partitions.

use wasched_cluster::{self as model, ReadError, View};

use super::bindings::cluster::HostPartitionWithStore;
use super::dispatch::host_functions;
use super::types::{Nodes, Partition, PodQuery};
use crate::holdings::Holdings;

host_functions!(
    impl HostPartitionWithStore for Contract {
        fn new(view: &mut View, held: &mut Holdings, of: Nodes) -> Result<Partition> {
            let partition = view.partition(held.handles.nodes.get(of.rep())?)?;
            let bytes = partition.bytes();
            Ok(Partition::new_own(held.handles.partitions.insert(partition, bytes)))
        }

        fn split_by_label(view: &mut View, held: &mut Holdings, handle: Partition, start: u32, key: String) -> Result<u32> {
            split(held, &handle, |partition| view.split_by_label(partition, start, &key))
        }

        fn split_by_field(view: &mut View, held: &mut Holdings, handle: Partition, start: u32, pointer: String) -> Result<u32> {
            split(held, &handle, |partition| view.split_by_field(partition, start, &pointer))
        }

        fn split_by_allocatable(view: &mut View, held: &mut Holdings, handle: Partition, start: u32, resource: String) -> Result<u32> {
            split(held, &handle, |partition| {
                let amounts = view.allocatable(partition.nodes(), &resource)?;
                view.split_by_values(partition, start, &amounts)
            })
        }

        fn split_by_requested(view: &mut View, held: &mut Holdings, handle: Partition, start: u32, resource: String) -> Result<u32> {
            split(held, &handle, |partition| {
                let amounts = view.requested(partition.nodes(), &resource, 0)?;
                view.split_by_values(partition, start, &amounts)
            })
        }

        fn split_by_count(view: &mut View, held: &mut Holdings, handle: Partition, start: u32, query: PodQuery) -> Result<u32> {
            let query = held.handles.queries.get(query.rep())?.clone();
            split(held, &handle, |partition| {
                let counts: Vec<i64> = view.count_pods(partition.nodes(), &query)?.into_iter().map(i64::from).collect();
                view.split_by_values(partition, start, &counts)
            })
        }

        fn split_by_values(view: &mut View, held: &mut Holdings, handle: Partition, start: u32, values: Vec<i64>) -> Result<u32> {
            split(held, &handle, |partition| view.split_by_values(partition, start, &values))
        }

        fn firsts(view: &mut View, held: &mut Holdings, handle: Partition) -> Result<Nodes> {
            let firsts = view.firsts(held.handles.partitions.get(handle.rep())?)?;
            let bytes = firsts.bytes();
            Ok(Nodes::new_own(held.handles.nodes.insert(firsts, bytes)))
        }

        fn index(view: &mut View, held: &mut Holdings, handle: Partition) -> Result<Vec<u32>> {
            let index = held.handles.partitions.get(handle.rep())?.index();
            view.spend(size_of_val(index))?;
            Ok(index.to_vec())
        }

        fn spread(view: &mut View, held: &mut Holdings, handle: Partition, scores: Vec<u8>) -> Result<Vec<u8>> {
            view.spread(held.handles.partitions.get(handle.rep())?, &scores)
        }

        #[delivery(Free)]
        fn drop(_: &mut View, held: &mut Holdings, handle: Partition) -> Result<()> {
            held.handles.partitions.remove(handle.rep());
            Ok(())
        }
    }
);

/// Returns how many parts there are afterwards.
fn split(
    held: &mut Holdings,
    handle: &Partition,
    by_column: impl FnOnce(&mut model::Partition) -> Result<(), ReadError>,
) -> Result<u32, ReadError> {
    held.handles.partitions.update(handle.rep(), |partition| by_column(partition).map(|()| partition.bytes()))?;
    Ok(held.handles.partitions.get(handle.rep())?.part_count() as u32)
}
