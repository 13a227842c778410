//! What an expression may name: `pod`, `node` and their methods, and `params`.
//!
//! The shapes give the types of well-known fields, for checks at load, and say which are lists and maps, since those
//! read as empty when Kubernetes leaves them out. A shape is closed only if no release adds fields to it.

use std::fmt;

use cel_language::Type::{Bool, Dyn, Int, List, Map, Object, String};
use cel_language::{Arena, Environment, Function, Shape, Type, Value};

/// The variables' positions in the environment.
pub const POD: usize = 0;
pub const NODE: usize = 1;

static VARIABLES: [(&str, Type); 2] = [("pod", POD_OBJECT), ("node", NODE_OBJECT)];

/// In the order of [`Amount::ALL`].
static FUNCTIONS: [Function; 3] = [
    Function { receiver: Some(POD), name: "request", parameters: &[String], result: Int },
    Function { receiver: Some(NODE), name: "allocatable", parameters: &[String], result: Int },
    Function { receiver: Some(NODE), name: "requested", parameters: &[String], result: Int },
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
    Environment { variables: &VARIABLES, constants: arena.alloc([("params", params)]), functions: &FUNCTIONS }
}

pub fn type_of_variable(variable: usize) -> Type<'static> {
    VARIABLES[variable].1
}

/// `Dyn` for what is not declared.
pub fn type_of_member(parent: Type<'static>, key: &str) -> Type<'static> {
    match parent {
        Object(shape) => shape.fields.iter().find(|field| field.0 == key).map_or(Dyn, |field| field.1),
        Map(_, value) => *value,
        _ => Dyn,
    }
}

/// Declares an object's type: `shape!(closed "name" { field: Type, .. })`, or `open` if it may have other fields.
macro_rules! shape {
    (open $($rest:tt)*) => { shape!(false $($rest)*) };
    (closed $($rest:tt)*) => { shape!(true $($rest)*) };
    ($closed:literal $name:literal { $($field:ident: $type:expr),* $(,)? }) => {
        Object(&Shape { name: $name, closed: $closed, fields: &[$((stringify!($field), $type)),*] })
    };
}

const STRINGS: Type = List(&String);
const OBJECTS: Type = List(&Dyn);
/// Labels, annotations, and quantities by resource.
const STRING_MAP: Type = Map(&String, &String);

const POD_OBJECT: Type = shape! { closed "pod" {
    apiVersion: String, kind: String, metadata: METADATA, spec: POD_SPEC, status: POD_STATUS,
}};

const NODE_OBJECT: Type = shape! { closed "node" {
    apiVersion: String, kind: String, metadata: METADATA, spec: NODE_SPEC, status: NODE_STATUS,
}};

/// Without `resourceVersion` and `managedFields`, which the host never shows.
const METADATA: Type = shape! { closed "metadata" {
    name: String, namespace: String, labels: STRING_MAP, annotations: STRING_MAP, generateName: String, uid: String,
    generation: Int, creationTimestamp: String, deletionTimestamp: String, deletionGracePeriodSeconds: Int,
    ownerReferences: List(&OWNER), finalizers: STRINGS, selfLink: String,
}};

const OWNER: Type = shape! { closed "OwnerReference" {
    apiVersion: String, kind: String, name: String, uid: String, controller: Bool, blockOwnerDeletion: Bool,
}};

const POD_SPEC: Type = shape! { open "PodSpec" {
    containers: List(&CONTAINER), initContainers: List(&CONTAINER), ephemeralContainers: List(&CONTAINER),
    nodeSelector: STRING_MAP, tolerations: List(&TOLERATION), affinity: AFFINITY, topologySpreadConstraints: OBJECTS,
    resources: RESOURCES, overhead: STRING_MAP, resourceClaims: OBJECTS, volumes: OBJECTS,
    priority: Int, priorityClassName: String, preemptionPolicy: String, schedulerName: String, nodeName: String,
    schedulingGates: OBJECTS, readinessGates: OBJECTS, imagePullSecrets: OBJECTS, hostAliases: OBJECTS,
    serviceAccountName: String, runtimeClassName: String, restartPolicy: String, securityContext: SECURITY_CONTEXT,
    hostNetwork: Bool, hostPID: Bool, hostIPC: Bool, activeDeadlineSeconds: Int, terminationGracePeriodSeconds: Int,
}};

const CONTAINER: Type = shape! { open "Container" {
    name: String, image: String, command: STRINGS, args: STRINGS, resources: RESOURCES, restartPolicy: String,
    ports: OBJECTS, env: OBJECTS, envFrom: OBJECTS, volumeMounts: OBJECTS, volumeDevices: OBJECTS,
    resizePolicy: OBJECTS, securityContext: SECURITY_CONTEXT,
}};

const RESOURCES: Type = shape! { open "ResourceRequirements" {
    requests: STRING_MAP, limits: STRING_MAP, claims: OBJECTS,
}};

/// Of a pod or of a container.
const SECURITY_CONTEXT: Type = shape! { open "SecurityContext" {
    privileged: Bool, runAsNonRoot: Bool, runAsUser: Int, sysctls: OBJECTS, supplementalGroups: List(&Int),
    capabilities: shape! { closed "Capabilities" { add: STRINGS, drop: STRINGS } },
}};

const AFFINITY: Type = shape! { open "Affinity" {
    nodeAffinity: shape! { open "NodeAffinity" { preferredDuringSchedulingIgnoredDuringExecution: OBJECTS } },
    podAffinity: POD_AFFINITY, podAntiAffinity: POD_AFFINITY,
}};

const POD_AFFINITY: Type = shape! { open "PodAffinity" {
    requiredDuringSchedulingIgnoredDuringExecution: OBJECTS, preferredDuringSchedulingIgnoredDuringExecution: OBJECTS,
}};

const TOLERATION: Type = shape! { open "Toleration" {
    key: String, operator: String, value: String, effect: String, tolerationSeconds: Int,
}};

const POD_STATUS: Type = shape! { open "PodStatus" { phase: String, startTime: String, nominatedNodeName: String } };

const NODE_SPEC: Type = shape! { open "NodeSpec" {
    taints: List(&TAINT), unschedulable: Bool, providerID: String, podCIDR: String, podCIDRs: STRINGS,
}};

const TAINT: Type = shape! { closed "Taint" { key: String, value: String, effect: String, timeAdded: String } };

const NODE_STATUS: Type = shape! { open "NodeStatus" {
    allocatable: STRING_MAP, capacity: STRING_MAP, conditions: List(&CONDITION), nodeInfo: NODE_INFO,
    addresses: List(&shape! { closed "NodeAddress" { type: String, address: String } }),
    images: List(&shape! { open "ContainerImage" { names: STRINGS, sizeBytes: Int } }),
    volumesInUse: STRINGS, volumesAttached: OBJECTS, runtimeHandlers: OBJECTS, declaredFeatures: STRINGS,
}};

const CONDITION: Type = shape! { open "NodeCondition" {
    type: String, status: String, reason: String, message: String, lastTransitionTime: String,
}};

const NODE_INFO: Type = shape! { open "NodeSystemInfo" {
    architecture: String, operatingSystem: String, osImage: String, kernelVersion: String, kubeletVersion: String,
    containerRuntimeVersion: String,
}};
