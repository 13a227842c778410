//! The kinds of PodGroup that different projects define, and how a pod names its group in each.
//!
//! Plugins decide which pods form a gang. The host needs the dialects only to write statuses and to list finished
//! members.

use std::borrow::Cow;

use wasched_cluster::{Key, Mark, Object};

/// One project's PodGroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dialect {
    Coscheduling,
    /// Coscheduling's PodGroup in its original API group, which Koordinator still uses.
    EarlyCoscheduling,
    Kai,
    Kubernetes,
    Volcano,
}

/// The field of a pod that holds the name of its group.
enum NameField {
    Label(&'static str),
    Annotation(&'static str),
    SchedulingGroup,
}

impl Dialect {
    pub const ALL: [Self; 5] =
        [Self::Coscheduling, Self::EarlyCoscheduling, Self::Kai, Self::Kubernetes, Self::Volcano];

    pub fn of_kind(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dialect| dialect.kind() == kind)
    }

    /// The PodGroup's kind, written as `Kind.group`.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Coscheduling => "PodGroup.scheduling.x-k8s.io",
            Self::EarlyCoscheduling => "PodGroup.scheduling.sigs.k8s.io",
            Self::Kai => "PodGroup.scheduling.run.ai",
            Self::Kubernetes => "PodGroup.scheduling.k8s.io",
            Self::Volcano => "PodGroup.scheduling.volcano.sh",
        }
    }

    /// The JSON Pointer to the minimum number of members in a PodGroup.
    pub fn minimum_pointer(self) -> &'static str {
        if self == Self::Kubernetes { "/spec/schedulingPolicy/gang/minCount" } else { "/spec/minMember" }
    }

    /// The name of the PodGroup that the pod names.
    pub fn group_name(self, pod: &Object) -> Option<Cow<'_, str>> {
        self.name_fields().iter().find_map(|field| field.read(pod))
    }

    /// Every [`Mark`] (a field and its value) by which a pod can name this PodGroup. The usual one comes first.
    pub fn marks(self, group: &Key) -> impl Iterator<Item = Mark> {
        let mark = |field: &NameField| Mark::new(&group.namespace, &field.pointer(), &group.name);
        self.name_fields().iter().map(move |field| mark(field).expect("these pointers are valid"))
    }

    fn name_fields(self) -> &'static [NameField] {
        match self {
            Self::Coscheduling => &[NameField::Label("scheduling.x-k8s.io/pod-group")],
            Self::EarlyCoscheduling => &[NameField::Label("pod-group.scheduling.sigs.k8s.io")],
            Self::Kai => &[NameField::Annotation("pod-group-name")],
            Self::Kubernetes => &[NameField::SchedulingGroup],
            Self::Volcano => &[
                NameField::Annotation("scheduling.k8s.io/group-name"),
                NameField::Annotation("scheduling.volcano.sh/group-name"),
            ],
        }
    }
}

impl NameField {
    fn read<'a>(&self, pod: &'a Object) -> Option<Cow<'a, str>> {
        let name = match self {
            Self::Label(key) => pod.labels().get(key).map(Cow::from),
            Self::Annotation(key) => pod.annotations().get(key).map(Cow::from),
            Self::SchedulingGroup if !pod.text().contains("\"podGroupName\"") => None,
            Self::SchedulingGroup => Some(pod.to_json().pointer(&self.pointer())?.as_str()?.to_owned().into()),
        };
        name.filter(|name| !name.is_empty())
    }

    fn pointer(&self) -> String {
        match self {
            Self::Label(key) => format!("/metadata/labels/{}", key.replace('/', "~1")),
            Self::Annotation(key) => format!("/metadata/annotations/{}", key.replace('/', "~1")),
            Self::SchedulingGroup => "/spec/schedulingGroup/podGroupName".to_owned(),
        }
    }
}

/// Whether the pod names a gang in a way that the built-in plugin reads, even one that needs no PodGroup.
pub fn has_known_mark(pod: &Object) -> bool {
    Dialect::ALL.into_iter().any(|dialect| dialect.group_name(pod).is_some())
        || pod.annotations().get("gang.scheduling.koordinator.sh/name").is_some()
        || pod.labels().get("pod-group.scheduling.sigs.k8s.io/name").is_some()
        || pod.text().contains("\"workloadRef\"")
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wasched_cluster::GROUP_KINDS;

    use super::*;

    #[test]
    fn each_dialect_is_followed_and_its_mark_is_on_the_pods_that_name_the_group() {
        let metadata = json!({
            "name": "p",
            "namespace": "ml",
            "labels": {"scheduling.x-k8s.io/pod-group": "a", "pod-group.scheduling.sigs.k8s.io": "b"},
            "annotations": {"pod-group-name": "c", "scheduling.k8s.io/group-name": "e"},
        });
        let spec = json!({"schedulingGroup": {"podGroupName": "d"}});
        let pod = Object::from_json(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        let pod = pod.unwrap();
        for (dialect, name) in Dialect::ALL.into_iter().zip(["a", "b", "c", "d", "e"]) {
            assert!(GROUP_KINDS.contains(&dialect.kind()));
            assert_eq!(dialect.group_name(&pod).as_deref(), Some(name));
            assert!(dialect.marks(&Key::new("ml", name)).any(|mark| mark.is_on(&pod)));
        }
        assert!(!has_known_mark(&Object::placeholder_pod()));
    }
}
