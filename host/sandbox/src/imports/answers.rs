//! The resources `verdicts` and `effects`, through which hooks answer.

use wasched_cluster::{Effect, ReadError};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::bindings::predicate_types::{self, HostVerdictsWithStore};
use super::bindings::reserver_types::{self, HostEffectsWithStore};
use super::bindings::{Contract, Store, wit};
use super::meter::metered;
use super::size::Size;
use crate::call::Call;

type Verdicts = Resource<predicate_types::Verdicts>;
type Effects = Resource<reserver_types::Effects>;

const MAX_EFFECTS: usize = 256;
/// What the API server allows for all annotations of one object.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

impl HostVerdictsWithStore<Call> for Contract {
    fn reject(store: Store, out: Verdicts, rows: Vec<u32>, reasons: Vec<String>, may_help: bool) -> Result<()> {
        metered(store, out.size() + rows.size() + reasons.size() + may_help.size(), |call| {
            Ok(call.verdicts.reject(call.batch_len(), &rows, &reasons, may_help)?)
        })
    }

    fn reject_pod(store: Store, out: Verdicts, reasons: Vec<String>, may_help: bool) -> Result<()> {
        metered(store, out.size() + reasons.size() + may_help.size(), |call| {
            Ok(call.verdicts.reject_pod(&reasons, may_help)?)
        })
    }

    fn only(store: Store, out: Verdicts, node_names: Vec<String>) -> Result<()> {
        metered(store, out.size() + node_names.size(), |call| {
            call.verdicts.only(node_names);
            Ok(())
        })
    }

    fn ignore_nominees(store: Store, out: Verdicts) -> Result<()> {
        metered(store, out.size(), |call| {
            call.verdicts.verdicts.ignores_nominees = true;
            Ok(())
        })
    }

    fn detail(store: Store, out: Verdicts, row: u32, text: String) -> Result<()> {
        metered(store, out.size() + row.size() + text.size(), |call| {
            Ok(call.verdicts.detail(call.batch_len(), row, &text, call.wants_detail)?)
        })
    }

    fn capacity(store: Store, out: Verdicts, rows: Vec<u32>) -> Result<()> {
        metered(store, out.size() + rows.size(), |call| Ok(call.verdicts.capacity(call.batch_len(), rows)?))
    }

    fn drop(_: Store, _: Verdicts) -> Result<()> {
        Ok(())
    }
}

impl HostEffectsWithStore<Call> for Contract {
    fn annotate_pod(store: Store, out: Effects, key: String, value: String) -> Result<()> {
        metered(store, out.size() + key.size() + value.size(), |call| {
            add_effect(call, Effect::AnnotatePod { key, value })
        })
    }

    fn select_node_for_claim(store: Store, out: Effects, claim: wit::ObjectName) -> Result<()> {
        metered(store, out.size() + claim.size(), |call| {
            add_effect(call, Effect::SelectNodeForClaim { claim: claim.into() })
        })
    }

    fn bind_volume(store: Store, out: Effects, claim: wit::ObjectName, volume: String) -> Result<()> {
        metered(store, out.size() + claim.size() + volume.size(), |call| {
            add_effect(call, Effect::BindVolume { claim: claim.into(), volume })
        })
    }

    fn drop(_: Store, _: Effects) -> Result<()> {
        Ok(())
    }
}

fn add_effect(call: &mut Call, effect: Effect) -> Result<(), ReadError> {
    let scene = call.view.scene();
    effect.check(scene.pod, scene.cluster)?;
    call.effects.push(effect);
    let bytes = |effect: &Effect| match effect {
        Effect::AnnotatePod { key, value } => key.len() + value.len(),
        _ => 0,
    };
    let annotation_bytes: usize = call.effects.iter().map(bytes).sum();
    if call.effects.len() > MAX_EFFECTS || annotation_bytes > MAX_ANNOTATION_BYTES {
        return Err(format!("it has more than {MAX_EFFECTS} effects, or more than 256 KiB of annotations").into());
    }
    // Carrying an effect out rewrites its object.
    call.spend(16 * (scene.pod.size() + annotation_bytes))
}
