//! The built-in plugins that `guest-plugins/builtins.txt` lists, compiled and embedded.
//!
//! They are ordinary components: nothing here or elsewhere gives them what a third party's plugin lacks.

/// A plugin that ships inside the binary.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// Its name in a KubeSchedulerConfiguration, and after `builtin://`.
    pub name: &'static str,
    /// Where it runs without a policy object.
    pub usage: Usage,
    /// The interfaces of the contract that it exports, such as `predicate`.
    pub exports: &'static [&'static str],
    /// The component.
    pub wasm: &'static [u8],
}

/// Where a built-in plugin runs without a policy object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// In the place that kube-scheduler's default profile has for its name.
    Upstream,
    /// In the default profile, after kube-scheduler's plugins.
    Default,
    /// Nowhere.
    Policy,
}

/// Every built-in plugin.
pub static BUILTINS: &[Builtin] = include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

/// The built-in plugin of this name.
pub fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}

/// As [`find`], for the name in `builtin://NAME`. The error lists the names that there are.
pub fn named(name: &str) -> Result<&'static Builtin, String> {
    let names = || BUILTINS.iter().map(|builtin| builtin.name).collect::<Vec<_>>().join(", ");
    find(name).ok_or_else(|| format!("no such built-in plugin; there are {}", names()))
}

/// The names of those that profiles run, which no other plugin may have.
pub fn names_in_profiles() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().filter(|builtin| builtin.usage != Usage::Policy).map(|builtin| builtin.name)
}
