//! What an expression may name: `pod`, `node` and their methods, and `params`.

use std::fmt;

use cel_language::Type::{Dyn, Int, Map, Object, ResourceName};
use cel_language::{Arena, Environment, Function, Type, Value};

use crate::shapes::{NODE_OBJECT, POD_OBJECT};

/// The variables' positions in the environment.
pub const POD: usize = 0;
pub const NODE: usize = 1;

static VARIABLES: [(&str, Type); 2] = [("pod", POD_OBJECT), ("node", NODE_OBJECT)];

/// In the order of [`Amount::ALL`].
static FUNCTIONS: [Function; 3] = [
    Function { receiver: Some(POD), name: "request", parameters: &[ResourceName], result: Int },
    Function { receiver: Some(NODE), name: "allocatable", parameters: &[ResourceName], result: Int },
    Function { receiver: Some(NODE), name: "requested", parameters: &[ResourceName], result: Int },
];

/// A method that gives an amount of a resource.
#[derive(Clone, Copy, PartialEq)]
pub enum Amount {
    PodRequest,
    NodeAllocatable,
    NodeRequested,
}

impl Amount {
    pub const ALL: [Self; 3] = [Self::PodRequest, Self::NodeAllocatable, Self::NodeRequested];
}

impl fmt::Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::PodRequest => "pod.request",
            Self::NodeAllocatable => "node.allocatable",
            Self::NodeRequested => "node.requested",
        })
    }
}

pub fn with_params<'a>(params: Value<'a>, arena: &'a Arena) -> Environment<'a> {
    Environment {
        variables: &VARIABLES,
        constants: arena.alloc([("params", params)]),
        functions: &FUNCTIONS,
        strict: true,
    }
}

pub fn type_of_variable(variable: usize) -> Type<'static> {
    VARIABLES[variable].1
}

/// The type of a field or a map's value. It is `Dyn` for a field that is not declared.
pub fn type_of_member(parent: Type<'static>, key: &str) -> Type<'static> {
    match parent {
        Object(shape) => shape.field(key).map_or(Dyn, |field| field.ty),
        Map(_, value) => *value,
        _ => Dyn,
    }
}
