//! The resource `proposals`, through which `propose` learns of a group's members, and answers.

use wasched_cluster::View;
use wasmtime::component::Resource;

use super::bindings::proposer_types::{self, HostProposalsWithStore};
use super::dispatch::host_functions;
use super::objects::hand_out;
use super::types::Objects;
use crate::groups::ProposedDomain;
use crate::host_state::HostState;
use crate::text::line;

type Out = Resource<proposer_types::Proposals>;

/// For each node, so many domains and so many rows in them. Kueue allows a topology sixteen levels.
const MAX_PER_NODE: usize = 64;

host_functions!(
    impl HostProposalsWithStore for Contract {
        fn pending(view: &mut View, state: &mut HostState, _out: Out) -> Result<Objects> {
            let pending = view.pending_members()?;
            Ok(hand_out(state, pending))
        }

        fn needed(view: &mut View, _: &mut HostState, _out: Out) -> Result<u32> {
            Ok(view.members_to_place()?.needed)
        }

        fn domain(view: &mut View, state: &mut HostState, _out: Out, name: String, rows: Vec<u32>, at_most: u32) -> Result<()> {
            let nodes = view.scene().batch.len();
            if let Some(row) = rows.iter().find(|&&row| row as usize >= nodes) {
                return Err(format!("it named row {row} of a batch of {nodes} nodes").into());
            }
            state.proposed_rows += rows.len();
            state.proposals.domains.push(ProposedDomain { name: line(&name), rows, at_most });
            if state.proposed_rows.max(state.proposals.domains.len()) > MAX_PER_NODE * nodes.max(1) {
                return Err(format!("it proposed more than {MAX_PER_NODE} domains or rows for each node").into());
            }
            Ok(())
        }

        fn require_members(view: &mut View, state: &mut HostState, _out: Out, rows: Vec<u32>) -> Result<()> {
            let members = view.members_to_place()?.pending.len();
            if let Some(row) = rows.iter().find(|&&row| row as usize >= members) {
                return Err(format!("it named row {row} of {members} pending members").into());
            }
            view.spend(16 * members)?;
            let required = &mut state.proposals.required_members;
            required.extend(rows);
            required.sort_unstable();
            required.dedup();
            Ok(())
        }

        fn reject_group(_: &mut View, state: &mut HostState, _out: Out, reason: String) -> Result<()> {
            state.proposals.rejection.get_or_insert_with(|| line(&reason));
            Ok(())
        }

        #[delivery(Free)]
        fn drop(_: &mut View, _: &mut HostState, _out: Out) -> Result<()> {
            Ok(())
        }
    }
);
