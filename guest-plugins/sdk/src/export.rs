//! The glue that makes a policy's traits a component's exports.

#![allow(missing_docs, reason = "the items that only `export!` uses are hidden")]

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::bindings::wasched::policy::{cluster, context, predicate_types, proposer_types};
use crate::bindings::{deriver, grouper, predicate, proposer, reserver, scorer, validator};
use crate::{
    Deriver, Describer, Description, Effects, Grouper, Membership, Nodes, Pod, Predicate, Proposals, Proposer,
    Reserver, Result, Scorer, Validator, Verdicts,
};

/// Makes a component of a policy: `export!(MyPolicy: Predicate, Scorer);`.
///
/// List each of [`Predicate`], [`Scorer`], [`Reserver`], [`Grouper`], [`Proposer`], [`Validator`], [`Describer`] and
/// [`Deriver`] that the type implements. Leaving one out is a compile error, so that no rule is dropped by accident.
///
/// The type must implement `serde::Deserialize`; one without arguments is a struct with empty braces. Arguments that do
/// not deserialize are refused when the policy is loaded. Derive `schemars::JsonSchema` too, and `wasched plugin inspect`
/// shows them with their doc comments. A derived schema does not know `#[serde(alias)]`, so give
/// [`Describer::SCHEMA`] if you use that.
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
            assert!(Probe::<$policy>::GROUPER == lists(LISTED, "Grouper"), "list `Grouper` if it is implemented");
            assert!(Probe::<$policy>::PROPOSER == lists(LISTED, "Proposer"), "list `Proposer` if it is implemented");
            assert!(Probe::<$policy>::VALIDATOR == lists(LISTED, "Validator"), "list `Validator` if it is implemented");
            assert!(Probe::<$policy>::DERIVER == lists(LISTED, "Deriver"), "list `Deriver` if it is implemented");
            assert!(
                Probe::<$policy>::DESCRIBE.is_some() == lists(LISTED, "Describer"),
                "list `Describer` if it is implemented"
            );

            #[cfg(target_family = "wasm")]
            const _: () = {
                type Exported = $crate::__private::Adapter<$policy, { Probe::<$policy>::VALIDATOR }>;
                $crate::__private::validator::export_validator!(Exported with_types_in $crate::__private::validator);

                struct Described;
                impl $crate::__private::describer::exports::wasched::policy::describer::Guest for Described {
                    fn describe(out: &$crate::Description) -> ::core::result::Result<(), ::std::string::String> {
                        out.name(env!("CARGO_PKG_NAME"));
                        out.version(env!("CARGO_PKG_VERSION"));
                        let schema = const {
                            if Probe::<$policy>::HAS_OWN_SCHEMA { None } else { Probe::<$policy>::SCHEMA }
                        };
                        let traits = $crate::__private::Traits { schema, describe: Probe::<$policy>::DESCRIBE };
                        $crate::__private::describe(out, traits);
                        ::core::result::Result::Ok(())
                    }
                }
                $crate::__private::describer::export_describer!(Described with_types_in $crate::__private::describer);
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
    (@hook Grouper $adapter:ident) => {
        $crate::__private::grouper::export_grouper!($adapter with_types_in $crate::__private::grouper);
    };
    (@hook Proposer $adapter:ident) => {
        $crate::__private::proposer::export_proposer!($adapter with_types_in $crate::__private::proposer);
    };
    (@hook Deriver $adapter:ident) => {
        $crate::__private::deriver::export_deriver!($adapter with_types_in $crate::__private::deriver);
    };
    (@hook Validator $adapter:ident) => {};
    (@hook Describer $adapter:ident) => {};
}

/// Tells at compile time which hooks `P` implements: an inherent constant, where it applies, hides that of [`Missing`].
pub struct Probe<P>(PhantomData<P>);

pub trait Missing {
    const PREDICATE: bool = false;
    const SCORER: bool = false;
    const RESERVER: bool = false;
    const GROUPER: bool = false;
    const PROPOSER: bool = false;
    const VALIDATOR: bool = false;
    const DERIVER: bool = false;
    const DESCRIBE: Option<fn(&Description)> = None;
    const HAS_OWN_SCHEMA: bool = false;
    const SCHEMA: Option<fn() -> String> = None;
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

impl<P: Grouper> Probe<P> {
    pub const GROUPER: bool = true;
}

impl<P: Proposer> Probe<P> {
    pub const PROPOSER: bool = true;
}

impl<P: Validator> Probe<P> {
    pub const VALIDATOR: bool = true;
}

impl<P: Deriver> Probe<P> {
    pub const DERIVER: bool = true;
}

impl<P: Describer + DeserializeOwned> Probe<P> {
    pub const HAS_OWN_SCHEMA: bool = P::SCHEMA.is_some();
    pub const DESCRIBE: Option<fn(&Description)> = Some(|description| {
        if let Some(schema) = P::SCHEMA {
            description.arguments(schema);
        }
        P::KINDS.iter().for_each(|kind| description.needs_kind(kind));
        // `validate` reports arguments that do not deserialize.
        if let Ok(policy) = from_arguments::<P>() {
            policy.describe(description);
        }
    });
}

impl<P: JsonSchema> Probe<P> {
    pub const SCHEMA: Option<fn() -> String> = Some(crate::schema::of::<P>);
}

/// What [`Probe`] has found for `describe`.
pub struct Traits {
    pub schema: Option<fn() -> String>,
    pub describe: Option<fn(&Description)>,
}

#[inline]
pub fn describe(description: &Description, traits: Traits) {
    log_panics();
    if let Some(schema) = traits.schema {
        description.arguments(&schema());
    }
    if let Some(describe) = traits.describe {
        describe(description);
    }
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

impl<P: Grouper + DeserializeOwned, const V: bool> grouper::exports::wasched::policy::grouper::Guest for Adapter<P, V> {
    fn assign(pod: &Pod, out: &Membership) -> std::result::Result<(), String> {
        run(|policy: &P| policy.assign(pod, out))
    }
}

impl<P: Proposer + DeserializeOwned, const V: bool> proposer::exports::wasched::policy::proposer::Guest
    for Adapter<P, V>
{
    fn propose(pod: &Pod, batch: &cluster::Nodes, out: &proposer_types::Proposals) -> std::result::Result<(), String> {
        run(|policy: &P| policy.propose(pod, &Nodes::lent(batch), &Proposals::new(out)))
    }
}

impl<P: Deriver + DeserializeOwned, const V: bool> deriver::exports::wasched::policy::deriver::Guest for Adapter<P, V> {
    fn derive(key: String) -> std::result::Result<Vec<u8>, String> {
        run(|policy: &P| policy.derive(&key))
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
    log_panics();
    hook(&from_arguments()?).map_err(|error| error.to_string())
}

/// Without this the host sees only an `unreachable` instruction.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| context::log(&panic.to_string())));
}

fn from_arguments<P: DeserializeOwned>() -> std::result::Result<P, String> {
    let args = context::args();
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&args)).map_err(|error| {
        // The position would point into JSON that the user never wrote.
        let text = error.to_string();
        text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message).to_owned()
    })
}
