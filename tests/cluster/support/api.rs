//! A client for JSON objects. They are named by kind and `[NAMESPACE/]NAME`, and the namespace defaults to `default`.

use serde_json::{Value, json};

use super::{eventually, exchange};

/// Kind, API version, resource, and whether it is namespaced.
const KINDS: &[(&str, &str, &str, bool)] = &[
    ("CSIDriver", "storage.k8s.io/v1", "csidrivers", false),
    ("CSINode", "storage.k8s.io/v1", "csinodes", false),
    ("CSIStorageCapacity", "storage.k8s.io/v1", "csistoragecapacities", true),
    ("ClusterRole", "rbac.authorization.k8s.io/v1", "clusterroles", false),
    ("ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "clusterrolebindings", false),
    ("ClusterSchedulingPolicy", "wasched.io/v1alpha1", "clusterschedulingpolicies", false),
    ("ConfigMap", "v1", "configmaps", true),
    ("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions", false),
    ("DaemonSet", "apps/v1", "daemonsets", true),
    ("Deployment", "apps/v1", "deployments", true),
    ("DeviceClass", "resource.k8s.io/v1", "deviceclasses", false),
    ("DeviceTaintRule", "resource.k8s.io/v1alpha3", "devicetaintrules", false),
    ("Event", "v1", "events", true),
    ("Job", "batch/v1", "jobs", true),
    ("Lease", "coordination.k8s.io/v1", "leases", true),
    ("LimitRange", "v1", "limitranges", true),
    ("Namespace", "v1", "namespaces", false),
    ("Node", "v1", "nodes", false),
    ("PersistentVolume", "v1", "persistentvolumes", false),
    ("PersistentVolumeClaim", "v1", "persistentvolumeclaims", true),
    ("Pod", "v1", "pods", true),
    ("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", true),
    ("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", false),
    ("ReplicaSet", "apps/v1", "replicasets", true),
    ("ResourceClaim", "resource.k8s.io/v1", "resourceclaims", true),
    ("ResourceClaimTemplate", "resource.k8s.io/v1", "resourceclaimtemplates", true),
    ("ResourceQuota", "v1", "resourcequotas", true),
    ("ResourceSlice", "resource.k8s.io/v1", "resourceslices", false),
    ("Role", "rbac.authorization.k8s.io/v1", "roles", true),
    ("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings", true),
    ("SchedulingPolicy", "wasched.io/v1alpha1", "schedulingpolicies", true),
    ("Secret", "v1", "secrets", true),
    ("Service", "v1", "services", true),
    ("ServiceAccount", "v1", "serviceaccounts", true),
    ("StatefulSet", "apps/v1", "statefulsets", true),
    ("StorageClass", "storage.k8s.io/v1", "storageclasses", false),
];

/// The API version and resource of a kind, and whether it is namespaced.
pub(super) fn describe(kind: &str) -> (&'static str, &'static str, bool) {
    let (_, version, resource, namespaced) = KINDS.iter().find(|row| row.0 == kind).expect("add the kind to KINDS");
    (version, resource, *namespaced)
}

pub(super) fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("default", name))
}

/// An answer that is not a success. The code is 0 if there was no answer.
#[derive(Debug)]
pub struct Refused {
    pub code: u16,
    pub message: String,
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    pub(super) client: reqwest::Client,
}

impl Api {
    /// The path of a kind's objects, in one namespace or in all.
    pub fn collection(kind: &str, namespace: Option<&str>) -> String {
        let (version, resource, namespaced) = describe(kind);
        let scope = namespace.filter(|_| namespaced).map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        format!("/{}/{version}{scope}/{resource}", if version == "v1" { "api" } else { "apis" })
    }

    pub fn path(kind: &str, name: &str) -> String {
        let (namespace, name) = split(name);
        format!("{}/{name}", Self::collection(kind, Some(namespace)))
    }

    /// Any request. A PATCH is a merge patch.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value, Refused> {
        let mut request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if let Some(body) = body {
            let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
            request = request.header("content-type", media).body(body.to_string());
        }
        let (code, text) = exchange(request.bearer_auth(&self.token)).unwrap_or_else(|error| (0, format!("{error:?}")));
        let value = serde_json::from_str(&text).unwrap_or(Value::Null);
        match code {
            200..300 => Ok(value),
            _ => Err(Refused { code, message: value["message"].as_str().map_or(text, str::to_owned) }),
        }
    }

    pub fn try_create(&self, object: &Value) -> Result<Value, Refused> {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        self.request("POST", &Self::collection(object["kind"].as_str().unwrap(), Some(namespace)), Some(object))
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.try_create(&object).unwrap()
    }

    #[track_caller]
    pub fn try_get(&self, kind: &str, name: &str) -> Option<Value> {
        match self.request("GET", &Self::path(kind, name), None) {
            Err(Refused { code: 404, .. }) => None,
            answer => Some(answer.unwrap()),
        }
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.request("GET", &Self::path(kind, name), None).unwrap()
    }

    /// In all namespaces.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.request("GET", &Self::collection(kind, None), None).unwrap()["items"].take())
            .unwrap()
    }

    pub fn try_patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value, Refused> {
        self.request("PATCH", &Self::path(kind, name), Some(&patch))
    }

    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.try_patch(kind, name, patch).unwrap()
    }

    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        self.request("PATCH", &format!("{}/status", Self::path(kind, name)), Some(&json!({"status": status}))).unwrap()
    }

    /// Deletes at once, as a kubelet would when a pod has stopped.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.request("DELETE", &format!("{}?gracePeriodSeconds=0", Self::path(kind, name)), None).unwrap();
    }

    /// Waits until the object exists and is as wanted, and returns it.
    #[track_caller]
    pub fn wait_for(&self, kind: &str, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{kind} {name}"), || match self.request("GET", &Self::path(kind, name), None) {
            Ok(object) if is_wanted(&object) => Ok(object),
            Ok(mut object) => {
                object["metadata"]["managedFields"].take();
                Err(object.to_string())
            }
            Err(refused) => Err(refused.message),
        })
    }

    #[track_caller]
    pub fn node_of(&self, pod: &str) -> Option<String> {
        self.get("Pod", pod)["spec"]["nodeName"].as_str().map(str::to_owned)
    }

    /// Returns the pod's node.
    #[track_caller]
    pub fn wait_until_bound(&self, pod: &str) -> String {
        let pod = self.wait_for("Pod", pod, |pod| pod["spec"]["nodeName"].is_string());
        pod["spec"]["nodeName"].as_str().unwrap().to_owned()
    }

    /// Waits for a false `PodScheduled` condition whose message holds `part`, and returns the message.
    #[track_caller]
    pub fn wait_until_refused(&self, pod: &str, part: &str) -> String {
        let message = |pod: &Value| {
            let mut conditions = pod["status"]["conditions"].as_array()?.iter();
            let found = conditions.find(|it| it["type"] == "PodScheduled" && it["status"] == "False")?;
            found["message"].as_str().filter(|message| message.contains(part)).map(str::to_owned)
        };
        message(&self.wait_for("Pod", pod, |pod| message(pod).is_some())).unwrap()
    }

    /// Waits for an event about `[NAMESPACE/]NAME` with this reason, and returns its message.
    #[track_caller]
    pub fn wait_for_event(&self, about: &str, reason: &str) -> String {
        let (namespace, name) = split(about);
        let path =
            format!("/api/v1/namespaces/{namespace}/events?fieldSelector=involvedObject.name={name},reason={reason}");
        eventually(&format!("a {reason} event about {about}"), || {
            let found = self.request("GET", &path, None).map_err(|refused| refused.message)?;
            found["items"][0]["message"].as_str().map(str::to_owned).ok_or_else(|| "none".to_owned())
        })
    }
}
