//! The resources `verdicts` and `effects`, through which hooks answer.

use wasched_cluster::{Effect, ReadError};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::types::wit;
use super::{EffectsHandle, Interface, VerdictsHandle};
use crate::call::Call;

type Out = Resource<VerdictsHandle>;
type Effects = Resource<EffectsHandle>;

const MAX_EFFECTS: usize = 256;
/// What the API server allows for all annotations of one object.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

pub fn define_verdicts(types: &mut Interface) -> Result<()> {
    types.resource::<VerdictsHandle>("verdicts", |_, _| {})?;
    types.procedure(
        "[method]verdicts.reject",
        |call, (_, rows, reasons, may_help): (Out, Vec<u32>, Vec<String>, bool)| {
            Ok(call.verdicts.reject(call.batch_len(), &rows, &reasons, may_help)?)
        },
    )?;
    types.procedure("[method]verdicts.reject-pod", |call, (_, reasons, may_help): (Out, Vec<String>, bool)| {
        Ok(call.verdicts.reject_pod(&reasons, may_help)?)
    })?;
    types.procedure("[method]verdicts.only", |call, (_, names): (Out, Vec<String>)| {
        call.verdicts.only(names);
        Ok(())
    })?;
    types.procedure("[method]verdicts.ignore-nominees", |call, (_,): (Out,)| {
        call.verdicts.verdicts.ignores_nominees = true;
        Ok(())
    })?;
    types.procedure("[method]verdicts.detail", |call, (_, row, text): (Out, u32, String)| {
        Ok(call.verdicts.detail(call.batch_len(), row, &text, call.wants_detail)?)
    })?;
    types.procedure("[method]verdicts.capacity", |call, (_, rows): (Out, Vec<u32>)| {
        Ok(call.verdicts.capacity(call.batch_len(), rows)?)
    })
}

pub fn define_effects(types: &mut Interface) -> Result<()> {
    types.resource::<EffectsHandle>("effects", |_, _| {})?;
    types.procedure("[method]effects.annotate-pod", |call, (_, key, value): (Effects, String, String)| {
        add(call, Effect::AnnotatePod { key, value })
    })?;
    types.procedure("[method]effects.select-node-for-claim", |call, (_, claim): (Effects, wit::ObjectName)| {
        add(call, Effect::SelectNodeForClaim { claim: claim.into() })
    })?;
    types.procedure("[method]effects.bind-volume", |call, (_, claim, volume): (Effects, wit::ObjectName, String)| {
        add(call, Effect::BindVolume { claim: claim.into(), volume })
    })
}

fn add(call: &mut Call, effect: Effect) -> Result<(), ReadError> {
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
