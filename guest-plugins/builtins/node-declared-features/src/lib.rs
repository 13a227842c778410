//! `NodeDeclaredFeatures`: a node's kubelet must declare the features that the pod's spec relies on.

use wasched_sdk::Description;
use wasched_sdk::prelude::*;

const DECLARED: &str = "/status/declaredFeatures";

support::policy_without_arguments!(NodeDeclaredFeatures);

impl Describer for NodeDeclaredFeatures {
    fn describe(&self, description: &Description) {
        description.name("NodeDeclaredFeatures");
        description.needs_node_field(DECLARED);
    }
}

impl Predicate for NodeDeclaredFeatures {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let needed = needed_features(pod)?;
        if needed.is_empty() {
            return Ok(());
        }
        rows_are_independent();
        verdicts.check(nodes, |node| {
            let declared: Vec<&str> =
                node.field(DECLARED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            let lacking: Vec<&str> = needed.iter().copied().filter(|feature| !declared.contains(feature)).collect();
            if lacking.is_empty() {
                return Ok(());
            }
            let rejection = Rejection::new("node(s) didn't match Pod's required features");
            Err(rejection.detail(|| format!("the node does not declare {}", lacking.join(", "))))
        });
        Ok(())
    }
}

/// The features that the pod needs. A pending pod has no ephemeral containers, so those are not checked.
fn needed_features(pod: &Pod) -> Result<Vec<&'static str>> {
    let mut restarts_all = false;
    let mut has_mount_options = false;
    for containers in ["/spec/containers/*", "/spec/initContainers/*"] {
        let actions = of_each::<String>(pod, &[containers, "/restartPolicyRules/*/action"].concat())?;
        restarts_all |= actions.iter().any(|action| action == "RestartAllContainers");
        let options = of_each::<Vec<String>>(pod, &[containers, "/volumeMounts/*/bindMountOptions"].concat())?;
        has_mount_options |= options.iter().any(|options| !options.is_empty());
    }
    let is = |pointer: &str, value: &str| pod.field(pointer).as_deref() == Some(value);
    let features = [
        ("RestartAllContainersOnContainerExits", restarts_all),
        ("UserNamespacesHostNetworkSupport", is("/spec/hostUsers", "false") && is("/spec/hostNetwork", "true")),
        ("VolumeBindMountOptions", has_mount_options),
    ];
    Ok(features.into_iter().filter_map(|(feature, is_needed)| is_needed.then_some(feature)).collect())
}

/// The values at a pointer with two `*`.
fn of_each<T: serde::de::DeserializeOwned>(pod: &Pod, pointer: &str) -> Result<Vec<T>> {
    let by_container: Vec<Option<Vec<Option<T>>>> = pod.json(pointer)?.unwrap_or_default();
    Ok(by_container.into_iter().flatten().flatten().flatten().collect())
}

export!(NodeDeclaredFeatures: Predicate, Describer);
