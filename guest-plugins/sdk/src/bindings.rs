//! Generated bindings. Each hook has a world of its own, so that a component exports only the hooks that it has.

#![allow(missing_docs)]

wit_bindgen::generate!({ world: "imports", additional_derives: [PartialEq, Eq, Hash] });

pub mod predicate {
    wit_bindgen::generate!({
        world: "predicate-policy",
        pub_export_macro: true,
        export_macro_name: "export_predicate",
        with: {
            "wasched:policy/cluster@1.1.0": crate::bindings::wasched::policy::cluster,
            "wasched:policy/context@1.1.0": crate::bindings::wasched::policy::context,
            "wasched:policy/predicate-types@1.1.0": crate::bindings::wasched::policy::predicate_types,
            "wasched:policy/types@1.1.0": crate::bindings::wasched::policy::types,
        },
    });
}

pub mod scorer {
    wit_bindgen::generate!({
        world: "scorer-policy",
        pub_export_macro: true,
        export_macro_name: "export_scorer",
        with: {
            "wasched:policy/cluster@1.1.0": crate::bindings::wasched::policy::cluster,
            "wasched:policy/context@1.1.0": crate::bindings::wasched::policy::context,
            "wasched:policy/types@1.1.0": crate::bindings::wasched::policy::types,
        },
    });
}

pub mod reserver {
    wit_bindgen::generate!({
        world: "reserver-policy",
        pub_export_macro: true,
        export_macro_name: "export_reserver",
        with: {
            "wasched:policy/cluster@1.1.0": crate::bindings::wasched::policy::cluster,
            "wasched:policy/context@1.1.0": crate::bindings::wasched::policy::context,
            "wasched:policy/reserver-types@1.1.0": crate::bindings::wasched::policy::reserver_types,
            "wasched:policy/types@1.1.0": crate::bindings::wasched::policy::types,
        },
    });
}

pub mod grouper {
    wit_bindgen::generate!({
        world: "grouper-policy",
        pub_export_macro: true,
        export_macro_name: "export_grouper",
        with: {
            "wasched:policy/cluster@1.1.0": crate::bindings::wasched::policy::cluster,
            "wasched:policy/context@1.1.0": crate::bindings::wasched::policy::context,
            "wasched:policy/grouper-types@1.1.0": crate::bindings::wasched::policy::grouper_types,
            "wasched:policy/types@1.1.0": crate::bindings::wasched::policy::types,
        },
    });
}

pub mod proposer {
    wit_bindgen::generate!({
        world: "proposer-policy",
        pub_export_macro: true,
        export_macro_name: "export_proposer",
        with: {
            "wasched:policy/cluster@1.1.0": crate::bindings::wasched::policy::cluster,
            "wasched:policy/context@1.1.0": crate::bindings::wasched::policy::context,
            "wasched:policy/proposer-types@1.1.0": crate::bindings::wasched::policy::proposer_types,
            "wasched:policy/types@1.1.0": crate::bindings::wasched::policy::types,
        },
    });
}

pub mod validator {
    wit_bindgen::generate!({
        world: "validator-policy",
        pub_export_macro: true,
        export_macro_name: "export_validator",
        with: { "wasched:policy/context@1.1.0": crate::bindings::wasched::policy::context },
    });
}

pub mod describer {
    wit_bindgen::generate!({
        world: "describer-policy",
        pub_export_macro: true,
        export_macro_name: "export_describer",
        with: {
            "wasched:policy/context@1.1.0": crate::bindings::wasched::policy::context,
            "wasched:policy/describer-types@1.1.0": crate::bindings::wasched::policy::describer_types,
            "wasched:policy/types@1.1.0": crate::bindings::wasched::policy::types,
        },
    });
}

pub mod deriver {
    wit_bindgen::generate!({
        world: "deriver-policy",
        pub_export_macro: true,
        export_macro_name: "export_deriver",
        with: { "wasched:policy/context@1.1.0": crate::bindings::wasched::policy::context },
    });
}
