//! The resource `verdicts`, through which `filter` answers.

use std::collections::BTreeMap;

use wasched_cluster::{Column, PodRead, Published, ReadError, View};
use wasmtime::component::Resource;

use super::bindings::predicate_types::{self, HostVerdictsWithStore};
use super::bindings::wit;
use super::dispatch::host_functions;
use super::size::Size;
use super::types::Partition;
use crate::host_state::HostState;

type Verdicts = Resource<predicate_types::Verdicts>;

host_functions!(
    impl HostVerdictsWithStore for Contract {
        #[delivery(Posted)]
        fn reject(view: &mut View, state: &mut HostState, _out: Verdicts, rows: Vec<u32>, reasons: Vec<String>, may_help: bool) -> Result<()> {
            Ok(state.verdicts.reject(view.scene().batch.len(), &rows, &reasons, may_help)?)
        }

        #[delivery(Posted)]
        fn reject_pod(_: &mut View, state: &mut HostState, _out: Verdicts, reasons: Vec<String>, may_help: bool) -> Result<()> {
            Ok(state.verdicts.reject_pod(&reasons, may_help)?)
        }

        #[delivery(Posted)]
        fn only(_: &mut View, state: &mut HostState, _out: Verdicts, node_names: Vec<String>) -> Result<()> {
            state.verdicts.only(node_names);
            Ok(())
        }

        #[delivery(Posted)]
        fn ignore_nominees(_: &mut View, state: &mut HostState, _out: Verdicts) -> Result<()> {
            state.verdicts.verdicts.ignores_nominees = true;
            Ok(())
        }

        #[delivery(Posted)]
        fn detail(view: &mut View, state: &mut HostState, _out: Verdicts, row: u32, text: String) -> Result<()> {
            Ok(state.verdicts.detail(view.scene().batch.len(), row, &text, state.wants_detail)?)
        }

        #[delivery(Posted)]
        fn capacity(view: &mut View, state: &mut HostState, _out: Verdicts, rows: Vec<u32>) -> Result<()> {
            Ok(state.verdicts.capacity(view.scene().batch.len(), rows)?)
        }

        fn reject_parts(view: &mut View, state: &mut HostState, _out: Verdicts, of: Partition, parts: Vec<u32>, reasons: Vec<String>, may_help: bool) -> Result<()> {
            let rows = view.batch_rows_in(state.handles.partitions.get(of.rep())?, &parts)?;
            Ok(state.verdicts.reject(view.scene().batch.len(), &rows, &reasons, may_help)?)
        }

        fn detail_parts(view: &mut View, state: &mut HostState, _out: Verdicts, of: Partition, texts: Vec<(u32, String)>) -> Result<()> {
            let partition = state.handles.partitions.get(of.rep())?;
            let mut by_part = BTreeMap::<u32, Vec<String>>::new();
            for (part, text) in texts {
                by_part.entry(part).or_default().push(text);
            }
            let parts: Vec<u32> = by_part.keys().copied().collect();
            for row in view.batch_rows_in(partition, &parts)? {
                for text in &by_part[&partition.index()[row as usize]] {
                    view.spend(text.size())?;
                    state.verdicts.detail(view.scene().batch.len(), row, text, state.wants_detail)?;
                }
            }
            Ok(())
        }

        fn abort(view: &mut View, state: &mut HostState, _out: Verdicts, rows: Vec<u32>, error: String) -> Result<()> {
            refuse_tenant(view, "abort")?;
            Ok(state.verdicts.abort(view.scene().batch.len(), &rows, error)?)
        }

        fn suggest_deallocation(view: &mut View, state: &mut HostState, _out: Verdicts, claim: u32) -> Result<()> {
            refuse_tenant(view, "suggest-deallocation")?;
            let claims = view.pod_claims(PodRead::ResourceClaims)?;
            if !claims.get(claim as usize).is_some_and(|claim| claim.object.is_some() && !claim.has_other_consumers) {
                return Err(format!("the pod has no ResourceClaim {claim} that it alone uses").into());
            }
            state.verdicts.verdicts.deallocation.get_or_insert(claim);
            Ok(())
        }

        fn wants_published(view: &mut View, _: &mut HostState, _out: Verdicts) -> Result<bool> {
            Ok(matches!(view.scene().published, Published::Wanted))
        }

        fn publish(view: &mut View, state: &mut HostState, _out: Verdicts, key: String, column: wit::TextColumn) -> Result<()> {
            let scene = view.scene();
            let column = Column { values: column.values, index: column.index };
            Ok(state.verdicts.publish(scene.batch.len(), key, column, matches!(scene.published, Published::Wanted))?)
        }

        #[delivery(Free)]
        fn drop(_: &mut View, _: &mut HostState, _out: Verdicts) -> Result<()> {
            Ok(())
        }
    }
);

fn refuse_tenant(view: &View, function: &str) -> Result<(), ReadError> {
    match view.access().namespace {
        Some(_) => Err(format!("a tenant's policy may not call `{function}`").into()),
        None => Ok(()),
    }
}
