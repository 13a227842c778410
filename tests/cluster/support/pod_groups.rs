//! Other projects' PodGroups. Each CRD has its original's names and subresources, and takes any fields.

use serde_json::{Value, json};

use super::{Api, With, eventually, object};

/// One project's PodGroup, in the namespace `default`.
pub struct Dialect {
    group: &'static str,
    version: &'static str,
    has_status_subresource: bool,
}

pub const COSCHEDULING: Dialect =
    Dialect { group: "scheduling.x-k8s.io", version: "v1alpha1", has_status_subresource: true };
pub const KAI: Dialect = Dialect { group: "scheduling.run.ai", version: "v2alpha2", has_status_subresource: true };
pub const VOLCANO: Dialect =
    Dialect { group: "scheduling.volcano.sh", version: "v1beta1", has_status_subresource: false };

impl Dialect {
    /// Creates the CRD, and waits until discovery lists it.
    pub fn install(&self, api: &Api) {
        let version = json!({
            "name": self.version,
            "served": true,
            "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            "subresources": if self.has_status_subresource { json!({"status": {}}) } else { json!({}) },
        });
        let names = json!({"kind": "PodGroup", "plural": "podgroups"});
        let spec = json!({"group": self.group, "scope": "Namespaced", "names": names, "versions": [version]});
        api.create(
            object("CustomResourceDefinition", &format!("podgroups.{}", self.group)).with(json!({"spec": spec})),
        );
        eventually("the CRD", || api.request("GET", &self.path(""), None));
        super::wait_until("discovery", || api.request("GET", "/apis", None).unwrap().to_string().contains(self.group));
    }

    /// `rest` holds any further fields.
    #[track_caller]
    pub fn create(&self, api: &Api, name: &str, minimum: u32, rest: Value) -> Value {
        let group = json!({
            "apiVersion": format!("{}/{}", self.group, self.version),
            "kind": "PodGroup",
            "metadata": {"name": name},
            "spec": {"minMember": minimum},
        });
        api.request("POST", &self.path(""), Some(&group.with(rest))).unwrap()
    }

    #[track_caller]
    pub fn get(&self, api: &Api, name: &str) -> Value {
        api.request("GET", &self.path(name), None).unwrap()
    }

    /// Waits until the status is as wanted, and returns it.
    #[track_caller]
    pub fn wait_for_status(&self, api: &Api, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("the status of PodGroup {name}"), || match self.get(api, name)["status"].take() {
            status if is_wanted(&status) => Ok(status),
            status => Err(status.to_string()),
        })
    }

    fn path(&self, name: &str) -> String {
        let path = format!("/apis/{}/{}/namespaces/default/podgroups/{name}", self.group, self.version);
        path.trim_end_matches('/').to_owned()
    }
}
