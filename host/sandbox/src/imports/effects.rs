//! The resource `effects`, through which `reserve` answers.

use wasched_cluster::{ClaimCreation, ClaimEffect, Effect, PodRead, ReadError, View};
use wasmtime::component::Resource;

use super::bindings::reserver_types::{self, HostEffectsWithStore};
use super::bindings::wit;
use super::dispatch::host_functions;
use crate::host_state::HostState;

type Effects = Resource<reserver_types::Effects>;

const MAX_EFFECTS: usize = 256;
/// What the API server allows for all annotations of one object.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// Room for a few claims that are as large as etcd allows.
const MAX_CLAIM_BYTES: usize = 4 << 20;

host_functions!(
    impl HostEffectsWithStore for Contract {
        fn annotate_pod(view: &mut View, state: &mut HostState, _out: Effects, key: String, value: String) -> Result<()> {
            add_effect(view, state, Effect::AnnotatePod { key, value })
        }

        fn select_node_for_claim(view: &mut View, state: &mut HostState, _out: Effects, claim: wit::ObjectName) -> Result<()> {
            add_effect(view, state, Effect::SelectNodeForClaim { claim: claim.into() })
        }

        fn bind_volume(view: &mut View, state: &mut HostState, _out: Effects, claim: wit::ObjectName, volume: String) -> Result<()> {
            add_effect(view, state, Effect::BindVolume { claim: claim.into(), volume })
        }

        fn allocate_claim(view: &mut View, state: &mut HostState, _out: Effects, claim: wit::ObjectName, allocation: Option<String>) -> Result<()> {
            view.pod_claims(PodRead::ResourceClaims)?;
            let scene = view.scene();
            let effect = ClaimEffect::allocating(claim.into(), allocation, scene.pod, scene.cluster)?;
            add_claim_effect(view, state, effect)
        }

        fn create_claim(view: &mut View, state: &mut HostState, _out: Effects, spec: String, allocation: String, request_mappings: String) -> Result<()> {
            view.pod_claims(PodRead::ResourceClaims)?;
            let scene = view.scene();
            let creation = ClaimCreation { spec, request_mappings };
            let effect = ClaimEffect::creating(creation, allocation, scene.pod, scene.cluster)?;
            add_claim_effect(view, state, effect)
        }

        #[delivery(Free)]
        fn drop(_: &mut View, _: &mut HostState, _out: Effects) -> Result<()> {
            Ok(())
        }
    }
);

fn add_claim_effect(view: &mut View, state: &mut HostState, effect: ClaimEffect) -> Result<(), ReadError> {
    view.spend(16 * effect.bytes())?;
    let earlier = state.effects.iter().filter_map(Effect::on_resource_claim);
    if earlier.chain([&effect]).map(ClaimEffect::bytes).sum::<usize>() > MAX_CLAIM_BYTES {
        return Err("its effects on ResourceClaims have more than 4 MiB".to_owned().into());
    }
    add_effect(view, state, Effect::ReserveClaim(effect))
}

fn add_effect(view: &mut View, state: &mut HostState, effect: Effect) -> Result<(), ReadError> {
    let scene = view.scene();
    effect.check(scene.pod, scene.cluster)?;
    state.effects.push(effect);
    let bytes = |effect: &Effect| match effect {
        Effect::AnnotatePod { key, value } => key.len() + value.len(),
        _ => 0,
    };
    let annotation_bytes: usize = state.effects.iter().map(bytes).sum();
    if state.effects.len() > MAX_EFFECTS || annotation_bytes > MAX_ANNOTATION_BYTES {
        return Err(format!("it has more than {MAX_EFFECTS} effects, or more than 256 KiB of annotations").into());
    }
    // Carrying an effect out rewrites its object.
    view.spend(16 * (scene.pod.size() + annotation_bytes))
}
