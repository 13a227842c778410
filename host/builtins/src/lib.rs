//! The built-in plugins, compiled from `guest-plugins/` and embedded.
//!
//! They are ordinary components: nothing here or elsewhere gives them what a third party's plugin lacks.

/// A plugin that ships inside the binary.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// Its name in a KubeSchedulerConfiguration.
    pub name: &'static str,
    /// The component.
    pub wasm: &'static [u8],
}

/// Takes a plugin's name and its crate in `guest-plugins/`. The build script compiles the crates named by these lines.
macro_rules! builtin {
    ($name:literal, $guest:literal) => {
        Builtin { name: $name, wasm: include_bytes!(concat!(env!("OUT_DIR"), "/", $guest, ".wasm")) }
    };
}

/// Every built-in plugin.
#[rustfmt::skip]
pub static BUILTINS: &[Builtin] = &[
    builtin!("NodeUnschedulable", "node-unschedulable"),
    builtin!("NodeName", "node-name"),
    builtin!("TaintToleration", "taint-toleration"),
    builtin!("NodeAffinity", "node-affinity"),
    builtin!("NodePorts", "node-ports"),
    builtin!("NodeResourcesFit", "node-resources-fit"),
    builtin!("NodeResourcesBalancedAllocation", "node-resources-balanced-allocation"),
    builtin!("ImageLocality", "image-locality"),
    builtin!("PodTopologySpread", "pod-topology-spread"),
    builtin!("InterPodAffinity", "inter-pod-affinity"),
    builtin!("NodeVolumeLimits", "node-volume-limits"),
    builtin!("VolumeBinding", "volume-binding"),
    builtin!("VolumeRestrictions", "volume-restrictions"),
    builtin!("VolumeZone", "volume-zone"),
    builtin!("lvm", "lvm"),
    builtin!("VMPredicates", "vm-predicates"),
];

/// The built-in plugin of this name.
pub fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}
