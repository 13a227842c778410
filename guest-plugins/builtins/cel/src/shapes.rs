//! The fields of pods and nodes in Kubernetes 1.34 to 1.37.
//!
//! A shape lists every field of its type, since a name that is merely close to a listed one is refused. It is closed
//! only if no release adds fields to it. The fields that rules read most come first, as a read searches in order.

use cel_language::Type::{Bool, Dyn, Int, List, Map, Object, QuantityText, ResourceName, String};
use cel_language::{Absence, Field, Shape, Type};

/// Declares an object's type: `shape!(closed "name" { field: Type, .. })`, or `open` if it may have other fields.
///
/// A scalar, list or map that is absent reads as its zero value. `field[Missing]` is for a pointer or a time in
/// Kubernetes' Go types, and `field[Never]` for what an API server always serves.
macro_rules! shape {
    (open $($rest:tt)*) => { shape!(false $($rest)*) };
    (closed $($rest:tt)*) => { shape!(true $($rest)*) };
    ($closed:literal $name:literal { $($field:ident $([$absence:ident])?: $type:expr),* $(,)? }) => {
        Object(&Shape {
            name: $name,
            closed: $closed,
            fields: &[$(Field { name: stringify!($field), ty: $type, absence: shape!(@absence $($absence)?) }),*],
        })
    };
    (@absence) => { Absence::Zero };
    (@absence $absence:ident) => { Absence::$absence };
}

const STRINGS: Type = List(&String);
const OBJECTS: Type = List(&Dyn);
const STRING_MAP: Type = Map(&String, &String);
const QUANTITIES: Type = Map(&ResourceName, &QuantityText);

pub const POD_OBJECT: Type = shape! { closed "pod" {
    metadata[Never]: METADATA, spec[Never]: POD_SPEC, status[Never]: POD_STATUS, apiVersion: String, kind: String,
}};

pub const NODE_OBJECT: Type = shape! { closed "node" {
    metadata[Never]: METADATA, spec[Never]: NODE_SPEC, status[Never]: NODE_STATUS, apiVersion: String, kind: String,
}};

/// Without `resourceVersion` and `managedFields`, which the host never shows.
const METADATA: Type = shape! { closed "metadata" {
    name: String, namespace: String, labels: STRING_MAP, annotations: STRING_MAP, generateName: String, uid: String,
    generation: Int, creationTimestamp[Missing]: String, deletionTimestamp[Missing]: String,
    deletionGracePeriodSeconds[Missing]: Int, ownerReferences: List(&OWNER), finalizers: STRINGS, selfLink: String,
}};

const OWNER: Type = shape! { closed "OwnerReference" {
    apiVersion: String, kind: String, name: String, uid: String, controller[Missing]: Bool,
    blockOwnerDeletion[Missing]: Bool,
}};

const POD_SPEC: Type = shape! { open "PodSpec" {
    containers: List(&CONTAINER), initContainers: List(&CONTAINER), ephemeralContainers: List(&CONTAINER),
    nodeSelector: STRING_MAP, tolerations: List(&TOLERATION), affinity: AFFINITY,
    topologySpreadConstraints: List(&SPREAD), resources: RESOURCES, overhead: QUANTITIES, resourceClaims: OBJECTS,
    volumes: List(&VOLUME), priority[Missing]: Int, priorityClassName: String, preemptionPolicy[Missing]: String,
    schedulerName: String, nodeName: String, schedulingGates: OBJECTS, readinessGates: OBJECTS,
    imagePullSecrets: OBJECTS, hostAliases: OBJECTS, serviceAccountName: String, serviceAccount: String,
    automountServiceAccountToken[Missing]: Bool, runtimeClassName[Missing]: String, restartPolicy: String,
    securityContext: POD_SECURITY_CONTEXT, hostNetwork: Bool, hostPID: Bool, hostIPC: Bool, hostUsers[Missing]: Bool,
    shareProcessNamespace[Missing]: Bool, activeDeadlineSeconds[Missing]: Int,
    terminationGracePeriodSeconds[Missing]: Int, hostname: String, hostnameOverride[Missing]: String,
    subdomain: String, setHostnameAsFQDN[Missing]: Bool, dnsPolicy: String, dnsConfig: Dyn,
    enableServiceLinks[Missing]: Bool, os: Dyn, workloadRef: Dyn, schedulingGroup: Dyn, evictionResponders: OBJECTS,
}};

/// Of any of the three lists. Only an ephemeral container has `targetContainerName`.
const CONTAINER: Type = shape! { open "Container" {
    name: String, image: String, resources: RESOURCES, command: STRINGS, args: STRINGS, workingDir: String,
    restartPolicy[Missing]: String, restartPolicyRules: OBJECTS, ports: List(&PORT), env: OBJECTS, envFrom: OBJECTS,
    volumeMounts: List(&MOUNT), volumeDevices: OBJECTS, resizePolicy: OBJECTS, securityContext: SECURITY_CONTEXT,
    imagePullPolicy: String, lifecycle: Dyn, livenessProbe: Dyn, readinessProbe: Dyn, startupProbe: Dyn, stdin: Bool,
    stdinOnce: Bool, tty: Bool, terminationMessagePath: String, terminationMessagePolicy: String,
    targetContainerName: String,
}};

const RESOURCES: Type = shape! { open "ResourceRequirements" {
    requests: QUANTITIES, limits: QUANTITIES, claims: OBJECTS,
}};

const PORT: Type = shape! { open "ContainerPort" {
    name: String, containerPort: Int, hostPort: Int, hostIP: String, protocol: String,
}};

const MOUNT: Type = shape! { open "VolumeMount" {
    name: String, mountPath: String, readOnly: Bool, subPath: String, subPathExpr: String,
    mountPropagation[Missing]: String, recursiveReadOnly[Missing]: String, bindMountOptions: STRINGS,
}};

const VOLUME: Type = shape! { open "Volume" {
    name: String,
    persistentVolumeClaim: shape! { open "PersistentVolumeClaimVolumeSource" { claimName: String, readOnly: Bool } },
    emptyDir: shape! { open "EmptyDirVolumeSource" {
        medium: String, sizeLimit[Missing]: QuantityText, mode[Missing]: Int,
    }},
    ephemeral: shape! { open "EphemeralVolumeSource" { volumeClaimTemplate: CLAIM_TEMPLATE } },
    awsElasticBlockStore: Dyn, azureDisk: Dyn, azureFile: Dyn, cephfs: Dyn, cinder: Dyn, configMap: Dyn, csi: Dyn,
    downwardAPI: Dyn, fc: Dyn, flexVolume: Dyn, flocker: Dyn, gcePersistentDisk: Dyn, gitRepo: Dyn, glusterfs: Dyn,
    hostPath: Dyn, image: Dyn, iscsi: Dyn, nfs: Dyn, photonPersistentDisk: Dyn, portworxVolume: Dyn, projected: Dyn,
    quobyte: Dyn, rbd: Dyn, scaleIO: Dyn, secret: Dyn, storageos: Dyn, vsphereVolume: Dyn,
}};

const CLAIM_TEMPLATE: Type = shape! { open "PersistentVolumeClaimTemplate" { metadata: METADATA, spec: CLAIM_SPEC } };

const CLAIM_SPEC: Type = shape! { open "PersistentVolumeClaimSpec" {
    resources: shape! { open "VolumeResourceRequirements" {
        requests: Map(&String, &QuantityText), limits: Map(&String, &QuantityText),
    }},
    accessModes: STRINGS, storageClassName[Missing]: String, volumeMode[Missing]: String, volumeName: String,
    volumeAttributesClassName[Missing]: String, selector: SELECTOR, dataSource: Dyn, dataSourceRef: Dyn,
}};

const POD_SECURITY_CONTEXT: Type = shape! { open "PodSecurityContext" {
    runAsNonRoot[Missing]: Bool, runAsUser[Missing]: Int, runAsGroup[Missing]: Int, fsGroup[Missing]: Int,
    fsGroupChangePolicy[Missing]: String, sysctls: OBJECTS, supplementalGroups: List(&Int),
    supplementalGroupsPolicy[Missing]: String, seLinuxChangePolicy[Missing]: String, seLinuxOptions: Dyn,
    seccompProfile: Dyn, appArmorProfile: Dyn, windowsOptions: Dyn,
}};

const SECURITY_CONTEXT: Type = shape! { open "SecurityContext" {
    privileged[Missing]: Bool, runAsNonRoot[Missing]: Bool, runAsUser[Missing]: Int, runAsGroup[Missing]: Int,
    capabilities: shape! { closed "Capabilities" { add: STRINGS, drop: STRINGS } },
    allowPrivilegeEscalation[Missing]: Bool, readOnlyRootFilesystem[Missing]: Bool, procMount[Missing]: String,
    seLinuxOptions: Dyn, seccompProfile: Dyn, appArmorProfile: Dyn, windowsOptions: Dyn,
}};

const AFFINITY: Type = shape! { open "Affinity" {
    nodeAffinity: NODE_AFFINITY, podAffinity: POD_AFFINITY, podAntiAffinity: POD_AFFINITY,
}};

const NODE_AFFINITY: Type = shape! { open "NodeAffinity" {
    requiredDuringSchedulingIgnoredDuringExecution: shape! { open "NodeSelector" {
        nodeSelectorTerms: List(&NODE_TERM),
    }},
    preferredDuringSchedulingIgnoredDuringExecution: List(&shape! { open "PreferredSchedulingTerm" {
        weight: Int, preference: NODE_TERM,
    }}),
}};

const NODE_TERM: Type = shape! { open "NodeSelectorTerm" {
    matchExpressions: List(&REQUIREMENT), matchFields: List(&REQUIREMENT),
}};

const POD_AFFINITY: Type = shape! { open "PodAffinity" {
    requiredDuringSchedulingIgnoredDuringExecution: List(&POD_TERM),
    preferredDuringSchedulingIgnoredDuringExecution: List(&shape! { open "WeightedPodAffinityTerm" {
        weight: Int, podAffinityTerm: POD_TERM,
    }}),
}};

const POD_TERM: Type = shape! { open "PodAffinityTerm" {
    topologyKey: String, labelSelector: SELECTOR, namespaces: STRINGS, namespaceSelector: SELECTOR,
    matchLabelKeys: STRINGS, mismatchLabelKeys: STRINGS,
}};

const SPREAD: Type = shape! { open "TopologySpreadConstraint" {
    topologyKey: String, maxSkew: Int, whenUnsatisfiable: String, labelSelector: SELECTOR, matchLabelKeys: STRINGS,
    minDomains[Missing]: Int, nodeAffinityPolicy[Missing]: String, nodeTaintsPolicy[Missing]: String,
}};

const SELECTOR: Type =
    shape! { open "LabelSelector" { matchLabels: STRING_MAP, matchExpressions: List(&REQUIREMENT) } };

/// Of a label selector or of a node selector.
const REQUIREMENT: Type = shape! { open "Requirement" { key: String, operator: String, values: STRINGS } };

const TOLERATION: Type = shape! { open "Toleration" {
    key: String, operator: String, value: String, effect: String, tolerationSeconds[Missing]: Int,
}};

const POD_STATUS: Type = shape! { open "PodStatus" {
    phase: String, qosClass: String, nominatedNodeName: String, startTime[Missing]: String, conditions: OBJECTS,
    reason: String, message: String, observedGeneration: Int, hostIP: String, hostIPs: OBJECTS, podIP: String,
    podIPs: OBJECTS, containerStatuses: OBJECTS, initContainerStatuses: OBJECTS, ephemeralContainerStatuses: OBJECTS,
    resize: String, resources: RESOURCES, allocatedResources: QUANTITIES, resourceClaimStatuses: OBJECTS,
    extendedResourceClaimStatus: Dyn, nodeAllocatableResourceClaimStatuses: OBJECTS, volumeHealth: OBJECTS,
}};

const NODE_SPEC: Type = shape! { open "NodeSpec" {
    taints: List(&TAINT), unschedulable: Bool, providerID: String, podCIDR: String, podCIDRs: STRINGS,
    externalID: String, configSource: Dyn, podPreemptionPolicy: Dyn,
}};

const TAINT: Type = shape! { closed "Taint" {
    key: String, value: String, effect: String, timeAdded[Missing]: String,
}};

const NODE_STATUS: Type = shape! { open "NodeStatus" {
    allocatable: QUANTITIES, capacity: QUANTITIES, conditions: List(&CONDITION), nodeInfo: NODE_INFO,
    addresses: List(&shape! { closed "NodeAddress" { type: String, address: String } }),
    images: List(&shape! { open "ContainerImage" { names: STRINGS, sizeBytes: Int } }),
    runtimeHandlers: List(&shape! { open "NodeRuntimeHandler" { name: String, features: Dyn } }),
    volumesInUse: STRINGS, volumesAttached: OBJECTS, declaredFeatures: STRINGS, features: Dyn, daemonEndpoints: Dyn,
    config: Dyn, phase: String,
}};

const CONDITION: Type = shape! { open "NodeCondition" {
    type: String, status: String, reason: String, message: String, lastTransitionTime[Missing]: String,
    lastHeartbeatTime[Missing]: String,
}};

const NODE_INFO: Type = shape! { open "NodeSystemInfo" {
    architecture: String, operatingSystem: String, osImage: String, kernelVersion: String, kubeletVersion: String,
    containerRuntimeVersion: String, kubeProxyVersion: String, bootID: String, machineID: String, systemUUID: String,
    swap: Dyn, runningInUserNamespace[Missing]: Bool,
}};
