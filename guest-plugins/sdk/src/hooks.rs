//! The traits that a policy implements, and the glue that exports them.

#![allow(missing_docs, reason = "the items that only `export!` uses are hidden")]

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::bindings::wasched::policy::{cluster, context, predicate_types};
use crate::bindings::{predicate, reserver, scorer, validator};
use crate::{Effects, Nodes, Pod, Result, Scores, Verdicts};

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

/// Records what a placement takes.
pub trait Reserver {
    /// Called once the node is chosen, which is the only row of `chosen`.
    fn reserve(&self, pod: &Pod, chosen: &Nodes, effects: &Effects) -> Result;
}

/// Checks arguments further than deserializing them does.
pub trait Validator {
    /// Called once, when the policy is loaded. It cannot read the cluster.
    fn validate(&self) -> Result;
}

/// Makes a component of a policy: `export!(MyPolicy: Predicate, Scorer);`.
///
/// List each of [`Predicate`], [`Scorer`], [`Reserver`] and [`Validator`] that the type implements. Leaving one out is
/// a compile error, so that no rule is dropped by accident. The type must implement `serde::Deserialize`; one without
/// arguments is a struct with empty braces. Arguments that do not deserialize are refused when the policy is loaded.
#[macro_export]
macro_rules! export {
    ($policy:ty: $($hook:ident),+ $(,)?) => {
        #[allow(unsafe_code)]
        const _: () = {
            use $crate::__private::{Missing as _, Probe, lists};

            const LISTED: &[&str] = &[$(stringify!($hook)),+];
            assert!(Probe::<$policy>::PREDICATE == lists(LISTED, "Predicate"), "list `Predicate` if it is implemented");
            assert!(Probe::<$policy>::SCORER == lists(LISTED, "Scorer"), "list `Scorer` if it is implemented");
            assert!(Probe::<$policy>::RESERVER == lists(LISTED, "Reserver"), "list `Reserver` if it is implemented");
            assert!(Probe::<$policy>::VALIDATOR == lists(LISTED, "Validator"), "list `Validator` if it is implemented");

            #[cfg(target_family = "wasm")]
            const _: () = {
                type Exported = $crate::__private::Adapter<$policy, { Probe::<$policy>::VALIDATOR }>;
                $crate::__private::validator::export_validator!(Exported with_types_in $crate::__private::validator);
                $($crate::export!(@hook $hook Exported);)+
            };
        };
    };
    (@hook Predicate $adapter:ident) => {
        $crate::__private::predicate::export_predicate!($adapter with_types_in $crate::__private::predicate);
    };
    (@hook Scorer $adapter:ident) => {
        $crate::__private::scorer::export_scorer!($adapter with_types_in $crate::__private::scorer);
    };
    (@hook Reserver $adapter:ident) => {
        $crate::__private::reserver::export_reserver!($adapter with_types_in $crate::__private::reserver);
    };
    (@hook Validator $adapter:ident) => {};
}

/// Tells at compile time which hooks `P` implements: an inherent constant, where it applies, hides that of [`Missing`].
pub struct Probe<P>(PhantomData<P>);

pub trait Missing {
    const PREDICATE: bool = false;
    const SCORER: bool = false;
    const RESERVER: bool = false;
    const VALIDATOR: bool = false;
}

impl<P> Missing for Probe<P> {}

impl<P: Predicate> Probe<P> {
    pub const PREDICATE: bool = true;
}

impl<P: Scorer> Probe<P> {
    pub const SCORER: bool = true;
}

impl<P: Reserver> Probe<P> {
    pub const RESERVER: bool = true;
}

impl<P: Validator> Probe<P> {
    pub const VALIDATOR: bool = true;
}

pub const fn lists(hooks: &[&str], hook: &str) -> bool {
    match hooks {
        [] => false,
        [first, rest @ ..] => first.eq_ignore_ascii_case(hook) || lists(rest, hook),
    }
}

/// Implements the generated export traits for the policy `P`.
pub struct Adapter<P, const VALIDATES: bool>(PhantomData<P>);

impl<P: Predicate + DeserializeOwned, const V: bool> predicate::exports::wasched::policy::predicate::Guest
    for Adapter<P, V>
{
    fn filter(pod: &Pod, batch: &cluster::Nodes, out: &predicate_types::Verdicts) -> std::result::Result<(), String> {
        run(|policy: &P| policy.filter(pod, &Nodes::lent(batch), &Verdicts::new(out)))
    }
}

impl<P: Scorer + DeserializeOwned, const V: bool> scorer::exports::wasched::policy::scorer::Guest for Adapter<P, V> {
    fn score(pod: &Pod, feasible: &cluster::Nodes) -> std::result::Result<Option<Vec<u8>>, String> {
        run(|policy: &P| policy.score(pod, &Nodes::lent(feasible))?.finish())
    }
}

impl<P: Reserver + DeserializeOwned, const V: bool> reserver::exports::wasched::policy::reserver::Guest
    for Adapter<P, V>
{
    fn reserve(pod: &Pod, chosen: &cluster::Nodes, out: &Effects) -> std::result::Result<(), String> {
        run(|policy: &P| policy.reserve(pod, &Nodes::lent(chosen), out))
    }
}

impl<P: Validator + DeserializeOwned> validator::exports::wasched::policy::validator::Guest for Adapter<P, true> {
    fn validate() -> std::result::Result<(), String> {
        run(P::validate)
    }
}

impl<P: DeserializeOwned> validator::exports::wasched::policy::validator::Guest for Adapter<P, false> {
    fn validate() -> std::result::Result<(), String> {
        run(|_: &P| Ok(()))
    }
}

fn run<P: DeserializeOwned, T>(hook: impl FnOnce(&P) -> Result<T>) -> std::result::Result<T, String> {
    // Without this the host sees only an `unreachable` instruction.
    std::panic::set_hook(Box::new(|panic| context::log(&panic.to_string())));
    let args = context::args();
    let policy = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&args)).map_err(|error| {
        // The position would point into JSON that the user never wrote.
        let text = error.to_string();
        text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message).to_owned()
    })?;
    hook(&policy).map_err(|error| error.to_string())
}
