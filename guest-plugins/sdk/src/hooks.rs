//! The traits that a policy implements.

use crate::{Description, Effects, Membership, Nodes, Pod, Proposals, Result, Scores, Verdicts};

/// Decides where a pod may run.
pub trait Predicate {
    /// Judges `nodes` for `pod`. Nodes that nothing rejects pass.
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result;
}

/// Ranks the nodes that passed every predicate.
pub trait Scorer {
    /// Scores each of `nodes` from 0 to 100, or returns [`Scores::skip`].
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores>;
}

/// Records what a placement uses: annotations on the pod, volumes and devices.
pub trait Reserver {
    /// Called once the node is chosen, which is the only row of `chosen`.
    fn reserve(&self, pod: &Pod, chosen: &Nodes, effects: &Effects) -> Result;
}

/// Says which pods are placed together or not at all. A tenant's policy may not be one.
///
/// ```
/// use wasched_sdk::prelude::*;
///
/// #[derive(serde::Deserialize)]
/// struct Pairs {}
///
/// impl Grouper for Pairs {
///     fn assign(&self, pod: &Pod, membership: &Membership) -> Result {
///         if let Some(name) = pod.label("pair") {
///             membership.join("/metadata/labels/pair", &name, None, 2);
///         }
///         Ok(())
///     }
/// }
///
/// export!(Pairs: Grouper);
/// ```
pub trait Grouper {
    /// Called for every pod, so return early for one that is in no group. A call that leaves `membership` alone passes
    /// the pod on to the next grouper.
    fn assign(&self, pod: &Pod, membership: &Membership) -> Result;
}

/// Proposes and ranks the sets of nodes within which a group goes. A tenant's policy may not be one.
pub trait Proposer {
    /// Called once for each attempt at a group, with a pending member and every node. If it proposes nothing, the
    /// group may use any nodes.
    fn propose(&self, pod: &Pod, nodes: &Nodes, proposals: &Proposals) -> Result;
}

/// Checks arguments further than deserializing them does.
pub trait Validator {
    /// Called once, when the policy is loaded. It sees an empty cluster. An error refuses the arguments.
    fn validate(&self) -> Result;
}

/// Says what a policy needs. Without this, a policy is described by its crate's name and version, and by the schema of
/// its type if that derives `schemars::JsonSchema`.
pub trait Describer {
    /// The kinds that it reads, such as `ConfigMap`. A policy that is not granted one is refused when it is loaded.
    const KINDS: &[&str] = &[];

    /// A ready-made JSON Schema of the arguments. It takes the place of a derived one, whose generator makes the
    /// component larger.
    const SCHEMA: Option<&str> = None;

    /// Says what depends on the arguments, such as a hook that does not apply. It is not called if they do not deserialize.
    fn describe(&self, _description: &Description) {}
}

/// Computes values that are the same for every pod, such as a parsed table. Other hooks get them from
/// [`derived`](crate::derived).
pub trait Deriver {
    /// Computes the value for `key`. It has no pod, and may read [`Nodes::all`] and objects.
    fn derive(&self, key: &str) -> Result<Vec<u8>>;
}
